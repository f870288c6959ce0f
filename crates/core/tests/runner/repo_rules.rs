//! Repositories with rules: each is met, or named before any agent is paid.

use crate::rig::*;

const MAKE_KEY: &str = "ssh-keygen -q -t ed25519 -N '' -f $S/key";

#[track_caller]
fn assert_stops(rig: &Rig, machine: &Machine, words: &[&str]) {
    assert_has(machine.run(&["run", "--once"]).1, words);
    assert_eq!((rig.prompts().len(), rig.posted(1).len()), (0, 0));
}

#[test]
fn on_github_no_agent_is_paid_until_each_rule_is_met() {
    let (rig, github) = Rig::on_github(1);
    let address = json!({"operator": "ends_with", "pattern": "@acme.example"});
    github.world(|world| {
        world.repo().forbids_squash = true;
        world.repo().rules = vec![
            ("main".into(), json!({"type": "required_signatures"})),
            ("agent/".into(), json!({"type": "creation"})),
            (String::new(), json!({"type": "commit_author_email_pattern", "parameters": address})),
        ];
    });
    let machine = rig.machine("touch a", json!({"sign_off": true, "commit_name": "Acme Bot", "review": "human"}));
    let (exit_code, doctor) = machine.run(&["doctor"]);
    assert_eq!((exit_code, doctor.matches("FAIL  rules").count()), (1, 4), "{doctor}");
    rig.sh(&format!("{MAKE_KEY}; ssh-keygen -q -t ed25519 -N passphrase -f $S/locked"));
    for (fix, key, value) in [
        ("`hermes issues config merge_method merge`", "merge_method", "merge"),
        ("signing_key FILE", "signing_key", "$S/missing"),
        ("does not exist", "signing_key", "$S/locked"),
        ("has a passphrase", "signing_key", "$S/key.pub"),
        ("`unknown_key`", "reviewers", "@ann, hermes-bot, stranger"),
        ("does not let it push", "branch_prefix", "bot/"),
        ("must end with `@acme.example`", "commit_email", "bot@acme.example"),
    ] {
        assert_stops(&rig, &machine, &[fix]);
        machine.set(key, value);
        github.world(|world| world.repo().knows_signing_key |= key == "reviewers");
    }
    machine.once();
    assert_has(rig.git("cat-file commit origin/bot/issue-1"), &["SSH SIGNATURE", "author Acme Bot <bot@acme.example>"]);
    let trailer = rig.git("log -1 --format='%(trailers:key=Signed-off-by,valueonly)' origin/bot/issue-1");
    assert_eq!((trailer.as_str(), rig.refs()), ("Acme Bot <bot@acme.example>", vec!["bot/issue-1".to_owned()]));

    rig.ci(2, "success");
    machine.once();
    let requested = |event: &Event| event.detail["reviewer"].as_str().map(String::from);
    assert_eq!(github.world(|world| world.issue(2).events.iter().filter_map(requested).collect::<Vec<_>>()), ["ann"]);
}

#[test]
fn a_rule_that_the_account_bypasses_stops_nothing() {
    let (rig, github) = Rig::on_github(1);
    github.world(|world| {
        world.repo().rules = vec![(String::new(), json!({"type": "update"}))];
        world.repo().is_ruleset_bypassed = true;
    });
    assert_has(rig.machine("touch a", json!({})).once(), &["1 pull request opened"]);
}

#[test]
#[ignore = "needs Gitea"]
fn on_gitea_signed_commits_and_an_approval_get_a_merge_and_nothing_is_paid_before() {
    let gitea = Arc::new(GiteaSite::of_user());
    let rig = Rig::on(gitea.clone(), 1);
    let protect = |rule: Value| gitea.ask(OWNER, "POST ~/branch_protections", rule);
    protect(json!({"rule_name": "main", "require_signed_commits": true, "required_approvals": 1}));
    protect(json!({"rule_name": "agent/*"}));
    gitea.ask(OWNER, "PATCH ~", json!({"has_pull_requests": true, "allow_squash_merge": false}));
    let settings = json!({"review": "human", "require_ci": false, "reviewers": "ann", "sign_off": true});
    let machine = rig.machine("touch a", settings);
    assert_has(machine.run(&["doctor"]).1, &["only a repository's admin can see"]);
    gitea.ask(OWNER, &format!("PUT ~/collaborators/{BOT}"), json!({"permission": "admin"}));
    rig.sh(MAKE_KEY);
    for (fix, key, value) in [
        ("merge_method merge", "merge_method", "merge"),
        ("signing_key FILE", "signing_key", "$S/key"),
        ("does not accept the signature", "commit_email", "hermes-bot@example.invalid"),
    ] {
        assert_stops(&rig, &machine, &[fix]);
        machine.set(key, value);
    }
    gitea.add_signing_key(BOT, &rig.sh("cat $S/key.pub"));
    assert_stops(&rig, &machine, &["refuses its push"]);
    machine.set("branch_prefix", "bot/");

    machine.once();
    rig.settle(2);
    rig.pass_time(61);
    machine.once();
    assert_eq!(gitea.get("~/pulls/2")["requested_reviewers"][0]["login"], "ann");
    rig.review(2, "ann", true);
    rig.run_until_merged(&machine, 2);
    assert_eq!(gitea.get("~/branches/main")["commit"]["verification"]["verified"], true);
}

#[test]
fn a_refused_trial_of_the_signature_is_named() {
    let (rig, _) = Rig::on_github(1);
    rig.sh(MAKE_KEY);
    rig.set_rule(BranchRule::NoPush);
    assert_stops(&rig, &rig.machine("touch a", json!({"signing_key": "$S/key"})), &["refuses its push", "GH013"]);
}
