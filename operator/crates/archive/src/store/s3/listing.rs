//! Lists a bucket page by page. The SDK's paginator would take a page with no token for the last.

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};

use super::Bucket;
use crate::{Error, Result, store::Pages};

/// What to list.
#[derive(Clone)]
pub(super) struct Query {
    /// The start of the names, within the archive.
    pub folder: String,
    /// Only names that sort after `folder` and this.
    pub after: String,
    /// The objects in its folders are listed in place of those.
    pub is_deep: bool,
}

pub(super) struct Page {
    pub objects: Vec<Object>,
    /// Whole keys, as those of the objects are.
    pub folders: Vec<String>,
}

pub(super) struct Object {
    pub key: String,
    pub size: u64,
    pub version: Option<String>,
}

impl Query {
    pub fn delimiter(&self) -> Option<String> {
        (!self.is_deep).then(|| "/".into())
    }

    /// The key after which the listing begins.
    pub fn start(&self, bucket: &Bucket) -> Option<String> {
        (!self.after.is_empty()).then(|| bucket.key(&self.folder) + &self.after)
    }

    /// Where the next page begins, or `None` after the last. `used` is where this one began.
    pub fn next_token<T: PartialEq>(
        &self,
        bucket: &Bucket,
        used: Option<T>,
        given: Option<T>,
        is_truncated: bool,
    ) -> Result<Option<T>> {
        let problem = match given {
            None if is_truncated => "the store cut its listing short, with no token to go on from",
            Some(_) if given == used => "the store gives the same page again",
            _ => return Ok(given),
        };
        Err(Error::Store { action: "list", object: bucket.locate(&self.folder), cause: problem.into() })
    }
}

impl Bucket {
    pub fn list(&self, folder: &str, after: &str, until: Option<String>) -> Pages {
        let query = Query { folder: folder.into(), after: after.into(), is_deep: false };
        let names = Names { pages: self.pages(query), prefix: self.key(folder), after: after.into(), until };
        let pages = stream::try_unfold(Some(names), |names| async move {
            match names {
                Some(names) => names.next_page().await,
                None => Ok(None),
            }
        });
        pages.boxed()
    }

    pub async fn stored_bytes(&self, folder: &str) -> Result<u64> {
        let mut pages = self.pages(Query { folder: folder.into(), after: String::new(), is_deep: true });
        let mut total = 0u64;
        while let Some(page) = pages.try_next().await? {
            total = page.objects.iter().map(|object| object.size).fold(total, u64::saturating_add);
        }
        Ok(total)
    }

    pub(super) fn pages(&self, query: Query) -> BoxStream<'static, Result<Page>> {
        if let Some(time) = self.as_of {
            return self.past_pages(query, time);
        }
        let bucket = self.clone();
        let pages = stream::try_unfold(Some(None), move |token| {
            let (bucket, query) = (bucket.clone(), query.clone());
            async move {
                let Some(token) = token else { return Ok(None) };
                let (page, next) = bucket.present_page(&query, token).await?;
                Ok(Some((page, next.map(Some))))
            }
        });
        pages.boxed()
    }

    /// A page, and the token for the next.
    async fn present_page(&self, query: &Query, token: Option<String>) -> Result<(Page, Option<String>)> {
        let request = (self.client.list_objects_v2().bucket(&self.name).prefix(self.key(&query.folder)))
            .set_delimiter(query.delimiter())
            .set_start_after(query.start(self))
            .set_continuation_token(token.clone());
        let listed = request.send().await.map_err(self.failure("list", &query.folder))?;
        let given = listed.next_continuation_token.filter(|token| !token.is_empty());
        let next = query.next_token(self, token, given, listed.is_truncated == Some(true))?;
        let objects = listed.contents.into_iter().flatten().filter_map(|object| {
            Some(Object { key: object.key?, size: object.size.unwrap_or(0).unsigned_abs(), version: None })
        });
        let folders = listed.common_prefixes.into_iter().flatten().filter_map(|folder| folder.prefix);
        Ok((Page { objects: objects.collect(), folders: folders.collect() }, next))
    }
}

/// The names in one folder.
struct Names {
    pages: BoxStream<'static, Result<Page>>,
    prefix: String,
    after: String,
    until: Option<String>,
}

impl Names {
    /// A page, and the listing that goes on after it.
    async fn next_page(mut self) -> Result<Option<(Vec<String>, Option<Self>)>> {
        let Some(page) = self.pages.try_next().await? else { return Ok(None) };
        let keys = page.objects.iter().map(|object| &object.key).chain(&page.folders);
        let names = keys.filter_map(|key| key.strip_prefix(&self.prefix));
        let mut names: Vec<String> = names.filter(|name| *name > self.after.as_str()).map(String::from).collect();
        names.sort_unstable();
        if let Some(until) = self.until.as_ref().filter(|until| names.last() >= Some(until)) {
            names.retain(|name| name < until);
            return Ok(Some((names, None)));
        }
        Ok(Some((names, Some(self))))
    }
}
