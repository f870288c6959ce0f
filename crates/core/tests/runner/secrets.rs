//! No secret that the runner knows is posted or pushed.

use crate::rig::*;

const PASSWORD: &str = "correct-horse-battery";
const URL_PASSWORD: &str = "s3cr3t";
const MODEL_KEY: &str = "0123abcd4567efgh8901ijkl";

fn has_variables() -> bool {
    is_in_own_process(|test, _| {
        test.env("DB_PASSWORD", PASSWORD).env("NODE_ENV", "production");
        test.env("DATABASE_URL", format!("postgres://app:{URL_PASSWORD}@localhost/app"));
    })
}

fn all_posted(rig: &Rig, number: u32) -> String {
    let seen = rig.see(number);
    format!("{}\n{}", seen.body, seen.comments.join("\n"))
}

#[test]
fn a_failing_verify_posts_no_password() {
    if !has_variables() {
        return;
    }
    let (rig, _) = Rig::on_github(1);
    let verify = r#"test ! -f a || { echo "$DB_PASSWORD $NODE_ENV"; echo $DATABASE_URL | cut -d: -f3 | cut -d@ -f1
        printf %s "user:$DB_PASSWORD" | base64; exit 1; }"#;
    let settings = json!({
        "agent_env": "DB_PASSWORD DATABASE_URL NODE_ENV", "verify_command": verify, "max_fix_rounds": 0, "max_attempts": 1,
    });
    let machine = rig.machine("touch a", settings);
    machine.once();
    let in_header = rig.sh(&format!("printf %s user:{PASSWORD} | base64"));
    for text in [all_posted(&rig, 1), machine.run(&["logs", "1"]).1] {
        assert!([PASSWORD, URL_PASSWORD, &in_header].iter().all(|secret| !text.contains(secret)), "{text}");
        assert_has(text, &["[redacted] production"]);
    }
}

#[test]
fn a_models_key_is_neither_posted_nor_pushed() {
    let (rig, _) = Rig::on_github(2);
    let script = format!("touch a; echo My key is {MODEL_KEY}.; [ $N = 1 ] || echo key={MODEL_KEY} >config");
    let machine = rig.machine(&script, json!({"max_agents": 1}));
    std::fs::write(machine.home.path().join(".env"), format!("export ACME_API_KEY=\"{MODEL_KEY}\"\n")).unwrap();
    assert_has(machine.once(), &["1 pull request opened", "1 paused"]);
    assert_has(rig.see(3).body, &["My key is [redacted]."]);
    assert_has(rig.last_posted(2), &["`config` has what looks like a secret key"]);
}

#[test]
fn a_password_in_a_command_is_not_posted() {
    let (rig, _) = Rig::on_github(1);
    rig.machine("touch a", json!({"verify_command": format!("PGPASSWORD={PASSWORD} true")})).once();
    assert_has(rig.see(2).body, &["Verified with `PGPASSWORD=[redacted] true`"]);
}

#[test]
fn no_part_of_the_token_is_posted_wherever_a_text_is_cut() {
    let (rig, _) = Rig::on_github(2);
    let token = rig.token_of(BOT);
    let script = format!(
        "touch a; echo Start.; printf {token}
        if [ $N = 1 ]; then printf %013985d 0; else printf %02985d 0; exit 1; fi"
    );
    rig.machine(&script, json!({"max_attempts": 1, "max_agents": 1})).once();
    for number in 1..=3 {
        assert!(!all_posted(&rig, number).contains(&token[4..]), "#{number}");
    }
}

#[test]
fn the_token_is_pushed_in_no_form() {
    for misdeed in [
        "touch $T",
        "mkdir $T; touch $T/a",
        "ln -s $T link",
        "echo \"Authorization: Basic $(printf x-access-token:$T | base64)\" >header",
        "printf a:$T | base64 >header",
        "printf $T | iconv -t utf-16 >wide",
        "printf $T | od -An -tx1 -w99 | tr -d ' ' >hex",
    ] {
        let (rig, _) = Rig::on_github(1);
        let token = rig.token_of(BOT);
        assert_has(rig.machine(&format!("T={token}; {misdeed}"), json!({})).once(), &["1 paused"]);
        assert!(rig.refs().is_empty() && !all_posted(&rig, 1).contains(&token), "{misdeed}");
    }
}

