//! A pod's server, as far as the operator can tell: it is fenced until its bootstrap, and then a primary.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use russet_resp::Frame;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
};

/// `identity` is its lines of INFO that come from its pod.
pub async fn serve(listener: TcpListener, identity: watch::Receiver<String>) {
    let is_primary = Arc::new(AtomicBool::new(false));
    while let Ok((stream, _)) = listener.accept().await {
        tokio::spawn(answer(stream, identity.clone(), is_primary.clone()));
    }
}

async fn answer(
    mut stream: TcpStream,
    identity: watch::Receiver<String>,
    is_primary: Arc<AtomicBool>,
) -> anyhow::Result<()> {
    let mut input = Vec::new();
    while stream.read_buf(&mut input).await? > 0 {
        while let Some((command, length)) = Frame::parse(&input)? {
            input.drain(..length);
            let reply = match command.as_items().and_then(|words| words.first()?.as_str()) {
                Some("INFO") => {
                    let state = match is_primary.load(Ordering::Relaxed) {
                        true => "node_state:serving\r\nready:1\r\nis_primary:1\r\nshard_epoch:1",
                        false => "node_state:fenced\r\nready:0",
                    };
                    let info = format!("{}role:master\r\n{state}\r\n", *identity.borrow());
                    format!("${}\r\n{info}\r\n", info.len())
                }
                name => {
                    is_primary.fetch_or(name == Some("RUSSET"), Ordering::Relaxed);
                    "+OK\r\n".into()
                }
            };
            stream.write_all(reply.as_bytes()).await?;
        }
    }
    Ok(())
}
