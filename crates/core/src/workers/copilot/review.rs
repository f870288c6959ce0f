//! `issue_review`: shows a finished pull request to the agent, and records its verdict. Only a tick merges.

use jiff::SignedDuration;
use rules::copilot::{Snapshot, wording};
use rules::gate::{Head, Pull, ci, latest_verdict};
use rules::model::{IssueNumber, Mark, SessionId, Verdict};
use rules::settings::Reviewer;
use rules::text;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Pipeline;
use super::diff::{Diff, MOST_PAGES, PAGE_CHARACTERS};
use crate::error::{Code, Error, Result};
use crate::forge::{Forge, IssueReader, PullReader};

const REMEMBER_SHOWN: SignedDuration = SignedDuration::from_hours(24);
const CHECKS_SHOWN: usize = 50;
const THREADS_SHOWN: usize = 20;
const SHORTEST_SHA: usize = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum ReviewAction {
    Show,
    Approve,
    RequestChanges,
}

pub enum ReviewRequest {
    /// Pages after the first name the commit that the first was of.
    Show {
        page: usize,
        head_sha: Option<String>,
    },
    Judge {
        verdict: Verdict,
        head_sha: String,
        findings: Option<String>,
    },
}

impl Pipeline<'_> {
    pub async fn review(&self, reviewer: &SessionId, number: IssueNumber, request: &ReviewRequest) -> Result<Value> {
        let snapshot = self.observe(number).await?;
        let finished = snapshot.finished_pull().map(|pull| &pull.facts).zip(snapshot.head.as_ref());
        let (pull, head) = finished.ok_or_else(|| {
            Error::new(
                Code::InvalidArgument,
                format!("{} has no finished pull request, or is paused", self.key(number)),
            )
            .hint("There is nothing to review.")
        })?;
        if snapshot.lacks_approval {
            let problem =
                format!("{} is by an outsider, and no maintainer has approved its present text", self.key(number));
            return Err(Error::new(Code::Forbidden, problem)
                .hint("Do not review it. A maintainer must read the issue and apply the queue's label again."));
        }
        let mut result = json!({
            "repo": self.queue.repo, "issue_number": number, "pull_request": pull.number(), "head_sha": head.status.head,
        });
        let named = match request {
            ReviewRequest::Show { head_sha, .. } => head_sha.as_ref(),
            ReviewRequest::Judge { head_sha, .. } => Some(head_sha),
        };
        if named.is_some_and(|named| {
            named.len() < SHORTEST_SHA || !head.status.head.as_str().starts_with(&named.to_lowercase())
        }) {
            return Err(head_moved());
        }
        let details = match request {
            ReviewRequest::Show { page, .. } => {
                let details = self.show(&snapshot, pull, head, *page).await?;
                let key = self.shown_key(reviewer, head, *page);
                self.worker.env.write(|tx| tx.cache(&key, &true, tx.now + REMEMBER_SHOWN))?;
                details
            }
            ReviewRequest::Judge { verdict, findings, .. } => {
                if *verdict == Verdict::Approve {
                    self.require_every_page_shown(reviewer, pull, head).await?;
                }
                self.judge(&snapshot, pull, head, *verdict, findings.as_deref()).await?
            }
        };
        details.into_iter().for_each(|(key, value)| result[key] = value);
        Ok(result)
    }

    async fn pages(&self, pull: &Pull, head: &Head) -> Result<Vec<String>> {
        let diff = self.diff(pull.number(), &head.status).await?;
        // The list of files names no commit, so only this shows that it is the one that `head_sha` names.
        if self.worker.github.pull_status(&self.key(pull.number())).await?.head != head.status.head {
            return Err(head_moved());
        }
        match diff {
            Diff::Pages(pages) => Ok(pages),
            Diff::TooLarge => {
                let limit = MOST_PAGES * PAGE_CHARACTERS;
                let problem = format!("the diff has over {limit} characters, or parts that GitHub does not show");
                Err(Error::new(Code::TooLong, problem).hint("Give no verdict. A person must review it on GitHub."))
            }
        }
    }

    fn shown_key(&self, reviewer: &SessionId, head: &Head, page: usize) -> String {
        format!("shown {} {} page {page} to {reviewer}", self.queue.repo, head.status.head)
    }

    /// For a diff of several pages. One page comes with the `head_sha` that a verdict needs.
    async fn require_every_page_shown(&self, reviewer: &SessionId, pull: &Pull, head: &Head) -> Result<()> {
        let pages = self.pages(pull, head).await?.len();
        if pages <= 1 {
            return Ok(());
        }
        for page in 1..=pages {
            if self.worker.env.read(|tx| tx.cached::<bool>(&self.shown_key(reviewer, head, page)))?.is_none() {
                let problem = format!("the diff has {pages} pages, and you have not been shown them all");
                return Err(Error::new(Code::InvalidArgument, problem).hint(format!(
                    "Nothing was recorded. Call issue_review with action show, page {page} and this head_sha."
                )));
            }
        }
        Ok(())
    }

    async fn show(
        &self,
        snapshot: &Snapshot,
        pull: &Pull,
        head: &Head,
        page: usize,
    ) -> Result<Vec<(&'static str, Value)>> {
        let diff = self.pages(pull, head).await?;
        let pages = diff.len();
        let shown = diff.get(page - 1).ok_or_else(|| {
            Error::new(Code::InvalidArgument, format!("the diff has {}", text::count(pages, "page")))
                .hint("Read any page that you have not seen, then give your verdict.")
        })?;
        let mut details = Vec::new();
        if page == 1 {
            let comments = self.worker.github.comments(&self.key(snapshot.issue.number)).await?;
            let checks = ci::results(&head.reports)
                .into_iter()
                .take(CHECKS_SHOWN)
                .map(|check| json!({"name": text::line(&check.name, 100), "result": check.outcome}));
            details.push(("title", text::title(&snapshot.issue.title).into()));
            details.push(("brief", json!(self.worker.lookup(self.queue).brief(&snapshot.issue, &comments).await?)));
            details.push(("checks", checks.collect()));
            details.push(("open_threads", self.threads(head).await?));
        }
        let next = if page < pages {
            format!("Call issue_review with action show, page {} and this head_sha.", page + 1)
        } else {
            "Call issue_review with action approve or request_changes, and this head_sha.".into()
        };
        details.extend([
            ("diff", shown.as_str().into()),
            ("page", page.into()),
            ("pages", pages.into()),
            ("next", next.into()),
        ]);
        Ok(details)
    }

    /// Each by its first comment, if a bot or a trusted person wrote that.
    async fn threads(&self, head: &Head) -> Result<Value> {
        let mut threads = Vec::new();
        for (thread, first) in
            head.status.open_threads().filter_map(|thread| Some((thread, thread.comments.first()?))).take(THREADS_SHOWN)
        {
            let author = first.author.as_ref();
            let is_trusted = author.is_some_and(|author| author.is_bot())
                || self.worker.lookup(self.queue).is_trusted(author.map(|author| &author.login)).await?;
            let said = is_trusted.then(|| text::clip(&text::clean(&first.body), 500));
            threads.push(json!({
                "path": text::line(&thread.path, 200), "author": author.map(|author| &author.login), "text": said,
            }));
        }
        Ok(threads.into())
    }

    async fn judge(
        &self,
        snapshot: &Snapshot,
        pull: &Pull,
        head: &Head,
        verdict: Verdict,
        findings: Option<&str>,
    ) -> Result<Vec<(&'static str, Value)>> {
        let (sha, invalid) = (&head.status.head, |problem: String| Error::new(Code::InvalidArgument, problem));
        if self.queue.pipeline.review != Reviewer::Agent {
            return Err(invalid("this queue's setting `review` is not `agent`".into())
                .hint("Tell the user what you found instead."));
        }

        if findings.is_some_and(|findings| findings.chars().count() > wording::FINDINGS_LIMIT) {
            return Err(Error::new(
                Code::TooLong,
                format!("`findings` may have {} characters", wording::FINDINGS_LIMIT),
            )
            .hint("Shorten them."));
        }
        let deduped =
            latest_verdict(pull, &head.status, &snapshot.me).is_some_and(|earlier| earlier.verdict == verdict);
        if !deduped {
            let comment = wording::verdict(verdict, sha, findings, self.worker.github.scrubber())?;
            self.say(pull.number(), &comment, Mark::Verdict { pr: pull.number(), sha: sha.clone(), verdict }).await?;
        }
        Ok(vec![("action", json!(verdict)), ("deduped", deduped.into())])
    }
}

fn head_moved() -> Error {
    Error::new(Code::HeadMoved, "that is not the pull request's head commit, or no longer")
        .hint("Nothing was recorded. Call issue_review with action show and no page, and review what it gives.")
}
