//! What the running test has had to do without.

use std::cell::RefCell;

thread_local! {
    /// `None` on a thread that is not running a test for [`crate::run_tests`].
    static MISSING: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

/// Has the running test reported as ignored, unless it fails. With `CI=true` it fails here.
#[track_caller]
pub fn note_missing(what: &str) {
    assert!(std::env::var("CI").as_deref() != Ok("true"), "{what} is missing, which CI does not allow");
    MISSING.with_borrow_mut(|missing| {
        // Anywhere else the test would pass without having run.
        let missing = missing.as_mut().expect("look for a peer on the test's own thread, under testkit::run_tests");
        if !missing.iter().any(|known| known == what) {
            missing.push(what.into());
        }
    });
}

/// Runs a test, and gives what it lacked.
pub(crate) fn collect(test: fn()) -> Vec<String> {
    MISSING.set(Some(Vec::new()));
    test();
    MISSING.take().unwrap_or_default()
}
