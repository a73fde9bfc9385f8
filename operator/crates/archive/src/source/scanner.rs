//! Finds where the log may be cut, without holding a command in memory.

use russet_protocol::{Holdings, LogNote};
use russet_resp::parse_integer;

use crate::Time;

/// Longer than any length line, time mark or command name that matters here.
const SHORT: usize = 32;
/// Longer than a note of slots, however scattered they are.
const LONGEST_NOTE: usize = 512 << 10;

/// A command with more arguments than this is not checked.
const MOST_CHECKED: u64 = 10_000;

/// Says why Russet could not replay a command. An argument that is too long to be an option is given as empty.
pub type CheckCommand = fn(&[&[u8]]) -> Result<(), String>;

/// A command, or a whole transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Mark(Time),
    /// A change of the shard's slots, which [`Scanner::holdings`] then gives.
    Slots,
    /// It changes no data.
    Heartbeat,
    Write,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("it holds something other than commands")]
pub struct NotResp;

#[derive(Default)]
pub struct Scanner {
    arguments: u64,
    arguments_begun: u64,
    /// What is left of an argument whose content does not matter.
    to_skip: u64,
    command: Command,
    in_transaction: bool,
    /// Since the last write, the log has said that writes are refused.
    is_read_only: bool,
    pub holdings: Holdings,
    check: Option<CheckCommand>,
    /// For the check: the command's arguments so far, and where each ends.
    words: Vec<u8>,
    word_ends: Vec<usize>,
    /// The command is too large to keep.
    is_unchecked: bool,
    /// Why the check refused a command of the last unit. Take it when the unit ends.
    pub unsupported: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Command {
    Ping,
    Mark(Time),
    Slots,
    ReadOnly,
    Replconf,
    Multi,
    Exec,
    /// Its check needs a whole payload.
    Restore,
    #[default]
    Other,
}

impl Scanner {
    pub fn new(check: Option<CheckCommand>) -> Self {
        Self { check, ..Self::default() }
    }

    /// Takes bytes from the front of `input` until a unit ends or more are needed. It may leave a few, which must
    /// come again.
    pub fn scan(&mut self, input: &mut &[u8]) -> Result<Option<Unit>, NotResp> {
        loop {
            let skipped = self.to_skip.min(input.len() as u64);
            (*input, self.to_skip) = (&input[skipped as usize..], self.to_skip - skipped);
            if self.to_skip > 0 {
                return Ok(None);
            }
            if self.arguments == 0 {
                let Some((count, rest)) = length_line(input, b'*')? else { return Ok(None) };
                (*input, self.arguments, self.arguments_begun, self.command) = (rest, count, 0, Command::Other);
                self.is_unchecked = count > MOST_CHECKED;
            } else if self.arguments_begun < self.arguments {
                let Some((length, rest)) = length_line(input, b'$')? else { return Ok(None) };
                let is_short = length <= SHORT as u64;
                let is_read = (is_short && self.arguments_begun == 0)
                    || (self.command == Command::Ping && length <= LONGEST_NOTE as u64);
                self.is_unchecked |= self.command == Command::Restore && length > LONGEST_NOTE as u64;
                let is_checked = self.check.is_some() && !self.is_unchecked;
                let is_kept = is_checked && (is_short || self.command == Command::Restore);
                if is_read || is_kept {
                    let Some(word) = rest.get(..length as usize) else { return Ok(None) };
                    if is_read {
                        self.read_word(word);
                    }
                    if is_kept {
                        self.words.extend_from_slice(word);
                    }
                }
                if is_checked {
                    self.word_ends.push(self.words.len());
                }
                (*input, self.to_skip) = (rest, length + 2);
                self.arguments_begun += 1;
            } else if let Some(unit) = self.end_command() {
                return Ok(Some(unit));
            }
        }
    }

    fn read_word(&mut self, word: &[u8]) {
        const NAMES: [(&[u8], Command); 7] = [
            (b"restore", Command::Restore),
            (b"restore-asking", Command::Restore),
            (b"function", Command::Restore),
            (b"ping", Command::Ping),
            (b"replconf", Command::Replconf),
            (b"multi", Command::Multi),
            (b"exec", Command::Exec),
        ];
        if self.arguments_begun == 0 {
            let known = NAMES.iter().find(|(name, _)| word.eq_ignore_ascii_case(name));
            self.command = known.map_or(Command::Other, |(_, command)| *command);
        } else if self.arguments == 2 {
            match LogNote::parse(word) {
                Some(LogNote::Time(millis)) => self.command = Command::Mark(Time(millis)),
                Some(LogNote::Holdings(holdings)) => {
                    self.command = Command::Slots;
                    self.holdings = holdings;
                }
                Some(LogNote::ReadOnly) => self.command = Command::ReadOnly,
                _ => {}
            }
        }
    }

