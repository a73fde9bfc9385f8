use russet_operations::restore::{CREATED_BY, Route, route};
use serde_json::json;

use crate::fixtures::{restore, shop};

#[test]
fn data_that_exists_is_written_to_only_when_that_is_asked_for() {
    let live = shop(json!({}), &[]);
    let mut made = live.clone();
    made.metadata.annotations = Some([(CREATED_BY.into(), "u0".into())].into());
    let cases = [
        (json!({}), "Pending", None, "recreate"),
        (json!({}), "Running", Some(&made), "follow"),
        (json!({"overwrite": true}), "Running", Some(&made), "follow"),
        (json!({"overwrite": true}), "Pending", Some(&live), "in place"),
        (json!({"keys": ["a*"]}), "Pending", Some(&live), "in place"),
        (json!({}), "Pending", Some(&live), "rediscluster/shop exists"),
        (json!({"keys": ["a*"]}), "Pending", None, "keys go into a live deployment"),
        (json!({}), "Running", None, "rediscluster/shop was deleted"),
    ];
    for (spec, phase, into, expected) in cases {
        let taken = match route(&restore(0, spec, json!({"phase": phase})), into) {
            Route::Recreate => "recreate".into(),
            Route::Follow(_) => "follow".into(),
            Route::InPlace(_) => "in place".into(),
            Route::Refuse(progress) => progress.message,
        };
        assert!(taken.starts_with(expected), "{taken}, in place of {expected}");
    }
}
