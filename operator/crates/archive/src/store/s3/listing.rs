//! Lists a bucket page by page. The SDK's paginator would take a page with no token for the last.

use futures::{StreamExt, stream};

use super::Bucket;
use crate::{Error, Result, store::Pages};

struct Listing {
    bucket: Bucket,
    folder: String,
    after: String,
    until: Option<String>,
    token: Option<String>,
}

impl Bucket {
    pub fn list(&self, folder: &str, after: &str, until: Option<String>) -> Pages {
        let listing = Listing { bucket: self.clone(), folder: folder.into(), after: after.into(), until, token: None };
        let pages = stream::try_unfold(Some(listing), |listing| async move {
            match listing {
                Some(listing) => listing.next_page().await.map(Some),
                None => Ok(None),
            }
        });
        pages.boxed()
    }
}

impl Listing {
    /// A page, and the listing that goes on after it.
    async fn next_page(mut self) -> Result<(Vec<String>, Option<Self>)> {
        let bucket = &self.bucket;
        let prefix = bucket.key(&self.folder);
        let request = bucket.client.list_objects_v2().bucket(&bucket.name).prefix(&prefix).delimiter("/");
        let start = (!self.after.is_empty()).then(|| format!("{prefix}{}", self.after));
        let request = request.set_start_after(start).set_continuation_token(self.token.clone());
        let page = request.send().await.map_err(bucket.failure("list", &self.folder))?;

        let objects = page.contents().iter().filter_map(|object| object.key());
        let folders = page.common_prefixes().iter().filter_map(|folder| folder.prefix());
        let names = objects.chain(folders).filter_map(|key| key.strip_prefix(&prefix));
        let mut names: Vec<String> = names.filter(|name| !name.is_empty()).map(String::from).collect();
        names.sort_unstable();
        if let Some(until) = self.until.as_ref().filter(|until| names.last() >= Some(until)) {
            names.retain(|name| name < until);
            return Ok((names, None));
        }
        let token = page.next_continuation_token().filter(|token| !token.is_empty());
        let problem = match token {
            None if page.is_truncated() == Some(true) => "the store cut its listing short, with no token to go on from",
            None => return Ok((names, None)),
            Some(_) if token == self.token.as_deref() => "the store gives the same page again",
            Some(token) => {
                self.token = Some(token.into());
                return Ok((names, Some(self)));
            }
        };
        Err(Error::Store { action: "list", object: bucket.locate(&self.folder), cause: problem.into() })
    }
}
