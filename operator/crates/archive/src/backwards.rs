//! A folder's dated names, newest first. A store lists only forwards, so a long folder is listed in growing spans.

use std::time::Duration;

use futures::TryStreamExt;

use crate::{
    Result, Time,
    format::layout,
    store::{PAGE_SIZE, Store},
};

const FIRST_SPAN: Duration = Duration::from_secs(24 * 3600);
const GROWTH: u32 = 8;

pub(crate) struct Backwards {
    store: Store,
    folder: String,
    suffix: &'static str,
    /// The folder's first page, which is given last.
    oldest: Vec<String>,
    /// What lies between `oldest` and `listed`, if anything may.
    unlisted: Option<Unlisted>,
    /// Oldest first.
    listed: Vec<String>,
}

struct Unlisted {
    /// The next span is counted back from here.
    end: Time,
    /// The name before which it ends.
    until: Option<String>,
    span: Duration,
}

impl Backwards {
    /// The names that end in `suffix`, and are dated before `until`.
    pub async fn new(store: &Store, folder: String, suffix: &'static str, until: Option<Time>) -> Result<Self> {
        let end = until.unwrap_or(Time::MAX).min(Time::now());
        let until = until.map(layout::time_prefix);
        let mut pages = store.list(&folder, "", until.as_deref());
        let mut oldest = pages.try_next().await?.unwrap_or_default();
        let is_long = oldest.len() >= PAGE_SIZE;
        if !is_long {
            oldest.extend(pages.try_concat().await?);
        }
        let unlisted = is_long.then_some(Unlisted { end, until, span: FIRST_SPAN });
        Ok(Self { unlisted, ..Self::of_listed(store, folder, suffix, oldest) })
    }

    /// For a folder that has been listed whole.
    pub fn of_listed(store: &Store, folder: String, suffix: &'static str, names: Vec<String>) -> Self {
        Self { store: store.clone(), folder, suffix, oldest: names, unlisted: None, listed: Vec::new() }
    }

    /// The time of the oldest name. Ask before taking any.
    pub fn first_time(&self) -> Option<Time> {
        self.oldest.iter().find_map(|name| layout::time_in(name, self.suffix))
    }

    pub async fn next(&mut self) -> Result<Option<(Time, String)>> {
        loop {
            while self.listed.is_empty()
                && let Some(unlisted) = self.unlisted.take()
            {
                self.list_span(unlisted).await?;
            }
            let Some(name) = self.listed.pop().or_else(|| self.oldest.pop()) else { return Ok(None) };
            if let Some(time) = layout::time_in(&name, self.suffix) {
                return Ok(Some((time, name)));
            }
        }
    }

    async fn list_span(&mut self, Unlisted { end, until, span }: Unlisted) -> Result<()> {
        let start = end.minus(span);
        let prefix = layout::time_prefix(start);
        let known = self.oldest.last().map_or("", String::as_str);
        self.listed = self.store.list(&self.folder, known.max(&prefix), until.as_deref()).try_concat().await?;
        if prefix.as_str() > known && start > Time(0) {
            self.unlisted = Some(Unlisted { end: start, until: Some(prefix), span: span.saturating_mul(GROWTH) });
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn every_dated_name_comes_once_and_newest_first_however_long_the_folder_is() {
        for count in [0, 3, 999, 1000, 1001, 2500] {
            let directory = tempfile::tempdir().unwrap();
            let store = Store::open(directory.path().to_str().unwrap()).await.unwrap();
            // The first is dated by a clock that was ahead.
            let newest = Time::now().plus(FIRST_SPAN);
            let times: Vec<Time> = (0..count).map(|index| newest.minus(FIRST_SPAN / 4 * index)).collect();
            let names = times.iter().map(|time| layout::file_name(*time, layout::JSON_SUFFIX));
            for name in names.chain(["notes.txt".into()]) {
                std::fs::write(directory.path().join(name), "").unwrap();
            }
            for until in [None, times.get(2).copied(), times.get(1200).copied()] {
                let mut names = Backwards::new(&store, String::new(), layout::JSON_SUFFIX, until).await.unwrap();
                let expected: Vec<Time> =
                    times.iter().copied().filter(|it| until.is_none_or(|end| *it < end)).collect();
                assert_eq!(names.first_time(), expected.last().copied());
                let mut found = Vec::new();
                while let Some((time, _)) = names.next().await.unwrap() {
                    found.push(time);
                }
                assert_eq!(found, expected, "{count} {until:?}");
            }
        }
    }
}
