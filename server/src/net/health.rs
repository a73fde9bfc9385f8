//! The health port. It answers from another thread, so that a slow command cannot fail a liveness probe.

use crate::{cluster::Phase, engine::Engine};
use std::{io, time::Duration};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::watch,
};

const MAX_REQUEST: u64 = 8192;
const PATIENCE: Duration = Duration::from_secs(5);

/// Why the node is not ready, if it is not.
pub type Readiness = watch::Sender<Option<&'static str>>;

impl Engine {
    pub fn unready_reason(&self) -> Option<&'static str> {
        match self.phase {
            _ if self.persistence.loading.is_some() => Some("it is loading its data"),
            Phase::Serving => None,
            phase => Some(phase.unready_reason()),
        }
    }

    pub fn start_health_port(&mut self) -> anyhow::Result<()> {
        let (readiness, reason) = watch::channel(Some("it is starting"));
        let _context = self.background.runtime.enter();
        for listener in super::bind_all(&self.settings, self.settings.health_port)? {
            let (listener, reason) = (TcpListener::from_std(listener)?, reason.clone());
            tokio::spawn(async move {
                loop {
                    match listener.accept().await {
                        Ok((stream, _)) => {
                            _ = tokio::spawn(tokio::time::timeout(PATIENCE, answer(stream, *reason.borrow())))
                        }
                        Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                    }
                }
            });
        }
        self.net.health = Some(readiness).filter(|_| self.settings.health_port != 0);
        Ok(())
    }

    #[inline]
    pub fn publish_readiness(&self) {
        if let Some(readiness) = &self.net.health
            && *readiness.borrow() != self.unready_reason()
        {
            readiness.send_replace(self.unready_reason());
        }
    }
}

async fn answer(mut stream: TcpStream, unready: Option<&'static str>) -> io::Result<()> {
    let mut lines = BufReader::new((&mut stream).take(MAX_REQUEST)).lines();
    let request = lines.next_line().await?.unwrap_or_default();
    while lines.next_line().await?.is_some_and(|header| !header.is_empty()) {}
    let (status, body) = match (request.split(' ').nth(1), unready) {
        (Some("/ready"), Some(reason)) => ("503 Service Unavailable", reason),
        (Some("/ready" | "/live"), _) => ("200 OK", "ok"),
        _ => ("404 Not Found", "try /live or /ready"),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {}\r\nConnection: close",
        body.len() + 1
    );
    stream.write_all(format!("{head}\r\n\r\n{body}\n").as_bytes()).await
}