    fn check_command(&mut self) {
        if let Some(check) = self.check
            && !self.is_unchecked
            && self.unsupported.is_none()
        {
            let starts = [0].into_iter().chain(self.word_ends.iter().copied());
            let words: Vec<&[u8]> = starts.zip(&self.word_ends).map(|(start, end)| &self.words[start..*end]).collect();
            self.unsupported = check(&words).err();
        }
        self.words.clear();
        self.word_ends.clear();
    }

    fn end_command(&mut self) -> Option<Unit> {
        self.check_command();
        self.arguments = 0;
        match self.command {
            Command::Multi => self.in_transaction = true,
            Command::Exec => self.in_transaction = false,
            _ => {}
        }
        let unit = match self.command {
            Command::Mark(time) => Unit::Mark(time),
            Command::Slots => Unit::Slots,
            Command::Ping | Command::Replconf => Unit::Heartbeat,
            // A standby waits for the first of these, so that is uploaded as soon as a write would be.
            Command::ReadOnly if self.is_read_only => Unit::Heartbeat,
            _ => Unit::Write,
        };
        if unit == Unit::Write {
            self.is_read_only = self.command == Command::ReadOnly;
        }
        (!self.in_transaction).then_some(unit)
    }
}

#[inline]
fn length_line(input: &[u8], kind: u8) -> Result<Option<(u64, &[u8])>, NotResp> {
    let digit = |byte: &u8| u64::from(byte - b'0');
    match input {
        [first, ones @ b'0'..=b'9', b'\r', b'\n', rest @ ..] if *first == kind => Ok(Some((digit(ones), rest))),
        [first, tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', b'\n', rest @ ..] if *first == kind => {
            Ok(Some((10 * digit(tens) + digit(ones), rest)))
        }
        _ => any_length_line(input, kind),
    }
}

fn any_length_line(input: &[u8], kind: u8) -> Result<Option<(u64, &[u8])>, NotResp> {
    let Some(end) = input.iter().take(SHORT).position(|byte| *byte == b'\n') else {
        return if input.len() < SHORT { Ok(None) } else { Err(NotResp) };
    };
    let digits = input[..end].strip_prefix(&[kind]).and_then(|line| line.strip_suffix(b"\r"));
    let length = digits.and_then(parse_integer).and_then(|length| u64::try_from(length).ok()).ok_or(NotResp)?;
    Ok(Some((length, &input[end + 1..])))
}

#[cfg(test)]
mod tests {
    use russet_resp::encode_command;

    use super::*;

    #[test]
    fn units_are_found_however_the_log_is_cut() {
        let units = [
            ("PING 17", Unit::Mark(Time(17))),
            ("SET ping 18", Unit::Write),
            ("multi,SET a *1\r\n$4\r\nEXEC\r\n,PING 19,exec", Unit::Write),
            ("PING", Unit::Heartbeat),
            ("PING read-only", Unit::Write),
            ("PING read-only", Unit::Heartbeat),
            ("PING note", Unit::Heartbeat),
            ("REPLCONF GETACK *", Unit::Heartbeat),
        ];
        let (mut log, mut expected) = (Vec::new(), Vec::new());
        for (commands, unit) in units {
            commands.split(',').for_each(|command| encode_command(&mut log, &command.split(' ').collect::<Vec<_>>()));
            expected.push((log.len(), unit));
        }
        for step in 1..log.len() {
            let (mut scanner, mut found, mut taken) = (Scanner::default(), Vec::new(), 0);
            for arrived in (0..log.len() + step).step_by(step).map(|count| count.min(log.len())) {
                let mut input = &log[taken..arrived];
                while let Some(unit) = scanner.scan(&mut input).unwrap() {
                    found.push((arrived - input.len(), unit));
                }
                taken = arrived - input.len();
            }
            assert_eq!(found, expected, "{step}");
        }
    }

    #[test]
    fn other_bytes_are_refused() {
        for bad in ["PING\r\n", "*1\r\n:1\r\n", "*-1\r\n", &"*1".repeat(20)] {
            assert_eq!(Scanner::default().scan(&mut bad.as_bytes()), Err(NotResp), "{bad}");
        }
    }
}
