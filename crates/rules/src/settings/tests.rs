use serde_json::json;

use super::*;
use crate::error::Result;
use crate::model::{Label, Money};

fn with(key: &str, value: Value) -> Result<Settings> {
    Settings::parse(&json!({"repo": "acme/widgets", key: value}))
}

#[test]
fn typed_values_give_the_same_settings_as_clean_ones() {
    for (key, clean, typed) in [
        ("repo", json!("acme/gadgets"), json!("git@github.com:Acme/Gadgets.git")),
        ("progress_min_interval_seconds", json!(30), json!(" 30 ")),
        ("progress_min_interval_seconds", json!(90), json!("")),
        ("progress_enabled", json!(false), json!("Off")),
        ("progress_include_reply", json!(true), json!("yes")),
        ("progress_style", json!("edit"), json!("Edit")),
        ("queue_label", json!(["good first issue", "🐛 area/ui: x"]), json!("Good First Issue , 🐛 area/UI: x,")),
        ("queue_label", json!("2026"), json!(2026)),
        ("priority_labels", json!(["p0", "p1"]), json!("[\"p0\", 'p1']")),
        ("priority_labels", json!(["[a] x", "[b]"]), json!("[a] x, [b]")),
        ("queue_assignee", json!("octocat"), json!("@OctoCat")),
        ("queue_assignee", json!("none"), json!("None")),
        ("trusted_authors", json!(["a", "b"]), json!("@a, @B")),
        ("token_budget", json!(200_000), json!("200,000")),
        ("lease_seconds", json!(60), json!(60.0)),
        ("claim_settle_seconds", json!(0.5), json!("0.5")),
    ] {
        assert_eq!(with(key, clean).unwrap().queues, with(key, typed).unwrap().queues, "{key}");
    }
}

#[test]
fn an_invalid_value_names_its_key() {
    for (key, value) in [
        ("repo", json!("widgets")),
        ("auth_method", json!("gh")),
        ("api_url", json!("http://ghe.example/api/v3")),
        ("api_url", json!("https://user:hunter2@ghe.example")),
        ("progress_enabled", json!("maybe")),
        ("progress_min_interval_seconds", json!(-1)),
        ("lease_seconds", json!(4)),
        ("claim_settle_seconds", json!("1,5")),
        ("claim_settle_seconds", json!("NaN")),
        ("token_budget", json!("10.000")),
        ("in_progress_label", json!("x".repeat(51))),
        ("in_progress_label", json!("..")),
        ("queue_assignee", json!("a/b")),
        ("queues", json!(["a"])),
    ] {
        let error = with(key, value).unwrap_err();
        assert_eq!(error.code, Code::InvalidSetting);
        assert!(error.message.starts_with(&setting_path(key)) && !error.message.contains("hunter2"), "{error}");
    }
}

#[test]
fn named_queues_inherit_override_and_keep_their_order() {
    let raw = json!({"repo": "a/b", "queue_label": "agent", "max_attempts": 5,
        "queues": {"z": {"repo": "a/c", "queue_label": ""}, "m": {"max_attempts": 2}}});
    let settings = Settings::parse(&raw).unwrap();
    let seen: Vec<_> = settings
        .queues
        .iter()
        .map(|q| (q.name.as_str(), q.repo.as_str(), q.filter.labels.clone(), q.max_attempts))
        .collect();
    let agent = vec![Label::new("agent")];
    assert_eq!(seen, [("z", "a/c", vec![], 5), ("m", "a/b", agent.clone(), 2), ("default", "a/b", agent, 5)]);
    assert!(settings.queue(Some("x")).unwrap_err().hint.unwrap().contains("z, m, default"));
}

#[test]
fn a_named_queue_is_checked_under_its_own_path() {
    for (queue, key) in [
        (json!({"api_url": "https://x.example"}), "queues.q.api_url"),
        (json!({"worker": "copilot"}), "queues.q.queue_label"),
        (json!({"review": "robot"}), "queues.q.review"),
    ] {
        assert!(with("queues", json!({"q": queue})).unwrap_err().message.starts_with(&setting_path(key)), "{key}");
    }
}

#[test]
fn unknown_keys_come_with_the_nearest_known_one() {
    let raw = json!({"repository": "a/b", "queues": {"q": {"queue-labels": "x"}}});
    assert_eq!(unknown_keys(&raw), [("repository".into(), "repo"), ("queues.q.queue-labels".into(), "queue_label")]);
}

#[test]
fn dollars_are_read_as_people_type_them() {
    for typed in [json!(2.5), json!("2.50"), json!(" $2.50"), json!("2.5 USD"), json!("US$ 2.5"), json!("2.50$")] {
        assert_eq!(typed::dollars(&typed), Ok(Money(2_500_000)), "{typed}");
    }
    assert_eq!(typed::dollars(&json!("$1,000.50")), Ok(Money(1_000_500_000)));
    assert_eq!(typed::dollars(&json!(0.000_002)), Ok(Money(2)));
    for (typed, cause) in [
        ("2,50", "comma"),
        ("0,500", "comma"),
        ("1.000,50", "comma"),
        ("€2", "currency"),
        ("2,50 €", "currency"),
        ("2.50 EUR", "currency"),
        ("A$2", "currency"),
        ("-1", "from $0"),
        ("0.0000001", "from $0"),
        ("inf", "from $0"),
        ("$", "from $0"),
    ] {
        assert!(typed::dollars(&json!(typed)).unwrap_err().contains(cause), "{typed}");
    }
}
