//! What a standby's feeder is told to do, and how far it has got. Times are in milliseconds.

use std::{fmt, str::FromStr};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StandbyOrder {
    /// Stay this far behind the present.
    Follow { delay: u64 },
    /// Apply what the archive has that is this old, and stop.
    Stop { delay: u64 },
    /// Stop with exactly the data of this time.
    Until { time: u64 },
    /// Stop once the archive shows that the source refuses writes.
    Switch,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StandbyProgress {
    /// It has every write up to this time.
    pub time: u64,
    pub state: StandbyState,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StandbyState {
    /// It has all that the archive has and that its order allows.
    Following,
    Behind,
    Stalled(String),
    /// It has carried this order out, and applies no more.
    Reached(StandbyOrder),
}

/// A node of a cluster that a feeder is to follow, and how to log in there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LiveSource {
    pub host: String,
    pub port: u16,
    /// Empty for the default user.
    pub user: String,
    /// Empty where there is no password.
    pub password_file: String,
    pub drops_module_data: bool,
    /// The files of the authority, the certificate and the key. Each may be empty.
    pub tls: Option<[String; 3]>,
}

impl LiveSource {
    pub fn words(&self) -> Vec<String> {
        let login = [self.host.clone(), self.port.to_string(), self.user.clone(), self.password_file.clone()];
        login
            .into_iter()
            .chain([self.drops_module_data.to_string()])
            .chain(self.tls.iter().flatten().cloned())
            .collect()
    }

    pub fn from_words(words: &[String]) -> Option<Self> {
        let ([host, port, user, password_file, drops_module_data], tls) = words.split_first_chunk()?;
        Some(Self {
            host: host.clone(),
            port: port.parse().ok()?,
            user: user.clone(),
            password_file: password_file.clone(),
            drops_module_data: drops_module_data.parse().ok()?,
            tls: if tls.is_empty() { None } else { Some(tls.to_vec().try_into().ok()?) },
        })
    }
}

impl fmt::Display for StandbyOrder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Follow { delay } => write!(f, "follow {delay}"),
            Self::Stop { delay } => write!(f, "stop {delay}"),
            Self::Until { time } => write!(f, "until {time}"),
            Self::Switch => f.write_str("switch"),
        }
    }
}

impl FromStr for StandbyOrder {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once(' ').map(|(name, millis)| (name, millis.parse())) {
            Some(("follow", Ok(delay))) => Ok(Self::Follow { delay }),
            Some(("stop", Ok(delay))) => Ok(Self::Stop { delay }),
            Some(("until", Ok(time))) => Ok(Self::Until { time }),
            None if text == "switch" => Ok(Self::Switch),
            _ => Err("it must be 'follow MS', 'stop MS', 'until MS' or 'switch'"),
        }
    }
}

impl fmt::Display for StandbyState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Following => f.write_str("following"),
            Self::Behind => f.write_str("behind"),
            // It stands on one line of INFO.
            Self::Stalled(cause) => write!(f, "stalled {}", cause.replace(char::is_control, " ")),
            Self::Reached(order) => write!(f, "reached {order}"),
        }
    }
}

impl StandbyState {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        match text.split_once(' ').unwrap_or((text, "")) {
            ("following", "") => Some(Self::Following),
            ("behind", "") => Some(Self::Behind),
            ("stalled", cause) => Some(Self::Stalled(cause.into())),
            ("reached", order) => order.parse().ok().map(Self::Reached),
            _ => None,
        }
    }
}

impl fmt::Display for StandbyProgress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.time, self.state)
    }
}

impl StandbyProgress {
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (time, state) = str::from_utf8(text).ok()?.split_once(' ')?;
        Some(Self { time: time.parse().ok()?, state: StandbyState::parse(state)? })
    }
}

#[cfg(test)]
mod tests {
    use super::{StandbyOrder::*, StandbyState::*, *};

    #[test]
    fn progress_reads_back_with_every_order() {
        let cases = [
            (Following, "7 following"),
            (Behind, "7 behind"),
            (Stalled("no store".into()), "7 stalled no store"),
            (Reached(Follow { delay: 5 }), "7 reached follow 5"),
            (Reached(Stop { delay: 0 }), "7 reached stop 0"),
            (Reached(Until { time: 9 }), "7 reached until 9"),
            (Reached(Switch), "7 reached switch"),
        ];
        for (state, text) in cases {
            let progress = StandbyProgress { time: 7, state };
            assert_eq!(progress.to_string(), text);
            assert_eq!(StandbyProgress::parse(text.as_bytes()), Some(progress));
        }
        assert_eq!(Stalled("a\r\nb".into()).to_string(), "stalled a  b");
        assert!(["", "follow", "until -1", "switch 1"].iter().all(|text| text.parse::<StandbyOrder>().is_err()));
    }
}
