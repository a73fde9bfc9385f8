//! Why a deployment is not Ready.

#[derive(Clone, Debug)]
pub(crate) struct Obstacle {
    pub reason: &'static str,
    pub message: String,
}

impl Obstacle {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}
