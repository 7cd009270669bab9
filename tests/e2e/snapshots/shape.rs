//! Describes JSON values by their keys and types, leaving out everything that varies between runs.

use serde_json::Value;
use std::collections::BTreeSet;

/// The keys whose values come from a fixed set of words. A shape lists the words that occur.
const ENUMERATED_KEYS: &str = "action basis constraint credit event gpu_type handler holder_kind kind limit \
    only operation outcome owner_kind passing policy resource severity state status step symptom target through \
    validator verdict worker wrapper_kind";

/// What a group of JSON values have in common.
#[derive(Default)]
struct Shape {
    values: usize,
    objects: usize,
    types: BTreeSet<String>,
    /// The keys of the objects, in their order. The items of arrays are under `[]`.
    children: Vec<(String, Shape)>,
}

/// Describes the values together, with one line for each key. `?` marks a key that some of the objects lack.
pub fn describe(name: &str, values: &[Value]) -> String {
    let mut shape = Shape::default();
    for value in values {
        shape.add(name, value);
    }
    shape.render(name, 0)
}

pub fn is_enumerated(key: &str) -> bool {
    ENUMERATED_KEYS.split_whitespace().any(|enumerated| enumerated == key)
}

impl Shape {
    fn add(&mut self, key: &str, value: &Value) {
        self.values += 1;
        self.types.insert(type_name(key, value));
        let children: Vec<_> = match value {
            Value::Array(items) => items.iter().map(|item| ("[]", item)).collect(),
            Value::Object(fields) => fields.iter().map(|(key, field)| (stable_key(key), field)).collect(),
            _ => Vec::new(),
        };
        self.objects += usize::from(value.is_object());
        // A key that is new goes directly after the key that precedes it in this object.
        let mut next = 0;
        for (key, child) in children {
            let position = self.children.iter().position(|(known, _)| known == key).unwrap_or_else(|| {
                self.children.insert(next, (key.into(), Shape::default()));
                next
            });
            self.children[position].1.add(key, child);
            next = position + 1;
        }
    }

    fn render(&self, label: &str, depth: usize) -> String {
        let types = Vec::from_iter(self.types.iter().map(String::as_str)).join(" | ");
        let mut text = format!("{}{label}: {types}\n", "  ".repeat(depth));
        for (key, child) in &self.children {
            let is_optional = child.values < self.objects && !key.starts_with(['[', '<']);
            text += &child.render(&format!("{key}{}", if is_optional { "?" } else { "" }), depth + 1);
        }
        text
    }
}

fn type_name(key: &str, value: &Value) -> String {
    match value {
        Value::Null => "null".into(),
        Value::Bool(_) => "boolean".into(),
        Value::Number(number) if number.is_f64() => "float".into(),
        Value::Number(_) => "integer".into(),
        Value::String(word) if is_enumerated(key) && !word.contains(' ') => value.to_string(),
        Value::String(_) => "string".into(),
        Value::Array(_) => "array".into(),
        Value::Object(_) => "object".into(),
    }
}

/// Replaces the keys of maps that are indexed by an id or by a sentence.
fn stable_key(key: &str) -> &str {
    if key.parse::<i64>().is_ok() {
        "<id>"
    } else if key.contains(' ') {
        "<sentence>"
    } else {
        key
    }
}

#[test]
fn a_shape_has_the_order_types_and_words_of_all_its_values() {
    let first = serde_json::json!({"state": "valid", "name": "a", "hosts": {"7": [1.0]}});
    let second = serde_json::json!({"state": "error", "code": 1, "name": null, "hosts": {}});
    insta::assert_snapshot!(describe("row", &[first, second]), @r#"
    row: object
      state: "error" | "valid"
      code?: integer
      name: null | string
      hosts: object
        <id>: array
          []: float
    "#);
}
