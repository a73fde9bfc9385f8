//! Nodes that reach each other through relays, so that a test can cut one off. Clients connect directly.

use crate::deployment::unstarted;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use sha2::{Digest, Sha256};
use std::{
    collections::BTreeSet,
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, Mutex, OnceLock},
    thread,
    time::Duration,
};
use testkit::Server;

const HOST: &str = "127.0.13.1";

/// The nodes that are cut off from all others.
#[derive(Clone, Default)]
pub struct Wires(Arc<Mutex<BTreeSet<usize>>>);

/// One connection. Each of Russet's protocols names the node that dialled among its first bytes.
struct Wire {
    wires: Wires,
    ids: Vec<String>,
    listener: usize,
    dialler: OnceLock<usize>,
}

impl Wires {
    /// As [`unstarted`].
    pub fn with_nodes(count: usize, role: impl Fn(usize) -> String) -> (Self, Vec<Server>) {
        let wires = Self::default();
        let mut nodes = unstarted(count, role);
        let ids: Vec<_> =
            (0..count).map(|number| hex::encode(&Sha256::digest(format!("test/n{number}"))[..20])).collect();
        for (number, node) in nodes.iter_mut().enumerate() {
            node.options = node.options.replace("127.0.0.1", HOST);
            for port in [node.port, node.port + 10_000] {
                wires.relay(number, port, ids.clone());
            }
        }
        (wires, nodes)
    }

    /// Bytes wait, as TCP's do in a partition.
    pub fn cut(&self, node: usize) {
        self.0.lock().unwrap().insert(node);
    }

    pub fn mend(&self) {
        self.0.lock().unwrap().clear();
    }

    fn relay(&self, listener: usize, port: u16, ids: Vec<String>) {
        let socket = TcpListener::bind((HOST, port)).unwrap();
        let wires = Arc::downgrade(&self.0);
        socket.set_nonblocking(true).unwrap();
        // It ends with the test, whose ports another may get.
        thread::spawn(move || {
            while let Some(wires) = wires.upgrade().map(Wires) {
                let Ok((near, _)) = socket.accept() else {
                    thread::sleep(Duration::from_millis(5));
                    continue;
                };
                let Ok(far) = TcpStream::connect(("127.0.0.1", port)) else { continue };
                let wire = Arc::new(Wire { wires, ids: ids.clone(), listener, dialler: OnceLock::new() });
                for (ends, is_from_dialler) in [([&near, &far], true), ([&far, &near], false)] {
                    let [from, to] = ends.map(|end| end.try_clone().unwrap());
                    let wire = wire.clone();
                    thread::spawn(move || wire.carry(from, to, is_from_dialler));
                }
            }
        });
    }
}

impl Wire {
    fn is_cut(&self) -> bool {
        let cut = self.wires.0.lock().unwrap();
        cut.contains(&self.listener) || self.dialler.get().is_some_and(|dialler| cut.contains(dialler))
    }

    fn carry(&self, mut from: TcpStream, mut to: TcpStream, is_from_dialler: bool) {
        let mut buffer = vec![0; 1 << 16];
        _ = to.set_nodelay(true);
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            if is_from_dialler && self.dialler.get().is_none() {
                let text = String::from_utf8_lossy(&buffer[..count]);
                let mut others = (0..self.ids.len()).filter(|node| *node != self.listener);
                if let Some(dialler) = others.find(|node| text.contains(&self.ids[*node])) {
                    _ = self.dialler.set(dialler);
                }
            }
            let was_cut = self.is_cut();
            while self.is_cut() {
                thread::sleep(Duration::from_millis(5));
            }
            // What a node that has died had sent into a partition never arrives.
            if (was_cut && has_closed(&from)) || to.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        _ = to.shutdown(Shutdown::Both);
    }
}

fn has_closed(stream: &TcpStream) -> bool {
    let mut watched = [PollFd::new(stream, PollFlags::RDHUP)];
    poll(&mut watched, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
}
