//! The health port. It answers from another thread, so that a slow command cannot fail a liveness probe.

use super::{info::info_text, metrics};
use crate::{base::Wake, core::Core, net::bind_all, node::Parts};
use hyper::{
    Request, Response, StatusCode,
    body::{Body, Incoming},
    header::CONTENT_TYPE,
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use std::{collections::VecDeque, time::Duration};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{mpsc, oneshot, watch},
};

const MAX_REQUEST: usize = 8192;
const MAX_CONNECTIONS: usize = 64;
const MAX_WAITING: usize = 16;
const PATIENCE: Duration = Duration::from_secs(5);
const TEXT: &str = "text/plain; charset=utf-8";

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

impl Health {
    /// `None` without a `health-port`.
    pub fn start(core: &Core) -> anyhow::Result<Option<Self>> {
        if core.settings.health_port == 0 {
            return Ok(None);
        }
        let (unready, reason) = watch::channel(Some("it is starting"));
        let (ask, questions) = mpsc::channel(MAX_WAITING);
        let port = Port { unready: reason, questions: ask, wake: core.background.waker() };
        let _context = core.background.runtime().enter();
        for listener in bind_all(&core.settings, core.settings.health_port)? {
            tokio::spawn(port.clone().serve(TcpListener::from_std(listener)?));
        }
        Ok(Some(Self { unready, questions }))
    }

    /// Tells the port whether the node is ready, and answers one request for INFO.
    pub fn publish(&mut self, cx: &Parts) {
        if *self.unready.borrow() != cx.unready_reason() {
            self.unready.send_replace(cx.unready_reason());
        }
        if let Ok(asker) = self.questions.try_recv() {
            _ = asker.send(info_text(cx, |_, _| true));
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
            if answers.len() > MAX_CONNECTIONS
                && let Some(oldest) = answers.pop_front()
            {
                oldest.abort();
            }
        }
    }

    async fn answer(self, stream: TcpStream) -> hyper::Result<()> {
        let service = service_fn(async |request| {
            let (status, kind, body) = self.respond_to(request).await;
            Response::builder().status(status).header(CONTENT_TYPE, kind).body(body)
        });
        let mut server = http1::Builder::new();
        server.keep_alive(false).half_close(true).title_case_headers(true).max_buf_size(MAX_REQUEST);
        server.serve_connection(TokioIo::new(stream), service).await
    }

    /// The status, the content type and the body.
    async fn respond_to(&self, request: Request<Incoming>) -> (StatusCode, &'static str, String) {
        if !request.body().is_end_stream() {
            return (StatusCode::PAYLOAD_TOO_LARGE, TEXT, "this port takes no body\n".into());
        }
        let unready = *self.unready.borrow();
        match (request.uri().path(), unready) {
            ("/ready", Some(reason)) => (StatusCode::SERVICE_UNAVAILABLE, TEXT, format!("{reason}\n")),
            ("/ready" | "/live", _) => (StatusCode::OK, TEXT, "ok\n".into()),
            (path @ ("/metrics" | "/info"), _) => match self.info().await {
                Some(info) if path == "/info" => (StatusCode::OK, TEXT, metrics::public_fields(&info)),
                Some(info) => match metrics::encode(&info) {
                    Ok(body) => (StatusCode::OK, metrics::CONTENT_TYPE, body),
                    Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, TEXT, format!("{error}\n")),
                },
                None => (StatusCode::SERVICE_UNAVAILABLE, TEXT, "the server is busy\n".into()),
            },
            _ => (StatusCode::NOT_FOUND, TEXT, "try /live, /ready, /metrics or /info\n".into()),
        }
    }

    async fn info(&self) -> Option<String> {
        let (asker, answer) = oneshot::channel();
        self.questions.try_send(asker).ok()?;
        self.wake.wake();
        answer.await.ok()
    }
}
