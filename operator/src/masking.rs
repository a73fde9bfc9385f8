//! Keeps the passwords in this program's arguments out of its messages, wherever a URL was typed.

use std::{
    io::{self, Write},
    sync::LazyLock,
};

/// Each with the `:` before it and the `@` after it, so that a short one hides no other text.
static PASSWORDS: LazyLock<Vec<String>> =
    LazyLock::new(|| std::env::args_os().filter_map(|word| password_in(&word.to_string_lossy())).collect());

/// From the first colon of a login to its last `@`, whether or not the rest is a sound URL.
fn password_in(word: &str) -> Option<String> {
    let (login, _) = word.rsplit_once('@')?;
    let login = login.split_once(":/").map_or(login, |(_, rest)| rest);
    let (_, password) = login.split_once(':')?;
    let is_image_digest = word[word.rfind('@')?..].starts_with("@sha256:");
    (!password.is_empty() && !is_image_digest).then(|| format!(":{password}@"))
}

fn mask(text: &str, passwords: &[String]) -> String {
    passwords.iter().fold(text.into(), |text: String, password| text.replace(password, ":***@"))
}

pub fn masked(text: &str) -> String {
    mask(text, &PASSWORDS)
}

/// For the log, which writes each line in one piece.
pub struct MaskedStderr;

impl Write for MaskedStderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(masked(&String::from_utf8_lossy(line)).as_bytes()).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_found_in_any_url_and_in_nothing_else() {
        for word in ["redis://ann:p:w@d@host", "--to=redis://:p:w@d@host:1", "ann:p:w@d@host", "redis:/:p:w@d@host"] {
            let hidden = mask(&format!("bad '{word}'"), &Vec::from_iter(password_in(word)));
            assert!(hidden.contains(":***@host") && !hidden.contains("w@d"), "{hidden}");
        }
        for word in ["redis://ann@host:6379", "s3://bucket/a", "user:*", "russet:1@sha256:ab"] {
            assert_eq!(password_in(word), None, "{word}");
        }
    }
}
