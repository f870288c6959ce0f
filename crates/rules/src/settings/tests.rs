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
        ("lease_seconds", json!(3600), json!(3600.0)),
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

fn runner_with(key: &str, value: Value) -> Runner {
    with(key, value).unwrap().queues.remove(0).runner
}

#[test]
fn a_list_is_read_with_any_separator_that_people_use() {
    for typed in [
        "A\nB\n",
        "A\r\nB\r\n",
        "- A\n- B\n",
        "* A\n* B",
        "A,\nB,\n",
        "A; B",
        "A\tB",
        "A，B",
        "A、B",
        "\"A\", 'B'",
        "[“A”, “B”]",
        "[\n  A,\n  B\n]",
        "# Ours\nA  # the first\nB\n",
        "A\u{a0},\u{200b}B\u{feff}",
    ] {
        // The sandbox's lists take paths and ports, and have their own test.
        let of_names = keys::all().filter(|key| key.kind == "list" && !key.name.starts_with("sandbox_"));
        for key in of_names.map(|key| key.name).chain(["queue_label"]) {
            let clean = with(key, json!(["A", "B"])).unwrap().queues;
            assert_eq!(with(key, json!(typed)).unwrap().queues, clean, "{key}: {typed:?}");
        }
    }
}

#[test]
fn a_protected_path_that_may_be_several_protects_each() {
    for (typed, expected) in [
        (json!("db/ *.lock"), vec!["db/ *.lock", "db/", "*.lock"]),
        (json!("db/|*.lock"), vec!["db/|*.lock", "db/", "*.lock"]),
        (json!(["db/, *.lock"]), vec!["db/, *.lock", "db/", "*.lock"]),
        (json!(["db/\n*.lock\n"]), vec!["db/", "*.lock"]),
        (json!(["My Documents/"]), vec!["My Documents/"]),
        (json!(["cle\u{301}s/"]), vec!["clés/", "cle\u{301}s/"]),
        (json!([r"pages/\[id\].js"]), vec![r"pages/\[id\].js"]),
    ] {
        assert_eq!(runner_with("protected_paths", typed.clone()).protected_paths, expected, "{typed}");
    }
}

