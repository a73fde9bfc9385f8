//! Keeps the store's URL to the store. The AWS SDK gives `AWS_ENDPOINT_URL` to every service, so a pod's web identity
//! token would go to the store in place of STS, and its providers take no setting against that.

use std::env;

const ANY_SERVICE: &str = "AWS_ENDPOINT_URL";
const S3_ALONE: &str = "AWS_ENDPOINT_URL_S3";

/// For the start of `main`, before there is a second thread.
#[allow(unsafe_code)]
pub fn narrow_to_s3() {
    let Some(url) = env::var_os(ANY_SERVICE) else { return };
    let is_wanted = !url.is_empty() && env::var_os(S3_ALONE).is_none();
    // SAFETY: no other thread exists yet, so nothing reads the environment meanwhile.
    unsafe {
        env::remove_var(ANY_SERVICE);
        if is_wanted {
            env::set_var(S3_ALONE, url);
        }
    }
}
