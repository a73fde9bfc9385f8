//! A failure that is the user's to mend.

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Blocked {
    reason: &'static str,
    message: String,
}

impl Blocked {
    /// The reason that its condition gets.
    pub fn reason(&self) -> &'static str {
        self.reason
    }
}

pub fn blocked(reason: &'static str, message: impl ToString) -> anyhow::Error {
    Blocked { reason, message: message.to_string() }.into()
}
