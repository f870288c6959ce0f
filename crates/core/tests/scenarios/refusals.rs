//! GitHub's refusals, as it really words them.

use crate::harness::*;

#[test]
fn a_403_that_no_permission_would_mend_gets_its_own_fix() {
    let link = "https://github.example/orgs/acme/sso?authorization_request=abc";
    let saml = Effect::status(403, "Resource protected by organization SAML enforcement.");
    for (refusal, fix) in [
        (saml.header("x-github-sso", format!("required; url={link}")), link),
        (Effect::status(403, "Resource protected by organization SAML enforcement."), "Authorise the token"),
        (Effect::status(403, "the `acme` organization has an IP allow list enabled"), "allow list"),
        (Effect::status(403, "`acme` forbids access via a personal access token (classic)."), "policy"),
        (Effect::status(403, "the `acme` organization has enabled OAuth App access restrictions"), "policy"),
        (Effect::status(403, "Repository was archived so is read-only."), "Unarchive"),
        (Effect::status(403, "Sorry. Your account was suspended"), "suspended"),
    ] {
        let github = Scenario::with_issues(0);
        github.always("GET /widgets", refusal.header("x-accepted-github-permissions", "issues=write"));
        let report = github.profile().run_json(&["doctor"]);
        let failed = report["checks"].as_array().unwrap().iter().find(|check| check["status"] == "failed").unwrap();
        let given = failed["fix"].as_str().unwrap();
        assert!(given.contains(fix) && !given.contains("issues=write"), "{given}");
    }
}

#[test]
fn a_comment_that_came_too_quickly_is_saved_and_sent_later() {
    let invalid = |error| Effect::Answer {
        status: 422,
        headers: vec![],
        body: json!({"message": "Validation Failed", "errors": [error]}),
    };
    for limit in [
        invalid(json!({"code": "custom", "message": "was submitted too quickly"})),
        invalid(json!({"resource": "IssueComment", "code": "abuse", "field": "base"})),
        Effect::status(403, "You have triggered an abuse detection mechanism."),
    ] {
        let github = Scenario::with_issues(1);
        let profile = github.profile();
        profile.agent().pick();
        github.always("POST /comments", limit);
        let result = profile.agent().note("Kept.");
        assert_eq!((&result["code"], &result["queued"]), (&json!("rate_limited"), &json!(true)));
        github.mend();
        github.pass(60);
        profile.run(&["tick"]);
        github.expect(1, &[CLAIMED, "Hermes: Kept."]);
    }
}

#[test]
fn when_graphql_is_limited_rest_goes_on() {
    for error in
        [json!({"type": "RATE_LIMITED"}), json!({"type": "UNPROCESSABLE", "message": "was submitted too quickly"})]
    {
        let github = Scenario::with_issues(0);
        github.world(|world| {
            world.open_by("outsider", "needs GraphQL", &[]);
            world.label(1, OWNER, "agent");
            world.open("does not", &["agent"]);
        });
        github.always("POST Edited", answer(json!({"errors": [error]})).header("retry-after", 3000));
        let profile = github.profile_with(json!({"queue_label": "agent"}));
        assert_eq!(profile.agent().pick(), 2);
        profile.agent().hand_off("close", "Done.").ok();
        profile.agent().claim_with(json!({})).fails("rate_limited");
        assert_eq!(github.world(|world| world.log.iter().filter(|request| request.path == "Edited").count()), 1);
        github.expect(2, &[CLAIMED, "Hermes: closed…"]);
    }
}
