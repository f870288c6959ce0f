//! Getting to a Gitea, and each mistake on the way.

use super::*;

fn settings_for(profile: &Profile, typed: &str, settings: Value) -> Value {
    profile.call(json!({"call": "settings_for_repo", "text": typed, "settings": settings}))
}

#[test]
#[ignore = "needs Gitea"]
fn the_address_may_be_typed_in_several_ways() {
    let team = Team::on_gitea(GiteaSite::of_user());
    team.open("Task", &[]);
    let profile = team.profile();
    profile.agent().pick();
    for ending in ["/", "/api/v1", "/api/v1/"] {
        profile.set("api_url", format!("{}{ending}", team.url()));
        profile.set("repo", format!("{}/{}.git", team.url(), team.repo));
        assert_eq!(profile.agent().claim(1).ok()["deduped"], true, "{ending}");
    }
}

#[test]
#[ignore = "needs Gitea"]
fn setup_works_out_the_forge_from_an_address_and_sends_no_token() {
    let team = Team::on_gitea(GiteaSite::of_user());
    let profile = team.profile();
    let address = format!("{}/{}", team.url(), team.repo);
    let found = json!({"ok": true, "forge": "gitea", "api_url": team.url(), "repo": team.repo});
    let asked = team.proxy.requests_during(|| {
        for typed in [format!("{address}.git"), format!("{address}/issues/3"), address.replace("http://", "")] {
            assert_eq!(settings_for(&profile, &typed, json!({})), found, "{typed}");
        }
    });
    assert!(asked.iter().all(|request| !request.headers.contains_key("authorization")));

    assert_eq!(settings_for(&profile, &address, team.settings()), json!({"ok": true, "repo": team.repo}));
    assert_eq!(settings_for(&profile, "Jo.Doe/x", team.settings()), json!({"ok": true, "repo": "jo.doe/x"}));
    for api in ["/api/v1", "/api/v1/maintainer/widgets"] {
        settings_for(&profile, &format!("{}{api}", team.url()), team.settings()).fails("invalid_argument");
    }
    let back = json!({"ok": true, "forge": "github", "api_url": "https://api.github.com", "repo": "a/b"});
    assert_eq!(settings_for(&profile, "https://github.com/a/b", team.settings()), back);
    let wanted = profile.call(json!({"call": "token_wanted", "settings": team.settings()}));
    assert_has(wanted.to_string(), &["GITEA_TOKEN", &format!("{}/user/settings/applications", team.url())]);
}

#[test]
fn setup_does_not_take_an_unknown_site_for_github() {
    let team = Team::on(Arc::new(SandboxSite::default()));
    let profile = team.profile();
    let address = format!("{}/acme/widgets", team.settings()["api_url"].as_str().unwrap());
    let refusal = settings_for(&profile, &address, json!({})).fails("invalid_argument");
    assert_has(refusal, &["does not answer as a Gitea", "Nothing was changed", "config api_url"]);
    assert_eq!(settings_for(&profile, &address, team.settings()), json!({"ok": true, "repo": REPO}));
    assert_has(settings_for(&profile, "http://nas/a/b", json!({})).fails("invalid_setting"), &["allow_http"]);
}

#[test]
#[ignore = "needs Gitea"]
fn a_wrong_forge_address_token_or_scope_is_named() {
    let team = Team::on_gitea(GiteaSite::of_user());
    team.open("Task", &[]);
    let claim = |profile: &Profile| profile.agent().claim_with(json!({}));
    let as_github = team.profile_of(BOT, json!({"forge": "github"}));
    assert_has(claim(&as_github).fails("not_found"), &["`forge`"]);
    let without_sub_path = team.profile_of(BOT, json!({"api_url": team.url().trim_end_matches("/git")}));
    assert_has(claim(&without_sub_path).fails("not_found"), &["`api_url`"]);
    let github = SandboxSite::default();
    let at_github = team.profile_of(BOT, json!({"api_url": github.settings()["api_url"]}));
    assert_has(claim(&at_github).fails("not_found"), &["`forge`"]);
    assert_has(claim(&team.profile_of(BOT, json!({"repo": "maintainer/typo"}))).fails("not_found"), &["spelling"]);

    let profile = team.profile();
    let scopes = |scopes: &[&str]| Some(team.new_token(BOT, scopes));
    for (token, code, says) in [
        (None, "missing_token", "HERMES_ISSUE_ORCHESTRATOR_GITEA_TOKEN"),
        (Some("0".repeat(40)), "unauthorized", "--new-token"),
        (scopes(&["write:issue", "write:repository"]), "forbidden", "required=[read:user]"),
        (scopes(&["write:issue", "read:user"]), "forbidden", "required=[read:repository]"),
        (scopes(&["read:issue", "write:repository", "read:user"]), "forbidden", "GITEA_TOKEN lacks a scope"),
        (Some(team.token_of("stranger")), "forbidden", "write access"),
    ] {
        profile.state().token = token;
        assert_has(claim(&profile).fails(code), &[says]);
        let (exit_code, report) = profile.run(&["doctor"]);
        assert!(exit_code == 1 && report.contains(says), "{report}");
    }
    team.expect(1, &[]);
}

#[test]
#[ignore = "needs Gitea"]
fn githubs_token_does_not_go_to_an_address_that_has_answered_as_gitea() {
    let team = Team::on_gitea(GiteaSite::of_user());
    let profile = team.profile();
    assert_nothing_to_claim(&profile, "no open issue");
    profile.set("forge", "github");
    let asked = team.proxy.requests_during(|| {
        assert_has(profile.agent().claim(1).fails("invalid_setting"), &["settings.forge must be gitea"]);
    });
    assert!(asked.is_empty());
}

#[test]
#[ignore = "needs Gitea"]
fn a_profile_that_moves_to_gitea_leaves_githubs_claims_and_totals_behind_and_finds_them_again() {
    let team = Team::on_gitea(GiteaSite::of_user());
    team.open("On Gitea", &[]);
    let github = Scenario::with_issues(0);
    github.world(|world| {
        world.rename_repo(&team.repo);
        world.open("On GitHub", &[])
    });
    let on_github = json!({"api_url": github.server.url, "repo": team.repo});
    let profile = team.profile();
    let move_to = |settings: Value, token| {
        let mut state = profile.state();
        (state.settings, state.token) = (settings, Some(token));
    };

    move_to(on_github.clone(), token_of(BOT));
    profile.agent().pick();
    profile.agent().spend(100, 10);
    move_to(team.settings(), team.token_of(BOT));
    profile.agent().note("For GitHub.").fails("no_claim");
    assert_eq!(profile.agent().claim_with(json!({})).ok()["title"], "On Gitea");
    assert_eq!(profile.agent().hand_off("close", "Done.").ok()["tokens"], json!({"in": 0, "out": 0}));
    move_to(on_github, token_of(BOT));
    assert_eq!(profile.tokens_of(1), (100, 10));
    github.expect(1, &[CLAIMED]);
}

#[test]
fn claims_from_before_gitea_was_possible_stay_githubs() {
    let github = Scenario::with_issues(0);
    let profile = github.profile_with(json!({"forge": "gitea"}));
    let database = rusqlite::Connection::open(profile.database()).unwrap();
    database.execute_batch(include_str!("../format-1.sql")).unwrap();
    drop(database);
    assert_eq!(profile.run_json(&["claimed"])["claims"], json!([]));
    profile.set("forge", "github");
    assert_ne!(profile.run_json(&["claimed"])["claims"], json!([]));
}
