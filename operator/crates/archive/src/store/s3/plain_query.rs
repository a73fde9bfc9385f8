//! The SDK names the operation in each query as `x-id`. S3 ignores that, and Google Cloud Storage can refuse it.

use aws_sdk_s3::{
    config::{ConfigBag, Intercept, RuntimeComponents, interceptors::BeforeTransmitInterceptorContextMut},
    error::BoxError,
};

#[derive(Debug)]
pub struct PlainQuery;

impl Intercept for PlainQuery {
    fn name(&self) -> &'static str {
        "PlainQuery"
    }

    fn modify_before_signing(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let request = context.request_mut();
        let Some((path, query)) = request.uri().split_once('?') else { return Ok(()) };
        let kept: Vec<&str> = query.split('&').filter(|pair| !pair.starts_with("x-id=")).collect();
        let uri = if kept.is_empty() { path.to_owned() } else { format!("{path}?{}", kept.join("&")) };
        Ok(request.set_uri(uri)?)
    }
}
