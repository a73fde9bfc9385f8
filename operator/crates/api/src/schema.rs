//! Checks a manifest against its definition's schema, where there is no API server to do it.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Map, Value, json};

use crate::{invalid::Invalid, places::S3_URL, rules::matches};

/// The manifest with its nulls dropped. CEL rules are left to `validate`.
pub fn admit(definition: &CustomResourceDefinition, manifest: &Value) -> Result<Value, Invalid> {
    let mut schema = json!(definition)["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take();
    for field in ["apiVersion", "kind", "metadata", "status"] {
        schema["properties"][field] = json!({});
    }
    check(&schema, manifest, "")
}

fn check(schema: &Value, value: &Value, path: &str) -> Result<Value, Invalid> {
    let refuse = |problem: String| Err(Invalid::new(path, problem));
    if let Some(choices) = schema["enum"].as_array().filter(|choices| !choices.contains(value)) {
        let choices: Vec<_> = choices.iter().filter_map(Value::as_str).collect();
        return refuse(format!("must be one of {}, not {value}", choices.join(", ")));
    }
    match (schema["type"].as_str(), value) {
        (None | Some("string"), Value::String(text)) => {
            check_text(schema, text).map_err(|it| Invalid::new(path, it))?
        }
        (Some("boolean"), Value::Bool(_)) => {}
        (None, _) if schema["x-kubernetes-int-or-string"] != true || value.is_i64() => {}
        (Some("integer"), Value::Number(number)) if number.is_i64() => {
            let low = schema["minimum"].as_f64();
            let high = schema["maximum"].as_f64();
            if let Some((low, high)) = low.zip(high).filter(|_| !(low..=high).contains(&number.as_f64())) {
                return refuse(format!("must be from {low} to {high}, not {number}"));
            }
        }
        (Some("array"), Value::Array(items)) => {
            let checked = (0..).zip(items).map(|(at, item)| check(&schema["items"], item, &format!("{path}[{at}]")));
            return checked.collect();
        }
        (Some("object"), Value::Object(_)) if schema["x-kubernetes-preserve-unknown-fields"] == true => {}
        (Some("object"), Value::Object(fields)) => return check_fields(schema, fields, path),
        (None | Some("string"), Value::Number(_) | Value::Bool(_)) => {
            return refuse(format!("must be a string; write \"{value}\", with the quotes"));
        }
        (kind, _) => return refuse(format!("must be of type {}, not {value}", kind.unwrap_or("string"))),
    }
    Ok(value.clone())
}

fn check_text(schema: &Value, text: &str) -> Result<(), String> {
    let length = text.chars().count() as u64;
    // An archive may be a directory here, and `validate` has better words for a field that has rules.
    let pattern = schema["pattern"].as_str().filter(|it| *it != S3_URL && schema["x-kubernetes-validations"].is_null());
    if let Some(most) = schema["maxLength"].as_u64().filter(|most| length > *most) {
        Err(format!("must have at most {most} characters"))
    } else if let Some(pattern) = pattern.filter(|pattern| !matches(pattern, text)) {
        Err(format!("must match {pattern}"))
    } else if length == 0 && schema["minLength"].as_u64() > Some(0) {
        Err("must not be empty".into())
    } else {
        Ok(())
    }
}

fn check_fields(schema: &Value, fields: &Map<String, Value>, path: &str) -> Result<Value, Invalid> {
    let inner = |name: &str| if path.is_empty() { name.into() } else { format!("{path}.{name}") };
    let mut checked = Map::new();
    for (name, value) in fields {
        let Some(schema) = schema["properties"].get(name).or(schema.get("additionalProperties")) else {
            let known: Vec<_> = schema["properties"].as_object().into_iter().flat_map(Map::keys).cloned().collect();
            return Err(Invalid::new(inner(name), format!("unknown field; the fields here are {}", known.join(", "))));
        };
        if !value.is_null() {
            checked.insert(name.clone(), check(schema, value, &inner(name))?);
        }
    }
    let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    match required.find(|name| !checked.contains_key(*name)) {
        Some(missing) => Err(Invalid::new(inner(missing), "is required")),
        None => Ok(checked.into()),
    }
}
