//! Heartbeats as bytes. One says nearly what the last on its connection said, so it is compressed against that.

use super::Heartbeat;
use std::borrow::Cow;
use zstd::zstd_safe::{self, CCtx, DCtx};

/// A longer heartbeat travels whole and is not kept, which bounds what a connection can make its reader hold.
const LONGEST_KEPT: usize = 16 * 1024;
const LEVEL: i32 = 3;

#[derive(Debug, PartialEq)]
pub enum Encoded<'a> {
    /// JSON.
    Whole(&'a [u8]),
    /// A zstd frame, whose dictionary is the last heartbeat that was kept.
    Delta(Cow<'a, [u8]>),
}

#[derive(Debug, thiserror::Error)]
pub enum CodecError {
    #[error("its heartbeat is not valid: {0}")]
    Json(#[from] serde_json::Error),
    #[error("its heartbeat does not decompress: {0}")]
    Delta(&'static str),
}

/// The sending end of one connection.
#[derive(Default)]
pub struct Encoder {
    last: Vec<u8>,
}

/// The receiving end, which must see all that the encoder gave, in order.
#[derive(Default)]
pub struct Decoder {
    last: Vec<u8>,
}

impl Encoder {
    pub fn encode<'a>(&mut self, json: &'a [u8]) -> Encoded<'a> {
        if json.len() > LONGEST_KEPT {
            return Encoded::Whole(json);
        }
        let mut delta = Vec::with_capacity(zstd_safe::compress_bound(json.len()));
        let outcome = CCtx::create().compress_using_dict(&mut delta, json, &self.last, LEVEL);
        if outcome.is_err() {
            return Encoded::Whole(json);
        }
        json.clone_into(&mut self.last);
        Encoded::Delta(delta.into())
    }
}

impl Decoder {
    /// The JSON to which the last delta came.
    pub fn last(&self) -> &[u8] {
        &self.last
    }

    pub fn decode(&mut self, encoded: Encoded) -> Result<Heartbeat, CodecError> {
        match encoded {
            Encoded::Whole(json) => Ok(serde_json::from_slice(json)?),
            Encoded::Delta(delta) => {
                let mut json = Vec::with_capacity(LONGEST_KEPT);
                let outcome = DCtx::create().decompress_using_dict(&mut json, &delta, &self.last);
                outcome.map_err(|code| CodecError::Delta(zstd_safe::get_error_name(code)))?;
                json.clone_into(&mut self.last);
                Ok(serde_json::from_slice(&json)?)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::{Membership, Record, Rules, Stored};

    fn heartbeat(sequence: u64, suspects: usize) -> Vec<u8> {
        let peers = vec![Record { id: "peer".into(), ..Record::default() }];
        let mut members = Membership::new(Stored { peers, ..Stored::default() }, Rules::default(), 7, 0);
        let (_, heartbeat) = members.outgoing().remove(0);
        let suspects = (0..suspects).map(|number| format!("{number:040}")).collect();
        serde_json::to_vec(&Heartbeat { sequence, suspects, ..heartbeat }).unwrap()
    }

    #[test]
    fn heartbeats_come_through_and_a_repeat_is_short() {
        let mut encoder = Encoder::default();
        let mut decoder = Decoder::default();
        let mut lengths = Vec::new();
        for json in [heartbeat(1, 3), heartbeat(2, 1000), heartbeat(3, 3)] {
            let encoded = encoder.encode(&json);
            lengths.push(if let Encoded::Delta(delta) = &encoded { Some(delta.len()) } else { None });
            assert_eq!(serde_json::to_vec(&decoder.decode(encoded).unwrap()).unwrap(), json);
        }
        assert!(matches!(lengths[..], [Some(200..), None, Some(..40)]), "{lengths:?}");
    }

    #[test]
    fn a_delta_that_is_damaged_or_unpacks_to_too_much_is_refused() {
        let too_long = zstd::bulk::compress(&heartbeat(1, 1000), LEVEL).unwrap();
        for delta in [&too_long[..], &too_long[..20], b"no frame"] {
            assert!(matches!(Decoder::default().decode(Encoded::Delta(delta.into())), Err(CodecError::Delta(_))));
        }
    }
}
