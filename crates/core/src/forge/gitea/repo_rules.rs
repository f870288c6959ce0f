//! A repository's rules. A branch shows some of its protection to everybody, and the rest needs an admin.

use http::Method;
use rules::model::{BranchRules, Repo, RepoRules, TooOld};
use rules::settings::MergeMethod;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::Gitea;
use crate::error::{Code, Result, Tolerate};
use crate::forge::http::{Repeat, encoded};

/// The first with a route that compares two commits.
const OLDEST: (u32, u32) = (1, 22);
const METHODS: [(MergeMethod, &str); 3] = [
    (MergeMethod::Squash, "allow_squash_merge"),
    (MergeMethod::Merge, "allow_merge_commits"),
    (MergeMethod::Rebase, "allow_rebase"),
];

impl Gitea<'_> {
    pub(super) async fn read_repo_rules(&self, repo: &Repo, base: &str, own_branch: &str) -> Result<RepoRules> {
        let found: Value = self.get_once(self.repo_url(repo, "")).await?;
        let version: Value = self.get(self.http.url("version")).await?;
        let base = self.rules_of_base(repo, base, found["permissions"]["admin"] == true).await?;
        let is_own_protected = self.is_protected(repo, own_branch).await?;
        Ok(RepoRules {
            forbidden_methods: METHODS
                .iter()
                .filter(|(_, flag)| found[flag] == false)
                .map(|(method, _)| *method)
                .collect(),
            cannot_sign: base.requires_signatures && !self.has_signing_key(repo).await?,
            base,
            own: BranchRules {
                has_hidden_rules: is_own_protected,
                forbids_force_push_or_deletion: is_own_protected,
                ..BranchRules::default()
            },
            merge_queue_method: None,
            signs_rebases: false,
            too_old: is_too_old(version["version"].as_str().unwrap_or_default())
                .then_some(TooOld { needed: "Gitea 1.22 or Forgejo 7", is_fatal: false }),
        })
    }

    async fn rules_of_base(&self, repo: &Repo, base: &str, is_admin: bool) -> Result<BranchRules> {
        let branch: Value = self.get(self.repo_url(repo, &format!("/branches/{}", encoded(base)))).await?;
        if branch["protected"] != true {
            return Ok(BranchRules::default());
        }
        let rule = encoded(branch["effective_branch_protection_name"].as_str().unwrap_or(base));
        let url = self.repo_url(repo, &format!("/branch_protections/{rule}"));
        let protection: Option<Value> =
            if is_admin { self.get(url).await.tolerate(&[Code::Forbidden, Code::NotFound])? } else { None };
        Ok(BranchRules {
            requires_signatures: protection.as_ref().is_some_and(|it| it["require_signed_commits"] == true),
            required_approvals: branch["required_approvals"].as_u64().unwrap_or(0) as usize,
            is_closed: branch["user_can_merge"] == false,
            has_hidden_rules: protection.is_none(),
            ..BranchRules::default()
        })
    }

    /// Asks to delete a branch that does not exist. Gitea refuses that either way, but says first if a rule covers it.
    async fn is_protected(&self, repo: &Repo, missing_branch: &str) -> Result<bool> {
        let url = self.repo_url(repo, &format!("/branches/{}", encoded(missing_branch)));
        match self.http.request::<IgnoredAny>(Method::DELETE, url, Value::Null, Repeat::Never).await {
            Err(error) if error.status().is_none() => Err(error),
            answer => {
                Ok(answer.is_err_and(|error| error.status() == Some(403) && error.forge_said().contains("protected")))
            }
        }
    }

    /// For GPG or for SSH. The second has another route on Forgejo.
    async fn has_signing_key(&self, repo: &Repo) -> Result<bool> {
        let routes = [self.repo_url(repo, "/signing-key.gpg"), self.repo_url(repo, "/signing-key.pub")];
        for url in routes.into_iter().chain([self.http.url("signing-key.ssh")]) {
            if self.fetch(&url).await.tolerate(&[Code::NotFound])?.is_some_and(|key| !key.body.is_empty()) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Forgejo names the Gitea that it matches after its own version.
fn is_too_old(version: &str) -> bool {
    let of_gitea = version.rsplit("+gitea-").next().unwrap_or_default();
    let mut numbers = of_gitea.split('.').map(|part| part.parse().ok());
    numbers.next().flatten().zip(numbers.next().flatten()).is_some_and(|found| found < OLDEST)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_version_is_too_old_only_if_it_says_so() {
        for (version, expected) in [
            ("1.21.11-1", true),
            ("1.22.0", false),
            ("1.26.0+dev-12", false),
            ("7.0.0+gitea-1.22.0", false),
            ("main", false),
        ] {
            assert_eq!(super::is_too_old(version), expected, "{version}");
        }
    }
}
