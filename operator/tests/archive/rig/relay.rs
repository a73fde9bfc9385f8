use std::{
    io::{self, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

/// Many stores refuse a request that has one of these.
const NEWER_FEATURES: [&str; 5] = ["x-amz-checksum", "aws-chunked", "transfer-encoding", "?delete", "x-id="];

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Fault {
    #[default]
    None,
    /// Connections close.
    Down,
    /// Requests wait, and are lost when the fault ends.
    Stall,
    /// Requests get this status and error code.
    Refuse(u16, &'static str),
    /// Requests with this method get `AccessDenied`.
    Deny(&'static str),
    /// Each request waits this long.
    Delay(Duration),
    /// Listings say that there is more, and give no token.
    CutListings,
    /// The first request with this text is never answered.
    HangAt(&'static str),
    /// The first connection that sends this text closes.
    CutAt(&'static str),
    /// A request with this text waits, and goes on when the fault ends.
    StallAt(&'static str),
    /// Replies get the second text, of the same length, in place of the first.
    Rewrite(&'static str, &'static str),
}

/// Stands before a store as a strict and unreliable one, or before a server. It listens on IPv6 where there is one.
pub struct Relay {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    fault: Fault,
    /// The request lines and headers so far.
    heads: String,
}

impl Relay {
    /// Each connection is dropped once it has carried `reply_limit` bytes back.
    pub fn start(port: u16, reply_limit: u64) -> Self {
        let listener = TcpListener::bind("[::1]:0").or_else(|_| TcpListener::bind("127.0.0.1:0")).unwrap();
        let relay = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = relay.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (Ok(server), state) = (TcpStream::connect(("127.0.0.1", port)), state.clone()) else { continue };
                let (mut back, replies) = (client.try_clone().unwrap(), server.try_clone().unwrap());
                [&client, &server].into_iter().for_each(|socket| _ = socket.set_nodelay(true));
                let fault = state.lock().unwrap().fault;
                thread::spawn(move || {
                    _ = match fault {
                        Fault::Rewrite(old, new) => rewrite(replies, &back, old, new),
                        _ => io::copy(&mut replies.take(reply_limit), &mut back).map(drop),
                    };
                    back.shutdown(Shutdown::Both)
                });
                thread::spawn(move || {
                    _ = forward(&client, &server, &state);
                    server.shutdown(Shutdown::Both)
                });
            }
        });
        relay
    }

    pub fn set(&self, fault: Fault) {
        self.state.lock().unwrap().fault = fault;
    }

    /// Whether no fault is set, as after one that strikes once.
    pub fn is_sound(&self) -> bool {
        self.state.lock().unwrap().fault == Fault::None
    }

    /// The request lines and headers since this was last called.
    pub fn take_requests(&self) -> String {
        std::mem::take(&mut self.state.lock().unwrap().heads)
    }

    pub fn has_carried(&self, text: &str) -> bool {
        self.state.lock().unwrap().heads.contains(text)
    }
}

fn find(bytes: &[u8], text: &str) -> Option<usize> {
    bytes.windows(text.len()).position(|window| window == text.as_bytes())
}

fn rewrite(mut server: TcpStream, mut client: &TcpStream, old: &str, new: &str) -> io::Result<()> {
    let mut piece = vec![0; 1 << 16];
    while let count @ 1.. = server.read(&mut piece)? {
        if let Some(start) = find(&piece[..count], old) {
            piece[start..][..new.len()].copy_from_slice(new.as_bytes());
        }
        client.write_all(&piece[..count])?;
    }
    Ok(())
}

fn answer(mut client: &TcpStream, status: u16, body: &str) -> io::Result<()> {
    let length = body.len();
    write!(client, "HTTP/1.1 {status} No\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}")?;
    io::copy(&mut client, &mut io::sink()).map(drop)
}

fn forward(mut client: &TcpStream, mut server: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let mut piece = vec![0; 1 << 16];
    while let count @ 1.. = client.read(&mut piece)? {
        let text = String::from_utf8_lossy(&piece[..count.min(2000)]);
        let head = text.split_once("\r\n\r\n").map(|(head, _)| head).filter(|head| head.contains(" HTTP/1.1\r\n"));
        state.lock().unwrap().heads.push_str(head.unwrap_or_default());
        let is_too_new = head.is_some_and(|head| NEWER_FEATURES.iter().any(|feature| head.contains(feature)));
        let fault = || state.lock().unwrap().fault;
        match if is_too_new { Fault::Refuse(501, "NotImplemented") } else { fault() } {
            Fault::CutListings if head.is_some_and(|head| head.contains("list-type") && head.contains("log%2F")) => {
                return answer(client, 200, "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>");
            }
            once @ (Fault::HangAt(text) | Fault::CutAt(text)) if find(&piece[..count], text).is_some() => {
                state.lock().unwrap().fault = Fault::None;
                if matches!(once, Fault::HangAt(_)) {
                    io::copy(&mut client, &mut io::sink())?;
                }
                break;
            }
            stall @ Fault::StallAt(text) if find(&piece[..count], text).is_some() => {
                while fault() == stall {
                    thread::sleep(Duration::from_millis(20));
                }
                server.write_all(&piece[..count])?;
            }
            Fault::Deny(method) if head.is_some_and(|head| head.starts_with(method)) => {
                return answer(client, 403, "<Error><Code>AccessDenied</Code></Error>");
            }
            Fault::Delay(time) if head.is_some() => {
                thread::sleep(time);
                server.write_all(&piece[..count])?;
            }
            Fault::Down => break,
            Fault::Stall => {
                while fault() == Fault::Stall {
                    thread::sleep(Duration::from_millis(20));
                }
                break;
            }
            Fault::Refuse(status, code) => {
                return answer(
                    client,
                    status,
                    &format!("<Error><Code>{code}</Code><Message>refused</Message></Error>"),
                );
            }
            _ => server.write_all(&piece[..count])?,
        }
    }
    Ok(())
}
