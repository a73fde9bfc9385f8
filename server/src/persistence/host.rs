//! What loading needs of the layers above: to run the commands of a log.

use super::state::Persistence;
use crate::{core::Core, session};

pub trait Host: session::Host {
    fn persistence(&mut self) -> (&mut Persistence, &mut Core);
}
