//! The small HTTP server for the agent's and the operator's status and metrics.

use std::{
    collections::VecDeque,
    convert::Infallible,
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use hyper::{
    Method, Request, Response, StatusCode,
    body::{Body, Incoming},
    header::{CONTENT_TYPE, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinHandle,
};

pub const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

const MAX_CONNECTIONS: usize = 64;
const MAX_HEADER_BYTES: usize = 16 << 10;
/// For a whole request and its reply.
const PATIENCE: Duration = Duration::from_secs(10);
const AFTER_ERROR: Duration = Duration::from_millis(100);

type Pages = dyn Fn(&str) -> Option<(&'static str, String)> + Send + Sync;

/// Answers from a task of its own. `page` gives a path's content type and body, or `None` for a 404.
pub fn serve(
    address: SocketAddr,
    page: impl Fn(&str) -> Option<(&'static str, String)> + Send + Sync + 'static,
) -> io::Result<()> {
    // [::] takes IPv4 too, but does not exist where the kernel has no IPv6.
    let any_ipv4 = address.ip().is_unspecified().then(|| (Ipv4Addr::UNSPECIFIED, address.port()).into());
    let listener = std::net::TcpListener::bind(&[address, any_ipv4.unwrap_or(address)][..])?;
    listener.set_nonblocking(true)?;
    tokio::spawn(accept(TcpListener::from_std(listener)?, Arc::new(page)));
    Ok(())
}

/// The oldest connection makes room for a new one, so that idle clients cannot shut the others out.
async fn accept(listener: TcpListener, pages: Arc<Pages>) {
    let mut open = VecDeque::<JoinHandle<()>>::new();
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(AFTER_ERROR).await;
            continue;
        };
        open.retain(|connection| !connection.is_finished());
        if open.len() >= MAX_CONNECTIONS {
            open.pop_front().inspect(|oldest| oldest.abort());
        }
        open.push_back(tokio::spawn(converse(socket, pages.clone())));
    }
}

async fn converse(socket: TcpStream, pages: Arc<Pages>) {
    let service = service_fn(|request| std::future::ready(Ok::<_, Infallible>(answer(&request, &*pages))));
    let mut http = http1::Builder::new();
    http.keep_alive(false).half_close(true).max_buf_size(MAX_HEADER_BYTES);
    // A connection that fails or stalls is its client's affair.
    _ = tokio::time::timeout(PATIENCE, http.serve_connection(TokioIo::new(socket), service)).await;
}

fn answer(request: &Request<Incoming>, pages: &Pages) -> Response<String> {
    let mut response = Response::default();
    if !request.body().is_end_stream() {
        *response.status_mut() = StatusCode::PAYLOAD_TOO_LARGE;
    } else if ![Method::GET, Method::HEAD].contains(request.method()) {
        *response.status_mut() = StatusCode::METHOD_NOT_ALLOWED;
    } else if let Some((kind, body)) = pages(request.uri().path()) {
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
        *response.body_mut() = body;
    } else {
        *response.status_mut() = StatusCode::NOT_FOUND;
    }
    response
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    async fn start() -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(accept(listener, Arc::new(|path| (path == "/status").then(|| ("text/plain", "fine".into())))));
        address
    }

    async fn status_of(address: SocketAddr, request: &str) -> String {
        let mut socket = TcpStream::connect(address).await.unwrap();
        let mut start = [0; 12];
        socket.write_all(request.as_bytes()).await.unwrap();
        tokio::time::timeout(PATIENCE / 2, socket.read_exact(&mut start)).await.unwrap().unwrap();
        String::from_utf8_lossy(&start[9..]).into()
    }

    #[tokio::test]
    async fn a_bad_request_gets_a_quick_4xx_and_the_next_is_served() {
        let address = start().await;
        let cases = [
            ("GET /status HTTP/1.1\r\nContent-Length: 100000000000000\r\n\r\n".into(), "413"),
            ("GET /status HTTP/1.1\r\nContent-Length: 99999999999999999999999\r\n\r\n".into(), "400"),
            ("POST /status HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nffffffffffff\r\n".into(), "413"),
            (format!("GET /status HTTP/1.1\r\nCookie: {}", "x".repeat(MAX_HEADER_BYTES)), "431"),
            ("\0\u{ff}\r\n\r\n".into(), "400"),
            ("DELETE /status HTTP/1.1\r\n\r\n".into(), "405"),
            ("GET /other HTTP/1.1\r\n\r\n".into(), "404"),
            ("GET /status?x=1 HTTP/1.0\r\n\r\n".into(), "200"),
        ];
        for (request, status) in cases {
            assert_eq!(status_of(address, &request).await, status, "{request:.60}");
        }
    }

    #[tokio::test]
    async fn idle_connections_are_bounded_and_shut_no_one_out() {
        let address = start().await;
        let mut idle = Vec::new();
        for _ in 0..2 * MAX_CONNECTIONS {
            idle.push(TcpStream::connect(address).await.unwrap());
        }
        assert_eq!(status_of(address, "GET /status HTTP/1.1\r\n\r\n").await, "200");
        for oldest in &mut idle[..MAX_CONNECTIONS] {
            assert_eq!(tokio::time::timeout(PATIENCE / 2, oldest.read(&mut [0])).await.unwrap().unwrap(), 0);
        }
    }
}
