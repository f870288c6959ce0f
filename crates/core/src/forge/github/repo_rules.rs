//! A repository's rules. Rulesets come from REST. Its merge methods and classic protection come from GraphQL, which
//! shows them to more than admins.

use rules::model::{BranchRules, Operator, Pattern, PatternSubject, Repo, RepoRules, TooOld};
use rules::settings::MergeMethod;
use serde::Deserialize;
use serde_json::{Value, json};

use super::GitHub;
use crate::error::{Code, Result, Tolerate};
use crate::forge::http::encoded;

/// What GitHub answers where a plan has no rulesets, or the token may not ask.
const REFUSED: &[Code] = &[Code::Forbidden, Code::NotFound];
const METHODS: [(MergeMethod, &str, &str); 3] = [
    (MergeMethod::Squash, "squash", "squashMergeAllowed"),
    (MergeMethod::Merge, "merge", "mergeCommitAllowed"),
    (MergeMethod::Rebase, "rebase", "rebaseMergeAllowed"),
];

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClassicProtection {
    requires_signatures: bool,
    requires_linear_history: bool,
    required_approving_review_count: Option<usize>,
}

impl GitHub<'_> {
    pub(super) async fn read_repo_rules(&self, repo: &Repo, base: &str, own_branch: &str) -> Result<RepoRules> {
        let (owner, name) = repo.owner_and_name();
        let variables = json!({"owner": owner, "name": name, "base": base});
        let asked = self.graphql::<Value>(include_str!("graphql/repo_rules.graphql"), variables, "/repository").await;
        // The gate's query needs the merge queue's fields too.
        let Some(found) = asked.tolerate(&[Code::Rejected])? else {
            let too_old = TooOld { needed: "GitHub Enterprise Server 3.12", is_fatal: true };
            return Ok(RepoRules { too_old: Some(too_old), ..RepoRules::default() });
        };
        let of_base = self.binding_rules(repo, base).await?;
        let of_own = self.binding_rules(repo, own_branch).await?;

        let is_forbidden = |(_, name, flag): &&(MergeMethod, &str, &str)| {
            let mut lists = of_base.iter().filter_map(|rule| rule["parameters"]["allowed_merge_methods"].as_array());
            found[flag] == false || lists.any(|allowed| !allowed.contains(&json!(name)))
        };
        let classic = ClassicProtection::deserialize(&found["ref"]["refUpdateRule"]).unwrap_or_default();
        let mut base = branch_rules(&of_base, &["update"]);
        base.requires_signatures |= classic.requires_signatures;
        base.requires_linear_history |= classic.requires_linear_history;
        base.required_approvals = base.required_approvals.max(classic.required_approving_review_count.unwrap_or(0));
        let closing =
            ["creation", "update", "pull_request", "required_status_checks", "required_deployments", "merge_queue"];
        let of_queue = &found["mergeQueue"]["configuration"]["mergeMethod"];
        Ok(RepoRules {
            forbidden_methods: METHODS.iter().filter(is_forbidden).map(|(method, ..)| *method).collect(),
            base,
            own: branch_rules(&of_own, &closing),
            merge_queue_method: METHODS.iter().find(|(_, name, _)| *of_queue == name.to_uppercase()).map(|it| it.0),
            ..RepoRules::default()
        })
    }

    /// The branch's rules, but for those of rulesets that this account always bypasses.
    async fn binding_rules(&self, repo: &Repo, branch: &str) -> Result<Vec<Value>> {
        let url = self.repo_url(repo, &format!("/rules/branches/{}", encoded(branch)));
        let mut rules = self.http.all_pages::<Vec<Value>>(url).await.tolerate(REFUSED)?.unwrap_or_default();
        let mut rulesets: Vec<_> = rules.iter().filter_map(|rule| rule["ruleset_id"].as_u64()).collect();
        rulesets.sort_unstable();
        rulesets.dedup();
        for id in rulesets {
            let ruleset =
                self.http.get::<Value>(self.repo_url(repo, &format!("/rulesets/{id}"))).await.tolerate(REFUSED)?;
            if ruleset.is_some_and(|it| matches!(it["current_user_can_bypass"].as_str(), Some("always" | "exempt"))) {
                rules.retain(|rule| rule["ruleset_id"] != id);
            }
        }
        Ok(rules)
    }
}

/// `closing` are the kinds of rule that keep us out of this branch.
fn branch_rules(rules: &[Value], closing: &[&str]) -> BranchRules {
    let has = |kinds: &[&str]| rules.iter().any(|rule| kinds.iter().any(|kind| rule["type"] == *kind));
    let approvals = rules.iter().filter_map(|rule| rule["parameters"]["required_approving_review_count"].as_u64());
    BranchRules {
        requires_signatures: has(&["required_signatures"]),
        requires_linear_history: has(&["required_linear_history"]),
        required_approvals: approvals.max().unwrap_or(0) as usize,
        is_closed: has(closing),
        forbids_force_push_or_deletion: has(&["non_fast_forward", "deletion"]),
        patterns: rules.iter().filter_map(pattern).collect(),
        has_hidden_rules: false,
    }
}

fn pattern(rule: &Value) -> Option<Pattern> {
    let subject = match rule["type"].as_str()? {
        "branch_name_pattern" => PatternSubject::BranchName,
        "commit_message_pattern" => PatternSubject::Message,
        "commit_author_email_pattern" | "committer_email_pattern" => PatternSubject::Email,
        _ => return None,
    };
    let parameters = &rule["parameters"];
    let operator = match parameters["operator"].as_str()? {
        "starts_with" => Operator::StartsWith,
        "ends_with" => Operator::EndsWith,
        "contains" => Operator::Contains,
        _ => Operator::Regex,
    };
    Some(Pattern {
        subject,
        operator,
        text: parameters["pattern"].as_str()?.into(),
        must_match: parameters["negate"] != true,
    })
}
