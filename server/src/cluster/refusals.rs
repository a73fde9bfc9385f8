//! A refusal by one of the quorum crate's machines is an error reply.

use crate::error::{Error, error};
use russet_quorum::{lifecycle::PhaseRefusal, moves::MoveRefusal};

impl From<PhaseRefusal> for Error {
    fn from(refusal: PhaseRefusal) -> Self {
        error!("{refusal}")
    }
}

impl From<MoveRefusal> for Error {
    fn from(refusal: MoveRefusal) -> Self {
        error!("{refusal}")
    }
}
