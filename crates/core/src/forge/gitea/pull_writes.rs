//! Opening, updating and merging a pull request.

use http::Method;
use rules::change::{Applied, NewPull, PullEdit, Refusal};
use rules::gate::MergePermit;
use rules::model::{CommitSha, PullKey, Repo};
use rules::text;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::Gitea;
use super::failure::NO_REASON;
use super::pull_wire::Pull;
use crate::error::{Error, Result};
use crate::forge::Pulls;
use crate::forge::http::Repeat;

/// Gitea cuts a longer title without a word, at 255 bytes.
const TITLE_BYTES: usize = 250;

impl Gitea<'_> {
    pub(super) async fn open_pull(&self, repo: &Repo, new: NewPull<'_>) -> Result<Applied> {
        let body = json!({
            "head": new.branch, "base": new.base, "title": fitted(new.title), "body": new.text.with_marker(new.marker),
        });
        match self.http.request::<Pull>(Method::POST, self.repo_url(repo, "/pulls"), body, Repeat::Harmless).await {
            Ok(pull) => Ok(Applied::Pull(pull.number)),
            Err(error) if error.status() == Some(409) => {
                self.open_pull_from(repo, new.branch).await?.map(Applied::Pull).ok_or(error)
            }
            Err(error) => Err(error),
        }
    }

    pub(super) async fn edit_pull(&self, repo: &Repo, edit: PullEdit<'_>) -> Result<Applied> {
        let title = edit.title.map(fitted);
        let url = self.pull_url(&repo.pull(edit.pull), "");
        self.http.edit_pull(url, PullEdit { title: title.as_deref(), ..edit }).await
    }

    /// Gitea takes no commit to update from, so the head is looked at just before. Should a push come between, the
    /// update has merged the base into that push, and like any new head it is judged afresh.
    pub(super) async fn update_branch(&self, pull: &PullKey, from: &CommitSha) -> Result<Applied> {
        let before = self.pull(pull).await?;
        if before.head.sha != *from {
            return Ok(Applied::Refused(Refusal::HeadMoved));
        }
        if !self.is_behind(&pull.repo, &before).await? {
            return Ok(Applied::Done);
        }
        let url = self.pull_url(pull, "/update?style=merge");
        match self.http.request::<IgnoredAny>(Method::POST, url, Value::Null, Repeat::Never).await {
            Ok(_) => Ok(Applied::Done),
            Err(error) if error.status() == Some(409) => Ok(Applied::Refused(Refusal::Conflict)),
            Err(error) => Err(error),
        }
    }

    /// Updating a branch that is up to date is a 500. `merge_base` would tell, but it lags.
    async fn is_behind(&self, repo: &Repo, pull: &Pull) -> Result<bool> {
        let path = format!("/compare/{}...{}?files=false&verification=false", pull.head.sha, pull.base.side.sha);
        let compared: Value = self.get(self.repo_url(repo, &path)).await?;
        Ok(compared["total_commits"] != 0)
    }

    /// With `head_commit_id`, Gitea refuses if anything was pushed since the gate looked. It ignores GitHub's `sha`.
    pub(super) async fn merge(&self, permit: &MergePermit) -> Result<Applied> {
        let mut body = json!({"Do": permit.method(), "head_commit_id": permit.head()});
        if let Some(message) = permit.squash_message() {
            body["MergeTitleField"] = json!(message.subject);
            body["MergeMessageField"] = json!(message.body.as_deref().unwrap_or_default());
        }
        let url = self.pull_url(permit.pull(), "/merge");
        let answer = self.http.request::<IgnoredAny>(Method::POST, url, body, Repeat::Never).await;
        // Neither a success nor a refusal is proof.
        let after = self.pull(permit.pull()).await?;
        match answer {
            Ok(_) if after.merged => Ok(Applied::Done),
            Ok(_) => Ok(Applied::Refused(Refusal::NotYet)),
            Err(_) if after.head.sha != *permit.head() => Ok(Applied::Refused(Refusal::HeadMoved)),
            Err(_) if after.merged => Ok(Applied::Done),
            Err(error) => merge_refusal(&error).map(Applied::Refused).ok_or(error),
        }
    }
}

fn fitted(title: &str) -> String {
    let mut characters = TITLE_BYTES;
    while text::clip(title, characters).len() > TITLE_BYTES {
        characters -= 1;
    }
    text::clip(title, characters)
}

/// `None` for a failure that is no answer about the merge, such as an outage. Only the words tell the kinds apart.
fn merge_refusal(error: &Error) -> Option<Refusal> {
    let said = error.forge_said();
    match error.status()? {
        409 if said.contains("pushrejected") => Some(Refusal::BranchRules),
        // The base moved during the merge.
        409 if said.contains("push out of date") => Some(Refusal::NotYet),
        409 if said.contains("head") => Some(Refusal::HeadMoved),
        // It comes with git's output, and no message.
        409 => Some(Refusal::Conflict),
        // Gitea's own, as for a conflict that it has not noticed yet. After a proxy's, the merge may still be running.
        500 if said == NO_REASON => Some(Refusal::NotYet),
        405 if said.contains("try again later") || said.contains("work in progress") => Some(Refusal::NotYet),
        405 if said.contains("behind the base") => Some(Refusal::Behind),
        405 if said.contains("user not allowed") || said.contains("merge style") => Some(Refusal::NotAllowed),
        405 => Some(Refusal::BranchRules),
        403 | 404 | 422 => Some(Refusal::NotAllowed),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Code;

    #[test]
    fn a_refused_merge_is_told_by_giteas_words() {
        for (status, said, expected) in [
            (409, "head out of date", Some(Refusal::HeadMoved)),
            (409, "merge push out of date", Some(Refusal::NotYet)),
            (409, "PushRejected with remote message: the head is unsigned", Some(Refusal::BranchRules)),
            (500, NO_REASON, Some(Refusal::NotYet)),
            (500, "a page that is not JSON", None),
        ] {
            let error = Error::new(Code::Rejected, "Gitea refused POST /repos/a/head").refused_with(status, said);
            assert_eq!(merge_refusal(&error), expected, "{said}");
        }
    }
}
