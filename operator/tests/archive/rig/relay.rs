use std::{
    io::{self, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

/// Many stores refuse a request that has one of these.
const NEWER_FEATURES: [&str; 4] = ["x-amz-checksum", "aws-chunked", "transfer-encoding", "?delete"];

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
}

/// Stands before a store as a strict and unreliable one. It listens on IPv6 where there is one.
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
                thread::spawn(move || {
                    _ = io::copy(&mut replies.take(reply_limit), &mut back);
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

    pub fn has_carried(&self, text: &str) -> bool {
        self.state.lock().unwrap().heads.contains(text)
    }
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
            Fault::None => server.write_all(&piece[..count])?,
            Fault::Down => break,
            Fault::Stall => {
                while fault() == Fault::Stall {
                    thread::sleep(Duration::from_millis(20));
                }
                break;
            }
            Fault::Refuse(status, code) => {
                let body = format!("<Error><Code>{code}</Code><Message>refused</Message></Error>");
                let length = body.len();
                write!(client, "HTTP/1.1 {status} No\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}")?;
                return io::copy(&mut client, &mut io::sink()).map(drop);
            }
        }
    }
    Ok(())
}
