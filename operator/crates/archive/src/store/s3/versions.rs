//! A versioned bucket as it was at an earlier time.

use std::cmp::Reverse;

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};

use super::{
    Bucket,
    listing::{Object, Page, Query},
};
use crate::{Error, Result, Time, store::store_clock::time_of};

/// An object's version, or its deletion.
#[derive(Clone, Debug, PartialEq)]
struct Change {
    key: String,
    time: Time,
    /// The version's id and size.
    version: Option<(String, u64)>,
}

/// Finds each key's last change by a time. A key's changes may go on in the next page.
struct Chooser {
    as_of: Time,
    unsettled: Option<Change>,
}

impl Chooser {
    /// Gives the objects that existed then. Each key's versions come newest first.
    fn choose(&mut self, page: Vec<Change>, is_last_page: bool) -> Vec<Object> {
        let mut changes: Vec<Change> = self.unsettled.take().into_iter().chain(page).collect();
        changes.retain(|change| change.time <= self.as_of);
        // A store may give whole seconds, and an object is deleted after it is written.
        changes.sort_by_cached_key(|change| (change.key.clone(), Reverse(change.time), change.version.is_some()));
        changes.dedup_by(|earlier, later| earlier.key == later.key);
        if !is_last_page {
            self.unsettled = changes.pop();
        }
        let object = |Change { key, version, .. }| version.map(|(id, size)| Object { key, size, version: Some(id) });
        changes.into_iter().filter_map(object).collect()
    }
}

struct Listing {
    bucket: Bucket,
    query: Query,
    chooser: Chooser,
    /// The key and the version after which the next page begins.
    marker: Option<(String, Option<String>)>,
}

impl Listing {
    /// A page, and the listing that goes on after it.
    async fn next_page(mut self) -> Result<(Page, Option<Self>)> {
        let Self { bucket, query, .. } = &self;
        let (key, version) = self.marker.clone().unzip();
        let request = (bucket.client.list_object_versions().bucket(&bucket.name).prefix(bucket.key(&query.folder)))
            .set_delimiter(query.delimiter())
            .set_key_marker(key)
            .set_version_id_marker(version.flatten());
        let listed = request.send().await.map_err(bucket.failure("list the versions in", &query.folder))?;
        let is_truncated = listed.is_truncated == Some(true);
        let next_key = listed.next_key_marker.filter(|key| is_truncated && !key.is_empty());
        let given = next_key.map(|key| (key, listed.next_version_id_marker.filter(|id| !id.is_empty())));
        self.marker = query.next_token(bucket, self.marker.clone(), given, is_truncated)?;

        let versions = listed.versions.into_iter().flatten().filter_map(|it| {
            let version = (it.version_id?, it.size.unwrap_or(0).unsigned_abs());
            Some(Change { key: it.key?, time: time_of(&it.last_modified?)?, version: Some(version) })
        });
        let deletions = (listed.delete_markers.into_iter().flatten())
            .filter_map(|it| Some(Change { key: it.key?, time: time_of(&it.last_modified?)?, version: None }));
        let objects = self.chooser.choose(versions.chain(deletions).collect(), self.marker.is_none());
        let folders = listed.common_prefixes.into_iter().flatten().filter_map(|folder| folder.prefix).collect();
        Ok((Page { objects, folders }, self.marker.is_some().then_some(self)))
    }
}

impl Bucket {
    /// The folders are those of any time.
    pub(super) fn past_pages(&self, query: Query, as_of: Time) -> BoxStream<'static, Result<Page>> {
        let marker = query.start(self).map(|key| (key, None));
        let listing = Listing { bucket: self.clone(), query, chooser: Chooser { as_of, unsettled: None }, marker };
        let pages = stream::try_unfold(Some(listing), |listing| async move {
            match listing {
                Some(listing) => listing.next_page().await.map(Some),
                None => Ok(None),
            }
        });
        pages.boxed()
    }

    /// The version to read. `None` for the present one.
    pub(super) async fn version_of(&self, name: &str) -> Result<Option<String>> {
        if self.as_of.is_none() {
            return Ok(None);
        }
        let mut pages = self.pages(Query { folder: name.into(), after: String::new(), is_deep: true });
        while let Some(page) = pages.try_next().await? {
            if let Some(object) = page.objects.into_iter().find(|object| object.key == self.key(name)) {
                return Ok(object.version);
            }
        }
        Err(Error::Missing { object: self.locate(name) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_has_its_last_change_by_the_time_wherever_the_pages_end() {
        let change = |key: &str, time, id: Option<&str>| Change {
            key: key.into(),
            time: Time(time),
            version: id.map(|id| (id.into(), 1)),
        };
        let changes = [
            change("deleted-later", 9, None),
            change("deleted-later", 1, Some("kept")),
            change("gone", 3, Some("v")),
            change("gone", 3, None),
            change("new", 6, Some("v")),
            change("overwritten", 7, Some("bad")),
            change("overwritten", 5, Some("second")),
            change("overwritten", 5, Some("first")),
            change("overwritten", 2, None),
        ];
        for size in 1..=changes.len() {
            let mut chooser = Chooser { as_of: Time(5), unsettled: None };
            let mut objects: Vec<_> =
                changes.chunks(size).flat_map(|page| chooser.choose(page.into(), false)).collect();
            objects.extend(chooser.choose(Vec::new(), true));
            let found: Vec<_> = objects.iter().map(|it| (it.key.as_str(), it.version.as_deref())).collect();
            assert_eq!(found, [("deleted-later", Some("kept")), ("overwritten", Some("second"))], "{size}");
        }
    }
}
