//! The time by an S3 store's own clock, which dates every response.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Instant,
};

use aws_sdk_s3::{
    config::{ConfigBag, Intercept, RuntimeComponents, interceptors::BeforeDeserializationInterceptorContextRef},
    error::BoxError,
    primitives::{DateTime, DateTimeFormat},
};

use crate::Time;

#[derive(Clone, Debug, Default)]
pub struct StoreClock(Arc<Mutex<Option<(Time, Instant)>>>);

impl StoreClock {
    /// `None` until the store has answered.
    pub fn now(&self) -> Option<Time> {
        let (time, heard) = (*self.0.lock().unwrap_or_else(PoisonError::into_inner))?;
        Some(time.plus(heard.elapsed()))
    }
}

pub fn time_of(date: &DateTime) -> Option<Time> {
    date.to_millis().ok()?.try_into().ok().map(Time)
}

impl Intercept for StoreClock {
    fn name(&self) -> &'static str {
        "StoreClock"
    }

    fn read_before_deserialization(
        &self,
        context: &BeforeDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let header = context.response().headers().get("date");
        let date = header.and_then(|text| DateTime::from_str(text, DateTimeFormat::HttpDate).ok());
        if let Some(time) = date.as_ref().and_then(time_of) {
            *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some((time, Instant::now()));
        }
        Ok(())
    }
}
