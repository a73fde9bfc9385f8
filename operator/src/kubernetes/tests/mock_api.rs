//! An API server behind a `kube::Client`. It allows what the shipped ClusterRole allows, and its watches can lag.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::{Arc, LazyLock, Mutex},
    time::Duration,
};

use futures::{StreamExt, stream, stream::BoxStream};
use http_body_util::{BodyExt, StreamBody};
use hyper::{
    Method, Request, Response, StatusCode,
    body::{Bytes, Frame},
    header::CONTENT_TYPE,
};
use kube::{Client, client::Body};
use serde_json::{Value, json};

use super::mock_state::{NAMESPACE, Reply, State, is_selected};

const POLL: Duration = Duration::from_millis(2);

static RULES: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let objects = russet_api::yaml::documents(include_bytes!("../../../../deploy/operator.yaml")).unwrap();
    let role = objects.iter().find(|object| object["kind"] == "ClusterRole").unwrap();
    role["rules"].as_array().unwrap().clone()
});

type Chunks = BoxStream<'static, String>;

#[derive(Clone, Default)]
pub struct MockApi(Arc<Mutex<Inner>>);

#[derive(Default)]
struct Inner {
    state: State,
    /// Such as `patch services/shop` and `list pods`.
    requests: Vec<String>,
    /// The plurals whose watches tell nothing for now.
    held: Vec<String>,
    /// The plurals whose watches fail.
    broken: Vec<String>,
    /// The plurals that the role is taken to lack.
    forbidden: Vec<String>,
    pod_log: String,
}

struct Call {
    verb: &'static str,
    plural: String,
    name: String,
    subresource: String,
    query: BTreeMap<String, String>,
    is_apply: bool,
    body: Value,
}

impl MockApi {
    pub fn client(&self) -> Client {
        let api = self.clone();
        let service = tower::service_fn(move |request| {
            let api = api.clone();
            async move {
                let (status, chunks) = api.answer(Call::read(request).await);
                let body = StreamBody::new(chunks.map(|chunk| Ok::<_, Infallible>(Frame::data(Bytes::from(chunk)))));
                Response::builder().status(status).body(body)
            }
        });
        Client::new(service, "russet-system")
    }

    /// For what users and Kubernetes's own controllers do.
    pub fn with<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        work(&mut self.0.lock().unwrap().state)
    }

    /// Those since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap().requests)
    }

    /// From now on, the watches of just these tell nothing.
    pub fn hold_watches(&self, plurals: &[&str]) {
        self.0.lock().unwrap().held = plurals.iter().map(ToString::to_string).collect();
    }

    pub fn is_held(&self, plural: &str) -> bool {
        self.0.lock().unwrap().held.iter().any(|held| held == plural)
    }

    /// From now on, the watches of just these fail.
    pub fn break_watches(&self, plurals: &[&str]) {
        self.0.lock().unwrap().broken = plurals.iter().map(ToString::to_string).collect();
    }

    /// From now on, every request for just these is refused.
    pub fn forbid(&self, plurals: &[&str]) {
        self.0.lock().unwrap().forbidden = plurals.iter().map(ToString::to_string).collect();
    }

    pub fn set_pod_log(&self, log: String) {
        self.0.lock().unwrap().pod_log = log;
    }

    fn answer(&self, call: Call) -> (StatusCode, Chunks) {
        let whole = |text: String| stream::iter([text]).boxed();
        let mut inner = self.0.lock().unwrap();
        let target = [&call.plural, &call.name, &call.subresource].map(String::as_str).join("/");
        inner.requests.push(format!("{} {}", call.verb, target.trim_end_matches('/')));
        let reply = match call.verb {
            _ if !call.is_allowed() || inner.forbidden.contains(&call.plural) => Err(StatusCode::FORBIDDEN),
            "watch" => return (StatusCode::OK, self.watch(call)),
            "get" if call.subresource == "log" => return (StatusCode::OK, whole(inner.pod_log.clone())),
            _ => call.run(&mut inner.state),
        };
        match reply {
            Ok(object) => (StatusCode::OK, whole(object.to_string())),
            Err(status) => (status, whole(failure(status).to_string())),
        }
    }

    fn watch(&self, call: Call) -> Chunks {
        let seen: usize = call.query["resourceVersion"].parse().unwrap();
        let events = stream::unfold((self.clone(), call, seen), async |(api, call, mut seen)| {
            loop {
                match api.next_event(&call, &mut seen) {
                    Some(event) => return Some((format!("{event}\n"), (api, call, seen))),
                    None => tokio::time::sleep(POLL).await,
                }
            }
        });
        events.boxed()
    }

    fn next_event(&self, call: &Call, seen: &mut usize) -> Option<Value> {
        let inner = self.0.lock().unwrap();
        if inner.broken.contains(&call.plural) {
            return Some(json!({"type": "ERROR", "object": failure(StatusCode::GONE)}));
        }
        if inner.held.contains(&call.plural) {
            return None;
        }
        while let Some(change) = inner.state.history().get(*seen) {
            *seen += 1;
            if change.plural == call.plural && is_selected(&change.object, call.selector()) {
                return Some(
                    json!({"type": if change.is_deletion { "DELETED" } else { "MODIFIED" }, "object": change.object}),
                );
            }
        }
        None
    }
}

impl Call {
    async fn read(request: Request<Body>) -> Self {
        let (head, body) = request.into_parts();
        let namespaced = head.uri.path().split_once(&format!("/namespaces/{NAMESPACE}/"));
        let (_, path) = namespaced.or_else(|| head.uri.path().split_once("/api/v1/")).unwrap();
        let part = |at| path.split('/').nth(at).unwrap_or_default().to_string();
        let query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let query: BTreeMap<_, _> = query.into_owned().collect();
        let verb = match head.method {
            Method::POST => "create",
            Method::PATCH => "patch",
            Method::DELETE => "delete",
            _ if query.contains_key("watch") => "watch",
            _ if part(1).is_empty() => "list",
            _ => "get",
        };
        let is_apply = head.headers.get(CONTENT_TYPE).is_some_and(|kind| kind == "application/apply-patch+yaml");
        let body = serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap_or_default();
        Self { verb, plural: part(0), name: part(1), subresource: part(2), query, is_apply, body }
    }

    fn selector(&self) -> &str {
        self.query.get("labelSelector").map_or("", String::as_str)
    }

    fn is_allowed(&self) -> bool {
        let resource = format!("{}/{}", self.plural, self.subresource);
        let has = |list: &Value, word: &str| list.as_array().unwrap().iter().any(|item| item == word);
        RULES
            .iter()
            .any(|rule| has(&rule["resources"], resource.trim_end_matches('/')) && has(&rule["verbs"], self.verb))
    }

    fn run(&self, state: &mut State) -> Reply {
        let Self { plural, name, body, .. } = self;
        match self.verb {
            "get" => state.get(plural, name),
            "list" => {
                let metadata = json!({"resourceVersion": state.history().len().to_string()});
                Ok(json!({"metadata": metadata, "items": state.list(plural, self.selector())}))
            }
            "create" => state.create(plural, body.clone()),
            "delete" => state.delete(plural, name, &body["preconditions"]),
            _ if self.subresource == "status" => state.set_status(plural, name, body),
            _ if self.is_apply && state.get(plural, name).is_err() => state.create(plural, body.clone()),
            _ => state.merge(plural, name, body),
        }
    }
}

fn failure(status: StatusCode) -> Value {
    let reason = status.canonical_reason().unwrap().replace(' ', "");
    json!({"kind": "Status", "status": "Failure", "code": status.as_u16(), "reason": reason, "message": reason})
}
