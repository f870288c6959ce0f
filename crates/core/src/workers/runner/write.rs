//! An agent writes: for a new issue, or in a fix round. The runner verifies, commits, pushes and tells.

use rules::change::{Applied, Change, NewPull};
use rules::model::{CommitSha, IssueNumber, Mark, Marker, PullState};
use rules::pick::brief::Brief;
use rules::runner::outcome::Outcome;
use rules::runner::prompt::{Assignment, Feedback, Situation};
use rules::runner::rest::{Cause, Fault};
use rules::runner::round::{Changes, Next, after_agent};
use rules::runner::wording;
use rules::text;

use super::claimed::Claimed;
use super::job::{Fetched, Flow, Git};
use super::saving::{Holder, Note, Withheld, onto_branch};
use super::watch::Failure;
use crate::error::{Error, Result};
use crate::workshop::{NewCommit, Pushed, Tree, Workspace};

/// One claim's work in one workspace.
struct Writing<'w> {
    claimed: &'w Claimed<'w>,
    git: &'w Git<'w>,
    base: &'w CommitSha,
    workspace: &'w dyn Workspace,
    note: Note,
    situation: Situation,
    is_base_known_good: bool,
}

impl Claimed<'_> {
    pub async fn write(&self) -> Flow<Outcome> {
        let job = self.job;
        let preparing = async {
            let git = job.git().await?;
            let fetched = self.fetch_without_merged_branch(&git).await?;
            let start = job.find_start(&git, &fetched, self.work).await?;
            let (brief, failed_checks) = (self.brief().await?, self.failed_checks().await?);
            let workspace = git.mirror.check_out(&start.commit, &start.branch).await?;
            Ok::<_, Error>((git, fetched.base, start, brief, failed_checks, workspace))
        };
        let (git, base, start, brief, failed_checks, workspace) = job.stop.unless_ordered(preparing).await??;
        let situation = Situation {
            has_earlier_work: start.has_earlier_work(),
            conflicts: start.conflicts.clone(),
            failed_checks,
            ..Situation::default()
        };
        let title = wording::title(&self.thread.issue.title, job.issue.number, job.line()?.forge().scrubber());
        let note = Note { issue: job.issue.number, title, has_pull: self.pull.is_some(), start, frozen: None };
        let mut writing = Writing {
            claimed: self,
            git: &git,
            base: &base,
            workspace: &*workspace,
            note,
            situation,
            is_base_known_good: false,
        };
        let (Ok(outcome) | Err(outcome)) = Box::pin(writing.work(&brief)).await;
        Ok(self.put_away(&git, &*workspace, outcome).await)
    }

    /// An issue that was reopened starts afresh.
    async fn fetch_without_merged_branch(&self, git: &Git<'_>) -> Result<Fetched> {
        let fetched = git.fetch().await?;
        if self.pull.is_none() && self.job.remove_branch_if_merged(git, &fetched.refs, self.job.issue.number).await? {
            return git.fetch().await;
        }
        Ok(fetched)
    }

    pub async fn brief(&self) -> Result<Brief> {
        self.job.line()?.lookup().brief(&self.thread.issue, &self.thread.discussion.comments).await
    }

    /// Saves whatever was not published, and gives the outcome with anything that a person should know about that.
    async fn put_away(&self, git: &Git<'_>, workspace: &dyn Workspace, outcome: Outcome) -> Outcome {
        let holder = if matches!(outcome, Outcome::Lost(_)) { Holder::Anybody } else { Holder::We };
        let save = async || match outcome {
            Outcome::InReview { .. } => workspace.remove().await.map(|()| None),
            _ => self.job.save_work(git, workspace, holder).await,
        };
        let saved = self.job.persist(save).await;
        match saved {
            Ok(None) => outcome,
            Ok(Some(Withheld { reason, folder })) => {
                self.job.say(&wording::kept(&folder));
                outcome.with_kept_workspace(&reason, &folder)
            }
            Err(failure) => {
                let reason = format!("an agent's work is not saved yet: {}", failure.reason());
                self.job.runner.rest(&self.job.queue, Fault { cause: Cause::Machine, reason });
                outcome
            }
        }
    }
}

