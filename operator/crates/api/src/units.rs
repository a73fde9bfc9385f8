//! Sizes, as Kubernetes writes them, and counts.

use std::{borrow::Cow, fmt};

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A Kubernetes quantity, such as `512Mi`, `1.5G`, `500m` or a plain number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Size(pub Quantity);

const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 8] = ["m", "", "k", "M", "G", "T", "P", "E"];

impl Size {
    pub fn new(text: impl Into<String>) -> Self {
        Self(Quantity(text.into()))
    }

    /// `None` if it is not a quantity.
    pub fn value(&self) -> Option<f64> {
        let text = self.0.0.as_str();
        let number = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
        let power = |units: &[&str]| (0..).zip(units).find(|(_, unit)| **unit == &text[number.len()..]).map(|at| at.0);
        let scale = match power(&BINARY) {
            Some(power) => 1024f64.powi(power + 1),
            None => 1000f64.powi(power(&DECIMAL)? - 1),
        };
        Some(number.parse::<f64>().ok()? * scale).filter(|value| value.is_finite() && *value >= 0.0)
    }

    /// What was meant by a size such as `1GB`, `1gi` or `512m`.
    pub fn advice(&self) -> Option<String> {
        let text = self.0.0.trim();
        let number = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
        let letter = text[number.len()..].chars().next()?.to_ascii_uppercase().to_string();
        let binary = BINARY.iter().find(|unit| unit.starts_with(&letter))?;
        let decimal = if letter == "K" { "k" } else { &letter };
        let number = number.trim();
        let is_mistyped = number.parse::<f64>().is_ok() && (self.value().is_none() || text.ends_with('m'));
        is_mistyped.then(|| format!("use {number}{binary} or {number}{decimal}"))
    }

    pub fn bytes(&self) -> Option<u64> {
        self.value().map(|value| value.round() as u64)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.0)
    }
}

impl JsonSchema for Size {
    fn schema_name() -> Cow<'static, str> {
        "Size".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true, "maxLength": 32})
    }
}

/// For people: `4Mi`, `1.5Gi`.
pub fn format_bytes(bytes: u64) -> String {
    match bytes.checked_ilog(1024).unwrap_or(0) {
        0 => bytes.to_string(),
        power => {
            let amount = format!("{:.1}", bytes as f64 / 1024f64.powi(power as i32));
            format!("{}{}", amount.trim_end_matches(".0"), BINARY[power as usize - 1])
        }
    }
}

/// For people: `1 key`, `2 keys`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_have_their_kubernetes_values() {
        let cases = [("1Gi", 1 << 30), ("1.5Ki", 1536), ("2M", 2_000_000), ("1e3", 1000), ("3000m", 3), ("7", 7)];
        for (text, bytes) in cases {
            assert_eq!(Size::new(text).bytes(), Some(bytes), "{text}");
        }
        for bad in ["1GB", "1gi", "Gi", "", "-1", "1 Gi", "inf", "1e999", "1é"] {
            assert_eq!(Size::new(bad).bytes(), None, "{bad}");
        }
    }

    #[test]
    fn sizes_are_shown_in_binary_units() {
        assert_eq!([0, 1023, 4 << 20, 3 << 29, u64::MAX].map(format_bytes), ["0", "1023", "4Mi", "1.5Gi", "16Ei"]);
    }
}
