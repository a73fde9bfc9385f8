//! The payload of DUMP and RESTORE: `<type byte> <value> <RDB version: u16> <CRC-64>`.

use crate::{
    Bytes, Value,
    rdb::{Checksum, Dialect, Problem, Reader, Stop, Templates, encode, opcode, read_value},
};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DumpError {
    #[error("DUMP payload version or checksum are wrong")]
    Footer,
    #[error("Bad data format")]
    Data(#[source] Problem),
}

pub fn encode(value: &Value<'_>) -> Vec<u8> {
    encode_for(value, u16::MAX)
}

/// For a server that reads RDB up to this version.
pub fn encode_for(value: &Value<'_>, reader: u16) -> Vec<u8> {
    let value_type = encode::type_for(value, reader);
    let mut payload = vec![value_type.byte];
    encode::value(&mut payload, value_type, value);
    seal(&mut payload, value_type.version);
    payload
}

/// Completes a payload whose type byte and value were written piece by piece.
pub fn seal(payload: &mut Vec<u8>, version: u16) {
    payload.extend(version.to_le_bytes());
    payload.extend(Checksum::of(payload).to_le_bytes());
}

pub fn decode(payload: &[u8]) -> Result<Value<'_>, DumpError> {
    let (body, dialect) = unseal(payload).ok_or(DumpError::Footer)?;
    let mut input = Reader { rest: body };
    match input.byte().and_then(|type_byte| read_value(&mut input, type_byte, dialect, &Templates::default())) {
        Ok(value) if value.is_void() || !input.rest.is_empty() => Err(DumpError::Data(Problem::Damaged("value"))),
        Ok(value) => Ok(value),
        Err(Stop::NeedsInput) => Err(DumpError::Data(Problem::Truncated)),
        Err(Stop::Failed(problem)) => Err(DumpError::Data(problem)),
    }
}

/// The libraries' sources in a payload of FUNCTION DUMP.
pub fn decode_functions(payload: &[u8]) -> Result<Vec<Bytes<'_>>, DumpError> {
    let (body, _) = unseal(payload).ok_or(DumpError::Footer)?;
    let (mut input, mut sources) = (Reader { rest: body }, Vec::new());
    while let Ok(code) = input.byte() {
        let source = input.string().ok().filter(|_| code == opcode::FUNCTION);
        sources.push(source.ok_or(DumpError::Data(Problem::Damaged("function library")))?);
    }
    Ok(sources)
}

fn unseal(payload: &[u8]) -> Option<(&[u8], Dialect)> {
    let (covered, checksum) = payload.split_last_chunk()?;
    let (body, version) = covered.split_last_chunk()?;
    let dialect = Dialect::of_version(u16::from_le_bytes(*version))?;
    // Redis 8.10 logs HIMPORT as a RESTORE with no checksum.
    let may_lack_checksum = u16::from_le_bytes(*version) == 15;
    let checksum = u64::from_le_bytes(*checksum);
    ((checksum == 0 && may_lack_checksum) || checksum == Checksum::of(covered)).then_some((body, dialect))
}
