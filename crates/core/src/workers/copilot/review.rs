//! `issue_review`: shows a finished pull request to the agent, and records its verdict. Only a tick merges.

use jiff::SignedDuration;
use rules::change::{Change, CommentTarget, Why};
use rules::copilot::{CopilotPull, Snapshot, wording};
use rules::gate::diff::DIFF_LIMIT;
use rules::gate::{Head, Pull, ci, latest_verdict};
use rules::model::{Actor, CommitSha, IssueNumber, Login, Mark, Marker, Outcome, PullNumber, Repo, SessionId, Verdict};
use rules::pick::brief::Brief;
use rules::settings::Reviewer;
use rules::text;
use serde::{Deserialize, Serialize};

use super::Pipeline;
use crate::engine::{IssueLock, LOCK_PATIENCE, Outbox};
use crate::error::{Code, Error, Result};
use crate::lookup::Lookup;

const REMEMBER_SHOWN: SignedDuration = SignedDuration::from_hours(24);
const CHECKS_SHOWN: usize = 50;
const THREADS_SHOWN: usize = 20;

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

#[derive(Serialize)]
pub struct Reviewed {
    repo: Repo,
    issue_number: IssueNumber,
    pull_request: PullNumber,
    head_sha: CommitSha,
    #[serde(flatten)]
    answer: Answer,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Answer {
    Shown {
        #[serde(flatten)]
        background: Option<Box<Background>>,
        diff: String,
        page: usize,
        pages: usize,
        next: String,
    },
    Judged {
        action: Verdict,
        deduped: bool,
    },
}

/// What comes with the first page.
#[derive(Serialize)]
struct Background {
    title: String,
    brief: Brief,
    checks: Vec<ShownCheck>,
    open_threads: Vec<ShownThread>,
}

#[derive(Serialize)]
struct ShownCheck {
    name: String,
    result: Outcome,
}

#[derive(Serialize)]
struct ShownThread {
    path: String,
    author: Option<Login>,
    /// Of its first comment, if a bot or a trusted person wrote that.
    text: Option<String>,
}

/// One reviewer's look at one finished pull request.
struct Sitting<'a> {
    lookup: Lookup<'a>,
    reviewer: SessionId,
    snapshot: &'a Snapshot,
    pull: &'a Pull,
    head: &'a Head,
}

impl Pipeline<'_> {
    pub async fn review(&self, outbox: Outbox<'_>, number: IssueNumber, request: &ReviewRequest) -> Result<Reviewed> {
        let key = self.lookup.key(number);
        let snapshot = self.observe(number).await?;
        let (Some(CopilotPull { facts: pull, .. }), Some(head)) = (snapshot.finished_pull(), &snapshot.head) else {
            let problem = format!("{key} has no finished pull request, or is paused");
            return Err(Error::new(Code::InvalidArgument, problem).hint("There is nothing to review."));
        };
        if snapshot.issue_lacks_approval {
            let problem = format!("{key} is by an outsider, and no maintainer has approved its present text");
            return Err(Error::new(Code::Forbidden, problem)
                .hint("Do not review it. A maintainer must read the issue and apply the queue's label again."));
        }

        let reviewer = outbox.caller().own_id();
        let sitting = Sitting { lookup: self.lookup, reviewer, snapshot: &snapshot, pull, head };
        let answer = match request {
            ReviewRequest::Show { page, head_sha } => {
                if let Some(named) = head_sha {
                    sitting.check_is_head(named)?;
                }
                sitting.show(*page).await?
            }
            ReviewRequest::Judge { verdict, head_sha, findings } => {
                sitting.check_is_head(head_sha)?;
                sitting.judge(outbox, *verdict, findings.as_deref()).await?
            }
        };
        let head_sha = head.status.head.clone();
        Ok(Reviewed { repo: key.repo, issue_number: number, pull_request: pull.number(), head_sha, answer })
    }
}

