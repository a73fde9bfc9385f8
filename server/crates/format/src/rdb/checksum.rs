use crc_fast::{CrcAlgorithm::Crc64Redis, Digest};

/// The CRC-64 that ends an RDB file or a DUMP payload, computed piece by piece.
#[derive(Clone)]
pub struct Checksum(Digest);

impl Checksum {
    pub fn of(bytes: &[u8]) -> u64 {
        crc_fast::checksum(Crc64Redis, bytes)
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn value(&self) -> u64 {
        self.0.finalize()
    }
}

impl Default for Checksum {
    fn default() -> Self {
        Self(Digest::new(Crc64Redis))
    }
}

impl std::fmt::Debug for Checksum {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Checksum({:016x})", self.value())
    }
}
