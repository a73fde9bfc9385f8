//! The errors with which a server says that it has not run a request, and that another try may work.

use russet_client::Address;

/// A replica closes the connection after this, and has run nothing that followed.
pub const READ_ONLY: &[u8] = b"-READONLY You can't write against a read only replica";

/// Their whole beginnings, as a script may return an error of its own after it has written.
const PASSING: [&[u8]; 10] = [
    READ_ONLY,
    b"-CLUSTERDOWN The cluster is down",
    b"-CLUSTERDOWN Hash slot not served",
    b"-LOADING Redis is loading",
    b"-LOADING This node has no data",
    b"-MASTERDOWN ",
    b"-NOREPLICAS This primary is cut off",
    b"-TRYAGAIN Multiple keys",
    b"-TRYAGAIN Slot ",
    b"-UNBLOCKED force unblock",
];
const ABORTED: &[u8] = b"-EXECABORT Transaction discarded because of: ";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    Moved(Address),
    Ask(Address),
    /// The routes may be out of date, or the shard may lack a primary for now.
    NotNow,
}

#[cold]
pub fn refusal(reply: &[u8]) -> Option<Refusal> {
    if let Some(cause) = reply.strip_prefix(ABORTED) {
        return refusal(&[b"-", cause].concat());
    }
    let text = str::from_utf8(reply).ok().filter(|text| !text.contains(" script: "))?;
    let address = |text: &str| {
        let (host, port) = text.rsplit_once(':')?;
        Some(Address::new(host, port.parse().ok()?)).filter(|_| !host.is_empty())
    };
    match text.split_ascii_whitespace().collect::<Vec<_>>()[..] {
        ["-MOVED", _, to] => Some(address(to).map_or(Refusal::NotNow, Refusal::Moved)),
        ["-ASK", _, to] => Some(address(to).map_or(Refusal::NotNow, Refusal::Ask)),
        ["-REDIRECT", _] => Some(Refusal::NotNow),
        _ => PASSING.iter().any(|start| reply.starts_with(start)).then_some(Refusal::NotNow),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_proves_that_nothing_ran_is_a_refusal() {
        assert_eq!(refusal(b"-MOVED 7 ::1:6379\r\n"), Some(Refusal::Moved(Address::new("::1", 6379))));
        assert_eq!(refusal(&[ABORTED, b"REDIRECT a:1\r\n"].concat()), Some(Refusal::NotNow));
        let from_a_script = [READ_ONLY, b". script: 0f3a, on @user_script:1.\r\n"].concat();
        for reply in [&from_a_script[..], b"-TRYAGAIN later\r\n", b"-READONLY This server is set to refuse writes.\r\n"]
        {
            assert_eq!(refusal(reply), None);
        }
    }
}