impl Sitting<'_> {
    fn check_is_head(&self, named: &str) -> Result<()> {
        if self.head.status.head.is_named_by(named) { Ok(()) } else { Err(head_moved()) }
    }

    async fn show(&self, page: usize) -> Result<Answer> {
        let mut diff = self.diff_pages().await?;
        let pages = diff.len();
        if page > pages {
            return Err(Error::new(Code::InvalidArgument, format!("the diff has {}", text::count(pages, "page")))
                .hint("Read any page that you have not seen, then give your verdict."));
        }
        let background = if page == 1 { Some(Box::new(self.background().await?)) } else { None };
        let next = if page < pages {
            format!("Call issue_review with action show, page {} and this head_sha.", page + 1)
        } else {
            "Call issue_review with action approve or request_changes, and this head_sha.".into()
        };
        self.lookup.env.write(|tx| tx.cache(&self.shown_key(page), &true, tx.now + REMEMBER_SHOWN))?;
        Ok(Answer::Shown { background, diff: diff.swap_remove(page - 1), page, pages, next })
    }

    async fn background(&self) -> Result<Background> {
        let issue = &self.snapshot.issue;
        let comments = self.lookup.forge.comments(&self.lookup.key(issue.number)).await?;
        let mut checks = Vec::new();
        for check in ci::results(&self.head.reports).iter().take(CHECKS_SHOWN) {
            checks.push(ShownCheck { name: text::line(&check.name, 100), result: check.outcome });
        }
        Ok(Background {
            title: text::title(&issue.title),
            brief: self.lookup.brief(issue, &comments).await?,
            checks,
            open_threads: self.open_threads().await?,
        })
    }

    async fn open_threads(&self) -> Result<Vec<ShownThread>> {
        let mut threads = Vec::new();
        for thread in self.head.status.open_threads().take(THREADS_SHOWN) {
            let Some(first) = thread.comments.first() else { continue };
            let author = first.author.as_ref().map(|author| author.login.clone());
            let is_by_bot = first.author.as_ref().is_some_and(Actor::is_bot);
            let is_trusted = is_by_bot || self.lookup.is_trusted(author.as_ref()).await?;
            let text = if is_trusted { Some(text::clip(&text::clean(&first.body), 500)) } else { None };
            threads.push(ShownThread { path: text::line(&thread.path, 200), author, text });
        }
        Ok(threads)
    }

    async fn diff_pages(&self) -> Result<Vec<String>> {
        let pages = self.lookup.diff_pages(self.pull.number(), &self.head.status).await?;
        // The list of files names no commit, so only this shows that it is the one that `head_sha` names.
        if self.lookup.forge.pull_status(&self.lookup.pull_key(self.pull.number())).await?.head != self.head.status.head
        {
            return Err(head_moved());
        }
        pages.ok_or_else(|| {
            let problem = format!("the diff has over {DIFF_LIMIT} characters, or parts that GitHub does not show");
            Error::new(Code::TooLong, problem).hint("Give no verdict. A person must review it on GitHub.")
        })
    }

    async fn judge(&self, outbox: Outbox<'_>, verdict: Verdict, findings: Option<&str>) -> Result<Answer> {
        let Lookup { env, forge, queue } = self.lookup;
        if verdict == Verdict::Approve {
            self.check_every_page_was_shown().await?;
        }
        if queue.gate.review != Reviewer::Agent {
            return Err(Error::new(Code::InvalidArgument, "this queue's setting `review` is not `agent`")
                .hint("Tell the user what you found instead."));
        }
        if findings.is_some_and(|findings| findings.chars().count() > wording::FINDINGS_LIMIT) {
            let problem = format!("`findings` may have {} characters", wording::FINDINGS_LIMIT);
            return Err(Error::new(Code::TooLong, problem).hint("Shorten them."));
        }
        let earlier = latest_verdict(self.pull, self.head, &self.snapshot.me);
        let deduped = earlier.is_some_and(|earlier| earlier.verdict == verdict);
        if !deduped {
            let pr = self.pull.number();
            let sha = self.head.status.head.clone();
            let text = wording::verdict(verdict, &sha, findings, forge.scrubber())?;
            let marker = Marker::Pipeline(Mark::Verdict { pr, sha, verdict });
            let lock = IssueLock::take(env, &self.lookup.key(self.snapshot.issue.number), LOCK_PATIENCE).await?;
            outbox
                .send(
                    &lock,
                    Change::Comment { on: CommentTarget::Pull(pr), text: &text, marker: &marker },
                    Why::Verdict,
                )
                .await?;
        }
        Ok(Answer::Judged { action: verdict, deduped })
    }

    /// For a diff of several pages. A single page comes with the `head_sha` that a verdict needs.
    async fn check_every_page_was_shown(&self) -> Result<()> {
        let pages = self.diff_pages().await?.len();
        if pages <= 1 {
            return Ok(());
        }
        for page in 1..=pages {
            if self.lookup.env.read(|tx| tx.cached::<bool>(&self.shown_key(page)))?.is_none() {
                let problem = format!("the diff has {pages} pages, and you have not been shown them all");
                return Err(Error::new(Code::InvalidArgument, problem).hint(format!(
                    "Nothing was recorded. Call issue_review with action show, page {page} and this head_sha."
                )));
            }
        }
        Ok(())
    }

    fn shown_key(&self, page: usize) -> String {
        let name =
            format!("shown {} {} page {page} to {}", self.lookup.queue.repo, self.head.status.head, self.reviewer);
        self.lookup.env.forge_key(&name)
    }
}

fn head_moved() -> Error {
    Error::new(Code::HeadMoved, "that is not the pull request's head commit, or no longer")
        .hint("Nothing was recorded. Call issue_review with action show and no page, and review what it gives.")
}
