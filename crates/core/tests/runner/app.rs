//! Signing in as a GitHub App, on the stand-in.

use hermes_issues_sandbox::{APP, APP_ID};

use crate::rig::*;

/// Its key is in the file `app.pem`.
fn as_app(rig: &Rig, github: &SandboxSite, script: &str) -> Machine {
    github.world(|world| world.repo().has_app = true);
    rig.sh("ssh-keygen -q -t rsa -b 2048 -m PEM -N '' -f $S/app.pem");
    let settings = json!({"auth_method": "app", "app_id": APP_ID, "verify_command": "true", "lease_seconds": 86_400});
    let mut machine = rig.machine(script, settings);
    machine.token = rig.file("app.pem").to_string_lossy().into();
    machine
}

#[test]
fn a_token_that_expires_while_the_agent_works_is_replaced_for_the_push() {
    let (rig, github) = Rig::on_github(1);
    let machine = as_app(&rig, &github, &format!("{WAIT}; touch a"));
    machine.set("review", "human");
    rig.meanwhile(&machine, || rig.pass_time(61 * 60));
    assert_eq!(
        rig.git(&format!("log -1 --format='%an %ae' origin/{BRANCH}")),
        format!("{APP} 1+{APP}@users.noreply.127.0.0.1")
    );
    assert_eq!(machine.times_said("warning"), 0);
    rig.review(2, OWNER, true);
    github.world(|world| world.once("GET /pulls", Effect::status(401, "Bad credentials")));
    rig.run_until_merged(&machine, 2);
}

#[test]
fn an_app_and_a_users_token_share_a_queue_and_no_other_bots_claim_counts() {
    let (rig, github) = Rig::on_github(6);
    let agent = "echo $N >>$S/worked; touch $N";
    let (app, user) = (as_app(&rig, &github, agent), rig.machine(agent, json!({"worker_logins": APP})));
    let claim = r#"{"kind":"claim","nonce":"ab","generation":1,"lease":3600,"state":"held","attempts":0,"renewals":0}"#;
    rig.comment(6, "other[bot]", &format!("Mine.\n\n<!-- hermes-issue-orchestrator:v1 {claim} -->"));
    std::thread::scope(|scope| {
        for machine in [&app, &user] {
            machine.set("claim_settle_seconds", 0.2);
            scope.spawn(|| machine.once());
        }
    });
    assert_eq!(rig.sh("sort $S/worked | xargs"), "1 2 3 4 5 6");
    assert!([&app, &user].iter().all(|machine| machine.times_said("claimed") > 0));
    let doctor = user.run(&["doctor"]).1;
    assert!(doctor.contains("other[bot] claims issues") && !doctor.contains(&format!("{APP} claims")), "{doctor}");
}

#[test]
fn each_mistake_in_an_apps_set_up_is_named_with_its_fix_and_shows_no_key() {
    let (rig, github) = Rig::on_github(0);
    let mut machine = as_app(&rig, &github, "");
    rig.sh("ssh-keygen -q -t ecdsa -m PEM -N '' -f $S/ec.pem; ssh-keygen -q -t ed25519 -N '' -f $S/ssh");
    let path = |name: &str| rig.file(name).to_string_lossy().into_owned();
    let pem = std::fs::read_to_string(path("app.pem")).unwrap();
    let secret_line = pem.lines().nth(3).unwrap();
    for (secret, expected) in [
        (String::new(), "is not set"),
        (path("missing.pem"), "names a file that cannot be read"),
        (path("ec.pem"), "not a whole RSA private key"),
        (path("ssh"), "not a whole RSA private key"),
        (pem[..600].into(), "not a whole RSA private key"),
        (secret_line.replace('/', ""), "neither a PEM nor the full path"),
        (pem.replace('\n', "\\n"), "signed in as widgets-app[bot]"),
        (format!("\"{}\"", pem.replace('\n', "")), "signed in as widgets-app[bot]"),
        (pem.clone(), "signed in as widgets-app[bot]"),
    ] {
        machine.token = secret;
        let doctor = machine.run(&["doctor"]).1;
        assert!(doctor.contains(expected) && !doctor.contains(&secret_line[..20]), "{expected}: {doctor}");
    }
    machine.set("app_id", 1);
    assert_has(machine.run(&["doctor"]).1, &["does not know that key for the App 1", "app_id"]);
    machine.set("app_id", APP_ID);
    github.world(|world| world.repo().has_app = false);
    rig.pass_time(3600);
    assert_has(machine.run(&["doctor"]).1, &["is not installed on acme/widgets", "Install App"]);
}
