//! The small HTTP server for the agent's and the operator's status and metrics.

use std::{
    error::Error,
    net::{Ipv4Addr, SocketAddr},
};

use tiny_http::{Header, Response, Server};

pub const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Answers from a thread of its own. `page` gives a URL's content type and body, or `None` for a 404.
pub fn serve(
    address: SocketAddr,
    page: impl Fn(&str) -> Option<(&'static str, String)> + Send + 'static,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    // [::] takes IPv4 too, but does not exist where the kernel has no IPv6.
    let any_ipv4 = address.ip().is_unspecified().then(|| (Ipv4Addr::UNSPECIFIED, address.port()).into());
    let server = Server::http(&[address, any_ipv4.unwrap_or(address)][..])?;
    std::thread::spawn(move || {
        for request in server.incoming_requests() {
            let response = page(request.url()).and_then(|(kind, body)| {
                Some(Response::from_data(body).with_header(Header::from_bytes("Content-Type", kind).ok()?))
            });
            _ = match response {
                Some(response) => request.respond(response),
                None => request.respond(Response::empty(404)),
            };
        }
    });
    Ok(())
}