impl Writing<'_> {
    async fn work(&mut self, brief: &Brief) -> Flow<Outcome> {
        let Claimed { job, work, thread, .. } = self.claimed;
        let settings = &job.queue.runner;
        if let Some(failure) = job.set_up(self.workspace).await? {
            self.check_base().await?;
            self.situation.setup_failure = Some(failure.output);
        }
        if !settings.setup_command.is_empty() {
            self.workspace.set_aside_setup().await?;
        }
        self.note.write_to(self.workspace)?;

        let assignment = Assignment { issue: &job.issue, title: &thread.issue.title, brief, work, settings };
        let (mut has_had_objection, mut failed_verifies) = (false, 0);
        loop {
            let is_first_go = self.situation.feedback.is_none();
            let task = if is_first_go { work.task().unwrap_or_default() } else { "fix" };
            let message =
                job.run_agent(self.workspace, &settings.writer, task, assignment.for_writer(&self.situation)).await?;
            let inspected = job.inspect(self.git, self.workspace, &self.note.start).await?;
            let changes = match &inspected {
                Ok(tree) if *tree == self.note.start.idle_tree => Changes::None,
                Ok(_) => Changes::Some,
                Err(objections) => Changes::NotToBePushed(objections.clone()),
            };
            match (after_agent(work, &message, changes, has_had_objection), inspected) {
                (Next::Answer, _) => return self.answer(&message, None).await,
                (Next::Withhold(objections), _) => return Ok(Outcome::Paused(wording::objections(&objections))),
                (Next::Object(objections), _) => {
                    has_had_objection = true;
                    self.situation.feedback = Some(Feedback::Objections(objections));
                }
                (Next::Verify, Ok(tree)) => {
                    let Some(failure) = self.verify(&tree).await? else { return self.publish(&tree, &message).await };
                    self.check_base().await?;
                    failed_verifies += 1;
                    if failed_verifies > job.queue.pipeline.max_fix_rounds {
                        return Ok(Outcome::Failed(failure.explained()));
                    }
                    self.thaw().await?;
                    self.situation.feedback = Some(Feedback::VerifyFailed(failure.output));
                }
                (Next::PauseUnchanged, _) => return Ok(Outcome::Asked(wording::changed_nothing(&message))),
                (Next::Ask | Next::Verify, _) => return Ok(Outcome::Asked(wording::message(&message))),
            }
        }
    }

    async fn check_base(&mut self) -> Flow<()> {
        if !std::mem::replace(&mut self.is_base_known_good, true) {
            self.claimed.job.check_base(self.git, self.base).await?;
        }
        Ok(())
    }

    /// From here on `tree` is the agent's work, whatever the commands do to the files.
    async fn verify(&mut self, tree: &Tree) -> Flow<Option<Failure>> {
        let job = self.claimed.job;
        self.note.frozen = Some(tree.clone());
        self.note.write_to(self.workspace)?;
        if self.situation.setup_failure.is_some()
            && let Some(failure) = job.set_up(self.workspace).await?
        {
            return Ok(Some(failure));
        }
        job.verify(self.workspace).await
    }

    async fn thaw(&mut self) -> Result<()> {
        self.workspace.restore().await?;
        self.note.frozen = None;
        self.note.write_to(self.workspace)
    }

    async fn publish(&self, tree: &Tree, message: &str) -> Flow<Outcome> {
        let Claimed { job, pull, .. } = self.claimed;
        job.enter_step("publish");
        let commit = self.commit(tree).await?;
        job.persist(async || self.claimed.fence().await.map(drop)).await?;
        if let Some(pull) = *pull {
            let status =
                job.persist(async || job.line()?.forge().pull_status(&job.queue.repo.issue(pull)).await).await?;
            if status.state != PullState::Open {
                return Ok(Outcome::Interrupted(wording::PULL_CHANGED.into()));
            }
        }
        let changes = onto_branch(&self.note.start, commit.clone());
        match job.persist(async || self.git.mirror.push(&changes).await).await? {
            Pushed::Done if pull.is_some() => self.answer(message, Some(&commit)).await,
            Pushed::Done => self.open_pull(message).await,
            Pushed::Moved => Ok(Outcome::Interrupted(wording::BRANCH_MOVED.into())),
            Pushed::Refused(said) => Ok(Outcome::Paused(job.explain_refusal(self.git, self.base, &said).await?)),
        }
    }

    async fn commit(&self, tree: &Tree) -> Result<CommitSha> {
        let Note { start, title, .. } = &self.note;
        let at = self.claimed.job.forge_now();
        // Also where an earlier attempt had done it all: its commit is called unfinished, and may not have had CI.
        self.git.mirror.commit(NewCommit { tree: Some(tree), parents: &start.parents, message: title, at }).await
    }

    async fn open_pull(&self, message: &str) -> Flow<Outcome> {
        let job = self.claimed.job;
        let (issue, bill) = (job.issue.number, job.env.read(|tx| tx.bill(&job.issue))?);
        let new = NewPull {
            branch: &self.note.start.branch,
            base: &self.git.base_branch,
            title: &self.note.title,
            text: &wording::pull_body(message, issue, &job.queue, bill, job.line()?.forge().scrubber())?,
            marker: &Marker::Pipeline(Mark::Opened { issue }),
        };
        let Applied::Pull(pull) = self.claimed.send(Change::OpenPull(new), "publish").await? else {
            return Err(Error::unreadable("the forge did not show the pull request that it took").into());
        };
        job.runner.state.borrow_mut().tally.pull_requests_opened += 1;
        Ok(in_review(pull, message))
    }

    /// `pushed` is `None` where the agent changed nothing.
    async fn answer(&self, message: &str, pushed: Option<&CommitSha>) -> Flow<Outcome> {
        let Claimed { job, work, pull, .. } = self.claimed;
        let Some(pull) = *pull else { unreachable!("only a fix round is answered") };
        let text = wording::answer(message, pushed, &job.queue, job.line()?.forge().scrubber())?;
        let sha = pushed.unwrap_or(&self.note.start.parents[0]).clone();
        let up_to = work.remarks().last().map(|remark| remark.at.as_second());
        self.claimed.comment_on(pull, &text, Mark::Answered { sha, up_to }).await?;
        Ok(in_review(pull, message))
    }
}

/// The whole message is on the pull request.
fn in_review(pull: IssueNumber, message: &str) -> Outcome {
    let message = wording::message(message);
    Outcome::InReview { pull, summary: text::clip(message.split("\n\n").next().unwrap_or_default(), 500) }
}