#[test]
fn a_protected_path_that_could_match_nothing_is_refused() {
    for (typed, cause) in [("*.{yml,yaml}", "braces"), (r".github\workflows", "with /"), ("!docs/", "no !")] {
        let message = with("protected_paths", json!(typed)).unwrap_err().message;
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn all_that_a_workflow_runs_with_its_secrets_is_protected_by_default() {
    let protected = runner_with("worker", json!("hermes")).protected_paths;
    for folder in [".github/hermes-runner/", ".github/actions/", ".gitea/actions/", ".forgejo/actions/"] {
        assert!(protected.iter().any(|path| folder.starts_with(path.as_str())), "{folder}");
    }
}

/// YAML hands an unquoted `200.000` over as the fraction 200.0.
#[test]
fn a_point_that_may_separate_thousands_is_refused_and_named() {
    for (key, typed) in [
        ("token_budget", json!(200.0)),
        ("token_budget", json!(1.5)),
        ("token_budget", json!("200.000")),
        ("token_budget", json!("1.000.000")),
        ("daily_token_budget", json!(500.0)),
        ("lease_seconds", json!(36.0)),
        ("lease_seconds", json!(3.6)),
        ("max_open_prs", json!(1.0)),
        ("timeout_minutes", json!("1.440")),
        ("poll_seconds", json!("3.600")),
        ("daily_cost_budget", json!("$1.000")),
    ] {
        let message = with(key, typed.clone()).map(|_| String::new()).unwrap_or_else(|error| error.message);
        assert!(message.contains("thousands"), "{key}: {typed}: {message}");
    }
}

#[test]
fn a_number_with_one_meaning_is_read() {
    for (key, clean, typed) in [
        ("token_budget", json!(200_000), json!("200 000")),
        ("token_budget", json!(200_000), json!("200\u{202f}000")),
        ("token_budget", json!(200_000), json!("200'000")),
        ("token_budget", json!(200_000), json!(2e5)),
        ("token_budget", json!(0), json!(0.0)),
        ("max_agents", json!(4), json!(4.0)),
        ("stall_minutes", json!(0.125), json!("0.125")),
        ("cost_budget", json!(2.5), json!("2.50")),
    ] {
        assert_eq!(with(key, clean).unwrap().queues, with(key, typed).unwrap().queues, "{key}");
    }
}

#[test]
fn a_branch_that_yaml_took_for_a_fraction_is_refused() {
    assert!(with("base_branch", json!(3.10)).unwrap_err().message.contains("quotes"));
    assert_eq!(with("base_branch", json!("3.10")).unwrap().queues[0].gate.base_branch, "3.10");
}

#[test]
fn a_key_is_read_whatever_its_case_and_whatever_cannot_be_seen_in_it() {
    for key in [
        "verify_command\u{a0}",
        "\u{feff}verify_command",
        "verify_\u{200b}command",
        "verify_command ",
        "Verify-Command",
        "verifyCommand",
    ] {
        assert_eq!(runner_with(key, json!("make")).verify_command, "make", "{key:?}");
        assert_eq!(runner_with("queues\u{a0}", json!({"q": {key: "make"}})).verify_command, "make", "{key:?}");
        assert_eq!(unknown_keys(&json!({key: "make"})), [], "{key:?}");
    }
    let priced = with("prices", json!({"m\u{a0}": {"in\u{200b}": 1, "out\u{a0}": 2}})).unwrap();
    assert!(priced.prices_for("m").is_some());
}

#[test]
fn a_queue_is_found_however_its_name_is_spelled() {
    let settings = with("queues", json!({"cafe\u{301}\u{a0}": {}})).unwrap();
    assert_eq!(settings.queue(Some("Café")).unwrap(), &settings.queues[0]);
    assert!(with("queues", json!({"default\u{a0}": {}})).is_err());
}

#[test]
fn two_spellings_of_one_key_must_agree() {
    let twice = |second| Settings::parse(&json!({"repo": "a/b", "review": "human", "review\u{a0}": second}));
    assert!(twice("human").is_ok());
    assert!(twice("none").unwrap_err().message.contains("twice"));
}

#[test]
fn a_mistyped_safeguard_is_an_error_and_another_unknown_key_is_not() {
    for (key, meant) in [
        ("verify_comand", Some("verify_command")),
        ("verify_cmd", Some("verify_command")),
        ("verify", Some("verify_command")),
        ("protected_path", Some("protected_paths")),
        ("hold_label", Some("hold_labels")),
        ("tokens_budget", Some("token_budget")),
        ("reveiw", Some("review")),
        ("queue_labels", Some("queue_label")),
        ("verify_command:\u{a0}make", Some("verify_command")),
        ("progres_style", None),
        ("comment", None),
    ] {
        for result in [with(key, json!("x")), with("queues", json!({"q": {key: "x"}}))] {
            let hint = result.err().and_then(|error| error.hint);
            assert_eq!(hint.is_some(), meant.is_some(), "{key}");
            assert!(hint.unwrap_or_default().contains(meant.unwrap_or_default()), "{key}");
        }
    }
    let beside_the_real_one = json!({"repo": "a/b", "verify_command": "make", "verify_command_old": "x"});
    assert!(Settings::parse(&beside_the_real_one).is_ok());
}

#[test]
fn a_setting_outside_the_table_is_an_error() {
    for (key, is_error) in [
        ("verify_command", true),
        ("\u{a0}\u{a0}review", true),
        ("settings\u{a0}", true),
        ("hermes-issue-orchestrator\u{200b}", true),
        ("allow_tool_override", false),
        ("café", false),
    ] {
        let raw = json!({"repo": "a/b", "(keys outside)": [key]});
        assert_eq!(Settings::parse(&raw).is_err(), is_error, "{key:?}");
        assert_eq!(unknown_keys(&raw), []);
    }
}

#[test]
fn a_label_is_the_same_however_it_is_encoded() {
    for other in ["a\u{300} faire", "À FAIRE", "à\u{a0}faire", "à faire\u{200b}"] {
        assert_eq!(Label::new(other), Label::new("à faire"), "{other:?}");
    }
    assert_ne!(Label::new("a faire"), Label::new("à faire"));
    assert_eq!(typed::label(&json!("a\u{300}\u{a0}faire\u{200b}")).unwrap().as_str(), "à faire");
    assert_eq!(typed::label(&json!("⚠\u{fe0f}")).unwrap().as_str(), "⚠\u{fe0f}");
}
