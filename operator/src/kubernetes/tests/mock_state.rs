//! The objects of one namespace, with the versions and preconditions that an API server gives them.

use std::collections::BTreeMap;

use hyper::StatusCode;
use k8s_openapi::{ByteString, jiff::Timestamp};
use serde_json::{Value, json};

pub const NAMESPACE: &str = "prod";
const WITHOUT_GENERATION: [&str; 4] = ["configmaps", "persistentvolumeclaims", "secrets", "services"];

pub type Reply = Result<Value, StatusCode>;

#[derive(Default)]
pub struct State {
    /// By plural and name.
    objects: BTreeMap<(String, String), Value>,
    /// A change's resourceVersion is its place here, counted from 1.
    history: Vec<Change>,
}

pub struct Change {
    pub plural: String,
    pub is_deletion: bool,
    pub object: Value,
}

impl State {
    pub fn history(&self) -> &[Change] {
        &self.history
    }

    pub fn get(&self, plural: &str, name: &str) -> Reply {
        self.objects.get(&(plural.into(), name.into())).cloned().ok_or(StatusCode::NOT_FOUND)
    }

    pub fn list(&self, plural: &str, selector: &str) -> Vec<Value> {
        let of_kind = self.objects.iter().filter(|((own, _), _)| own == plural).map(|(_, object)| object);
        of_kind.filter(|object| is_selected(object, selector)).cloned().collect()
    }

    pub fn create(&mut self, plural: &str, mut object: Value) -> Reply {
        if self.get(plural, name_of(&object)).is_ok() || object["metadata"]["uid"].is_string() {
            return Err(StatusCode::CONFLICT);
        }
        let metadata = &mut object["metadata"];
        metadata["namespace"] = NAMESPACE.into();
        metadata["uid"] = format!("uid-{}", self.history.len()).into();
        if metadata["creationTimestamp"].is_null() {
            metadata["creationTimestamp"] = json!(Timestamp::from_second(Timestamp::now().as_second()).unwrap());
        }
        if !WITHOUT_GENERATION.contains(&plural) {
            metadata["generation"] = 1.into();
        }
        if let Some(Value::Object(texts)) = object.as_object_mut().unwrap().remove("stringData") {
            for (key, text) in texts {
                object["data"][key] = json!(ByteString(text.as_str().unwrap().into()));
            }
        }
        Ok(self.record(plural, object, false))
    }

    /// A server-side apply counts as a merge too, so it never removes a field.
    pub fn merge(&mut self, plural: &str, name: &str, patch: &Value) -> Reply {
        self.update(plural, name, &patch["metadata"], |object| merge(object, patch))
    }

    pub fn set_status(&mut self, plural: &str, name: &str, patch: &Value) -> Reply {
        self.update(plural, name, &patch["metadata"], |object| object["status"] = patch["status"].clone())
    }

    pub fn delete(&mut self, plural: &str, name: &str, preconditions: &Value) -> Reply {
        let object = self.get(plural, name)?;
        check(&object, preconditions)?;
        Ok(self.record(plural, object, true))
    }

    fn update(&mut self, plural: &str, name: &str, preconditions: &Value, change: impl FnOnce(&mut Value)) -> Reply {
        let before = self.get(plural, name)?;
        check(&before, preconditions)?;
        let mut object = before.clone();
        change(&mut object);
        if object == before {
            return Ok(object);
        }
        if object["spec"] != before["spec"]
            && let Some(generation) = before["metadata"]["generation"].as_i64()
        {
            object["metadata"]["generation"] = (generation + 1).into();
        }
        Ok(self.record(plural, object, false))
    }

    fn record(&mut self, plural: &str, mut object: Value, is_deletion: bool) -> Value {
        object["metadata"]["resourceVersion"] = (self.history.len() + 1).to_string().into();
        let key = (plural.into(), name_of(&object).into());
        if is_deletion {
            self.objects.remove(&key);
        } else {
            self.objects.insert(key, object.clone());
        }
        self.history.push(Change { plural: plural.into(), is_deletion, object: object.clone() });
        object
    }
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// Each term is `NAME` or `NAME=VALUE`.
pub fn is_selected(object: &Value, selector: &str) -> bool {
    let labels = &object["metadata"]["labels"];
    selector.split_terminator(',').all(|term| match term.split_once('=') {
        Some((name, value)) => labels[name] == value,
        None => labels[term].is_string(),
    })
}

fn check(object: &Value, preconditions: &Value) -> Result<(), StatusCode> {
    let holds = |field| preconditions[field].is_null() || preconditions[field] == object["metadata"][field];
    if holds("uid") && holds("resourceVersion") { Ok(()) } else { Err(StatusCode::CONFLICT) }
}

fn merge(object: &mut Value, patch: &Value) {
    let Value::Object(fields) = patch else { return *object = patch.clone() };
    if !object.is_object() {
        *object = json!({});
    }
    for (name, value) in fields {
        match value {
            Value::Null => drop(object.as_object_mut().unwrap().remove(name)),
            value => merge(&mut object[name], value),
        }
    }
}
