//! Requests and replies on the wire.

use russet_resp::{Frame, Limits, ProtocolError, RequestParser, encode_command, quote, skim_request, split_words};

type Requests = (Vec<Vec<Vec<u8>>>, Option<ProtocolError>);

const LIMITS: Limits = Limits { allow_inline: true, ..Limits::LOG };

/// What is read when the bytes arrive `step` at a time.
fn requests(input: &[u8], limits: &Limits, step: usize) -> Requests {
    let mut parser = RequestParser::default();
    let mut found = Vec::new();
    let mut start = 0;
    for end in (step..input.len()).step_by(step).chain([input.len()]) {
        loop {
            let rest = &input[start..end];
            match parser.parse(rest, limits) {
                Ok(Some(length)) => start += length,
                Ok(None) => break,
                Err(fault) => return (found, Some(fault)),
            }
            found.push(parser.arguments(rest).map(Vec::from).collect());
        }
    }
    (found, None)
}

pub fn run(input: &[u8]) -> bool {
    let whole = requests(input, &LIMITS, input.len() + 1);
    assert_eq!(whole.0, requests(input, &LIMITS, 1 + input.len() % 7).0);
    requests(input, &Limits { authenticated: false, max_bulk_length: 100, ..LIMITS }, 5);
    for words in whole.0.iter().filter(|words| !words.is_empty()) {
        let mut encoded = Vec::new();
        encode_command(&mut encoded, words);
        assert_eq!(requests(&encoded, &Limits::LOG, 3), (vec![words.clone()], None));
    }
    skim_request(input);
    assert_eq!(split_words(quote(input).as_bytes()), Ok(vec![input.to_vec()]));

    let frame = Frame::parse(input);
    if let Ok(Some((_, length))) = &frame {
        assert!(matches!(Frame::parse(&input[..length - 1]), Ok(None)), "a frame is whole before its end");
    }
    matches!(frame, Ok(Some(_))) || (!whole.0.is_empty() && whole.1.is_none())
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seeds = [
        "*3\r\n$3\r\nSET\r\n$1\r\na\r\n$0\r\n\r\n*1\r\n$4\r\nPING\r\n",
        "SET \"a\\x41\\n\" 'it\\'s'\r\n\nGET a\n",
        "*5\r\n+OK\r\n-ERR no\r\n:-7\r\n$-1\r\n*-1\r\n",
        "%2\r\n+a\r\n~2\r\n,1.5\r\n#t\r\n=7\r\ntxt:abc\r\n>2\r\n_\r\n(123456789012345678901\r\n",
    ];
    seeds.map(Vec::from).into()
}
