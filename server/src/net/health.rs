//! The health port. It answers from another thread, so that a slow command cannot fail a liveness probe.

use crate::{
    cluster::Phase,
    engine::{Engine, Wake},
    observe::metrics,
};
use std::{collections::VecDeque, io, time::Duration};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::{mpsc, oneshot, watch},
};

const MAX_REQUEST: usize = 8192;
const MAX_HEADERS: usize = 64;
const MAX_CONNECTIONS: usize = 64;
const MAX_WAITING: usize = 16;
const PATIENCE: Duration = Duration::from_secs(5);
const TEXT: &str = "text/plain; charset=utf-8";
const UNAVAILABLE: &str = "503 Service Unavailable";

/// The engine's end of the port.
pub struct Health {
    /// Why the node is not ready, if it is not.
    unready: watch::Sender<Option<&'static str>>,
    /// Requests for the text of INFO.
    questions: mpsc::Receiver<oneshot::Sender<String>>,
}

#[derive(Clone)]
struct Port {
    unready: watch::Receiver<Option<&'static str>>,
    questions: mpsc::Sender<oneshot::Sender<String>>,
    wake: Wake,
}

impl Engine {
    pub fn unready_reason(&self) -> Option<&'static str> {
        match self.lifecycle.phase() {
            _ if self.persistence.loading.is_some() => Some("it is loading its data"),
            Phase::Serving => None,
            phase => Some(phase.unready_reason()),
        }
    }

    pub fn start_health_port(&mut self) -> anyhow::Result<()> {
        let ((unready, reason), (ask, questions)) =
            (watch::channel(Some("it is starting")), mpsc::channel(MAX_WAITING));
        let port = Port { unready: reason, questions: ask, wake: self.background.wake.clone() };
        let _context = self.background.runtime.enter();
        for listener in super::bind_all(&self.settings, self.settings.health_port)? {
            tokio::spawn(port.clone().serve(TcpListener::from_std(listener)?));
        }
        self.net.health = Some(Health { unready, questions }).filter(|_| self.settings.health_port != 0);
        Ok(())
    }

    #[inline]
    pub fn publish_readiness(&mut self) {
        let Some(health) = &self.net.health else { return };
        if *health.unready.borrow() != self.unready_reason() {
            health.unready.send_replace(self.unready_reason());
        }
        if let Some(asker) = self.net.health.as_mut().and_then(|health| health.questions.try_recv().ok()) {
            _ = asker.send(self.info_text(|_, _| true));
        }
    }
}

impl Port {
    async fn serve(self, listener: TcpListener) {
        let mut answers = VecDeque::new();
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    answers.push_back(tokio::spawn(tokio::time::timeout(PATIENCE, self.clone().answer(stream))))
                }
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
            // The oldest gives way, so that idle connections cannot keep a probe out.
            if answers.len() > MAX_CONNECTIONS {
                answers.pop_front().into_iter().for_each(|oldest| oldest.abort());
            }
        }
    }

    async fn answer(self, mut stream: TcpStream) -> io::Result<()> {
        let (status, kind, body) = match read_target(&mut stream).await? {
            Ok(target) => self.respond_to(&target).await?,
            Err(status) => (status, TEXT, "this port takes no body\n".into()),
        };
        let headers = format!("Content-Type: {kind}\r\nContent-Length: {}\r\nConnection: close", body.len());
        stream.write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}").as_bytes()).await
    }

    /// The status, the content type and the body.
    async fn respond_to(&self, target: &str) -> io::Result<(&'static str, &'static str, String)> {
        let unready = *self.unready.borrow();
        Ok(match (target.split('?').next().unwrap_or_default(), unready) {
            ("/ready", Some(reason)) => (UNAVAILABLE, TEXT, format!("{reason}\n")),
            ("/ready" | "/live", _) => ("200 OK", TEXT, "ok\n".into()),
            (path @ ("/metrics" | "/info"), _) => match self.info().await {
                Some(info) if path == "/info" => ("200 OK", TEXT, metrics::public_fields(&info)),
                Some(info) => ("200 OK", metrics::CONTENT_TYPE, metrics::encode(&info).map_err(io::Error::other)?),
                None => (UNAVAILABLE, TEXT, "the server is busy\n".into()),
            },
            _ => ("404 Not Found", TEXT, "try /live, /ready, /metrics or /info\n".into()),
        })
    }

    async fn info(&self) -> Option<String> {
        let (asker, answer) = oneshot::channel();
        self.questions.try_send(asker).ok()?;
        self.wake.wake();
        answer.await.ok()
    }
}

/// What a request asks for, or the status with which it is refused.
async fn read_target(stream: &mut TcpStream) -> io::Result<Result<String, &'static str>> {
    let (mut head, mut limited) = (Vec::with_capacity(MAX_REQUEST), stream.take(MAX_REQUEST as u64));
    while limited.read_buf(&mut head).await? > 0 {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        if request.parse(&head).map_err(io::Error::other)?.is_complete() {
            let declares_body =
                |it: &httparse::Header| it.name.eq_ignore_ascii_case("content-length") && it.value != b"0";
            if request.headers.iter().any(declares_body) {
                return Ok(Err("413 Content Too Large"));
            }
            return Ok(Ok(request.path.unwrap_or_default().into()));
        }
    }
    Err(io::ErrorKind::UnexpectedEof.into())
}
