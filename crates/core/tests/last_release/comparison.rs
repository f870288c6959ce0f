//! Whether a program that parses the release's answers can still parse ours.

use std::mem::discriminant;

use serde_json::{Value, json};

/// The keys whose texts are for people or models to read. Their wording may change.
const PROSE: [&str; 11] =
    ["reason", "what", "detail", "error", "hint", "fix", "next", "prompt", "text", "rests", "problems"];

/// `new` must have each key of `old` with the same type, and may have more. Values must be the same too, except for
/// prose and under the keys in `varying`.
#[track_caller]
pub fn assert_compatible(old: &Value, new: &Value, varying: &[&str]) {
    let found = differences(old, new, "", varying);
    assert!(found.is_empty(), "{found:#?}");
}

/// `place` is a path such as `/status/waiting[0]/reason`.
fn differences(old: &Value, new: &Value, place: &str, varying: &[&str]) -> Vec<String> {
    let mut found = Vec::new();
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            for (key, old) in old {
                match new.get(key) {
                    Some(new) => found.extend(differences(old, new, &format!("{place}/{key}"), varying)),
                    None => found.push(format!("{place}/{key} is gone")),
                }
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                found.extend(differences(old, new, &format!("{place}[{index}]"), varying));
            }
        }
        _ if old == new || may_differ(old, new, place, varying) => {}
        _ => found.push(format!("{place}: {old} is now {new}")),
    }
    found
}

fn may_differ(old: &Value, new: &Value, place: &str, varying: &[&str]) -> bool {
    let key = place.rsplit('/').next().unwrap().split('[').next().unwrap();
    let is_free = varying.contains(&key) || (old.is_string() && PROSE.contains(&key));
    is_free && discriminant(old) == discriminant(new)
}

#[test]
fn only_new_keys_new_wording_and_varying_values_pass() {
    let old = json!({"state": "held", "reason": "a", "pr": null, "at": 1, "rests": [{"cause": "agent"}]});
    for (key, value, passes) in [
        ("later", json!(1), true),
        ("reason", json!("b"), true),
        ("at", json!(2), true),
        ("state", json!("kept"), false),
        ("reason", json!(null), false),
        ("at", json!("2"), false),
        ("rests", json!([]), false),
        ("rests", json!([{}]), false),
        ("rests", json!([{"cause": "machine"}]), false),
    ] {
        let mut new = old.clone();
        new[key] = value;
        assert_eq!(differences(&old, &new, "", &["at"]).is_empty(), passes, "{new}");
    }
}
