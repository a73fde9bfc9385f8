#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem}, at byte {offset} of the RDB data")]
pub struct RdbError {
    /// Where the record with the problem begins.
    pub offset: u64,
    pub problem: Problem,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("this is not an RDB file: it begins with neither REDIS nor VALKEY and a version")]
    NotRdb,
    #[error("RDB version {0} is not one that Russet reads (Redis's up to 15, and Valkey's 80)")]
    Version(u16),
    #[error("the data ends early")]
    Truncated,
    #[error("the checksum is {stored:016x}, but the data gives {computed:016x}")]
    Checksum { stored: u64, computed: u64 },
    #[error("unknown type or opcode {0}")]
    UnknownType(u8),
    #[error("a value has the module type {0}, which Russet lacks")]
    Module(String),
    #[error("the data holds {0}, which Russet lacks")]
    Unsupported(&'static str),
    #[error("damaged {0}")]
    Damaged(&'static str),
}

/// Why reading stopped.
#[derive(Debug)]
pub enum Stop {
    NeedsInput,
    Failed(Problem),
}

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Self {
        Self::Failed(problem)
    }
}