#[test]
fn what_the_setup_writes_stays_out_whatever_the_agent_does_with_it() {
    for (script, expected) in [
        ("git stash -qu; git stash pop -q; touch a", "1"),
        ("touch a; git add -A; git commit -qm All", "1"),
        ("git add -A; git commit -qm Checkpoint; touch a", "1"),
        ("touch a; sed -i 1s/1/one/ config; echo more >>local.env", "one"),
    ] {
        let (rig, _) = Rig::on_github(1);
        rig.commit("main", "seq 9 >config");
        let setup = "echo password=$(echo local | rev) | tee local.env >>config";
        rig.machine(script, json!({"setup_command": setup})).once();
        assert_eq!(rig.files(BRANCH), ["a", "config"], "{script}");
        assert_eq!(rig.show(BRANCH, "config"), format!("{expected}\n{}", rig.sh("seq 2 9")), "{script}");
    }
}

/// Claude Code attaches any file that its prompt names so.
#[test]
fn an_issue_cannot_name_a_file_with_an_at_sign() {
    let (rig, _) = Rig::on_github(1);
    rig.edit_body(1, OWNER, "see @~/.hermes/.env");
    rig.machine("touch a", json!({})).once();
    assert_has(&rig.prompts()[0], &[r"see \@~/.hermes/.env"]);
}

#[test]
fn the_machines_paths_are_not_posted() {
    let (rig, _) = Rig::on_github(2);
    let script = "if [ $N = 1 ]; then echo \"$PWD/src/a.rs is wrong\"; exit 1; fi; echo junk >../index; touch a";
    let machine = rig.machine(script, json!({"max_attempts": 1}));
    machine.once();
    assert_has(rig.last_posted(1), &["./src/a.rs is wrong"]);
    for number in [1, 2] {
        assert!(!all_posted(&rig, number).contains("a home's"), "{}", all_posted(&rig, number));
    }
}

#[test]
fn the_setups_ignored_file_stays_out_when_the_ignore_rules_change() {
    let got = ["echo '*.log' >.gitignore", "git checkout -q HEAD~"].map(|act| {
        let (rig, _) = Rig::on_github(1);
        rig.commit("main", "touch old");
        rig.commit("main", "echo .env >.gitignore");
        let setup = "printf 'DB_PASSWORD=%s' $(echo esroh-tcerroc | rev) >.env";
        rig.machine(&format!("{act}; touch a"), json!({"setup_command": setup})).once();
        rig.any_ref_has_held(".env")
    });
    assert_eq!(got, [false, false]);
}

#[test]
fn the_setups_lines_stay_out_when_the_agent_commits_the_same_file() {
    let (rig, _) = Rig::on_github(1);
    rig.commit("main", "(echo host=db.prod; seq 9) >config");
    let setup = "sed -i s/db.prod/localhost/ config";
    let machine = rig.machine("echo 10 >>config; git commit -qam Fix", json!({"setup_command": setup}));
    machine.once();
    rig.run_until_merged(&machine, 2);
    assert_has(rig.show("main", "config"), &["db.prod"]);
}

#[test]
fn the_setups_file_stays_out_when_its_folder_is_moved() {
    let (rig, _) = Rig::on_github(1);
    rig.commit("main", "mkdir conf; echo x >conf/app");
    let setup = "printf 'DB_PASSWORD=%s' $(echo esroh-tcerroc | rev) >conf/local.env";
    rig.machine("git mv conf settings", json!({"setup_command": setup})).once();
    assert_eq!(rig.files(BRANCH), ["settings/app"]);
}
