//! Users, their passwords, and what each may do.

mod denials;
mod files;
mod selector;
mod user;
mod users;

pub use denials::{Denials, Reason};
pub use files::{users_in, without_line_break};
pub use selector::{Denial, Selector};
pub use user::{Audience, User, UserRef};
pub use users::{Acl, DEFAULT_USER};
