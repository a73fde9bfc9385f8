//! Real client libraries run the patterns that applications build on Redis, from several connections at once, and
//! each pattern asserts its invariant. The servers are the `russet-server` that `cargo test` has built.

mod redis_rs;

use std::{
    net::TcpStream,
    process::{Child, Command, Stdio},
    thread::sleep,
    time::Duration,
};

use tempfile::TempDir;

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients");

struct Server {
    child: Child,
    port: u16,
    _directory: TempDir,
}

/// It does not listen: a process that another thread is starting holds the socket for a moment, and would hold the port.
fn free_port() -> u16 {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    socket.local_addr().unwrap().port()
}

impl Server {
    fn start() -> Self {
        let program = std::env::current_exe().unwrap().parent().unwrap().with_file_name("russet-server");
        let (directory, mut command) = (TempDir::new().unwrap(), Command::new(program));
        let port = free_port();
        command.args(["--bind", "127.0.0.1", "--port", &port.to_string()]).current_dir(&directory);
        let mut child = command.stdout(Stdio::null()).spawn().expect("build the server first, with `cargo build`");
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            assert_eq!(child.try_wait().unwrap(), None, "the server did not start");
            sleep(Duration::from_millis(10));
        }
        Self { child, port, _directory: directory }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// `probe` is the interpreter's arguments for showing that the library is installed. In CI it must be.
fn run(interpreter: &str, probe: [&str; 2], file: &str) {
    // Where Debian puts its Node packages.
    let modules = std::env::var("NODE_PATH").unwrap_or("/usr/share/nodejs".into());
    let launch = |arguments: &[&str]| Command::new(interpreter).env("NODE_PATH", &modules).args(arguments).output();
    if !launch(&probe).is_ok_and(|output| output.status.success()) {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "{interpreter} cannot run: {}", probe[1]);
        return eprintln!("skipped: {interpreter} cannot run: {}", probe[1]);
    }
    let servers = [(); 3].map(|()| Server::start());
    let [first, second, third] = servers.each_ref().map(|server| server.port.to_string());
    let output = launch(&[&format!("{HERE}/{file}"), &first, &second, &third]).unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

#[test]
fn redis_py_and_rq() {
    run("python3", ["-c", "import redis, rq"], "patterns.py");
}

#[test]
fn node_redis() {
    run("node", ["-e", "require('redis')"], "patterns.js");
}
