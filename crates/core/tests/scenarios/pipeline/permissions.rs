//! Writes that the token may not make.

use super::*;

const NOT_ACCESSIBLE: &str = "Resource not accessible by personal access token";
const NO_WORKFLOWS: &str =
    "refusing to allow a Personal Access Token to create or update workflow `.github/workflows/ci.yml`";

fn refused_in_graphql() -> Effect {
    let body = json!({"data": null, "errors": [{"type": "FORBIDDEN", "message": NOT_ACCESSIBLE}]});
    Effect::Answer { status: 200, headers: vec![], body }
}

#[test]
fn a_refused_branch_update_names_the_workflows_permission_once_and_goes_on_when_it_is_granted() {
    for (status, message) in [(403, NO_WORKFLOWS), (422, NO_WORKFLOWS), (403, NOT_ACCESSIBLE)] {
        let line = Line::green(json!({}));
        line.world(|world| world.pull(2).behind = true);
        line.always("PUT /update-branch", Effect::status(status, message));
        line.steps(&[(3, "needs_human ask_human"), (3, "needs_human"), (600, "needs_human")]);
        line.mend();
        line.steps(&[(3, "waiting_ci update_branch"), (3, "merging merge")]);
        line.expect(1, &[&needs("the token may not")]);
        assert_has(line.issue(1).texts()[0], &["Workflows"]);
        line.expect(2, &["Hermes: updating the branch…"]);
    }
}

#[test]
fn each_other_refused_write_names_its_permission_once() {
    type Arrange = fn(&mut World);
    let cases: [(Arrange, &str, Effect, &str); 4] = [
        (|_| {}, "PUT /merge", Effect::status(403, NO_WORKFLOWS), "Workflows"),
        (|world| world.pull(2).draft = true, "POST MarkReady", refused_in_graphql(), "Contents"),
        (|world| world.start_thread(2, &["linter[bot]"]), "POST ResolveThread", refused_in_graphql(), "Contents"),
        (
            |world| world.pull(2).conflicts = true,
            "POST /2/comments",
            Effect::status(403, NOT_ACCESSIBLE),
            "Pull requests",
        ),
    ];
    for (arrange, on, refusal, permission) in cases {
        let line = Line::green(json!({}));
        line.world(arrange);
        line.always(on, refusal);
        line.steps(&[(3, "needs_human ask_human"), (600, "needs_human")]);
        line.expect(1, &[&needs("the token may not")]);
        assert_has(line.issue(1).texts()[0], &[permission]);
    }
}
