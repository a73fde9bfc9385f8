use std::{
    io::{self, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

/// Passes connections on to a local port, keeps what clients send, and drops each connection once it has carried
/// `reply_limit` bytes back. It listens on IPv6 where there is one.
pub struct Relay {
    pub address: SocketAddr,
    sent: Arc<Mutex<Vec<u8>>>,
}

impl Relay {
    pub fn start(port: u16, reply_limit: u64) -> Self {
        let listener = TcpListener::bind("[::1]:0").or_else(|_| TcpListener::bind("127.0.0.1:0")).unwrap();
        let relay = Self { address: listener.local_addr().unwrap(), sent: Arc::default() };
        let sent = relay.sent.clone();
        thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let (mut server, sent) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), sent.clone());
                let (mut back, replies) = (client.try_clone().unwrap(), server.try_clone().unwrap());
                thread::spawn(move || {
                    _ = io::copy(&mut replies.take(reply_limit), &mut back);
                    back.shutdown(Shutdown::Both)
                });
                thread::spawn(move || {
                    let mut piece = vec![0; 1 << 16];
                    while let count @ 1.. = client.read(&mut piece)? {
                        sent.lock().unwrap().extend(&piece[..count]);
                        server.write_all(&piece[..count])?;
                    }
                    server.shutdown(Shutdown::Both)
                });
            }
        });
        relay
    }

    pub fn has_carried(&self, text: &str) -> bool {
        String::from_utf8_lossy(&self.sent.lock().unwrap()).contains(text)
    }
}
