//! Takes verified work to the forge: one commit, and a new pull request or a comment on the open one.

use jiff::Timestamp;
use rules::change::{Applied, Change, NewPull, PullEdit};
use rules::model::{CommitSha, Fingerprints, Mark, Marker, PullNumber, PullState, RoundRecord};
use rules::runner::description::{Description, commit_message, split_below_marker};
use rules::runner::follow::digest_of_checks;
use rules::runner::history::CommitKind;
use rules::runner::message::Scope;
use rules::runner::outcome::{Halt, InReview};
use rules::runner::wording::Pass;
use rules::runner::{FixReason, UpdateReason, Work, branches, wording};
use rules::text::{self, Post};

use super::claimed::Claimed;
use super::note::FinishedWork;
use super::pushing::onto_branch;
use super::stop::Flow;
use super::write::{End, Writing};
use crate::error::{Error, Result};
use crate::workshop::{Pushed, RefChange, Refs, Tree, ref_of};

impl Writing<'_> {
    /// Commits the verified `tree`, pushes it to the issue's branch, and opens a pull request or comments on the open
    /// one. Returns [`End::Outdated`] if a push by somebody else means that the work needs a new start.
    pub async fn publish(&self, tree: &Tree, pass: Pass) -> Flow<End> {
        let job = self.claimed.job;
        let pull = self.claimed.pull();
        let git = self.git;
        let start = &self.note.start;
        job.enter_step("publish");
        let fetched = job.with_retries(async || git.fetch().await).await?;
        job.with_retries(async || self.claimed.check_claim().await.map(drop)).await?;
        if let Some(pull) = pull {
            let status =
                job.with_retries(async || job.session()?.forge().pull_status(&job.queue.repo.pull(pull)).await).await?;
            if status.state != PullState::Open {
                return Err(Halt::Interrupted(wording::PULL_CHANGED.into()));
            }
        }
        if fetched.refs.branch(&start.branch) != start.branch_head.as_ref()
            || start.is_undermined(git, &fetched).await?
        {
            return Ok(End::Outdated);
        }

        // Only now, since the gate takes the commit's date for the time of the push.
        let commit = self.commit(tree).await?;
        let mut changes =
            onto_branch(self.claimed.issue.number, start, &fetched.refs, commit.clone(), CommitKind::Published);
        let record = self.move_finished_record(&fetched.refs, &commit).await?;
        changes.extend(record.clone());
        let verified = wording::verified(&job.public(&job.queue.runner.verify_command), pass);
        let push = async || match job.push_work(git, &changes).await? {
            // An earlier try may have landed, and lost its answer.
            Pushed::Moved if git.fetch().await?.refs.branch(&start.branch) == Some(&commit) => Ok(Pushed::Done),
            pushed => Ok(pushed),
        };
        let in_review = match (job.with_retries(push).await?, pull) {
            (Pushed::Done, Some(pull)) => self.report_push(pull, &commit, &verified).await?,
            (Pushed::Done, None) => self.open_pull(&verified).await?,
            (Pushed::Moved, _) => return Ok(End::Outdated),
            // A forge refuses a branch for being behind, when a workflow has changed on the base.
            (Pushed::Refused(_), _) if fetched.base != start.base => return Ok(End::Outdated),
            (Pushed::Refused(said), _) => return Err(Halt::Paused(job.explain_refusal(git, &said).await?)),
        };
        if let Some(RefChange::Advance { name, to }) = record {
            // If this fails, the record goes with the branch.
            _ = git.push(&[RefChange::Delete { name, at: to }]).await;
        }
        if let Some((_, findings)) = self.findings.as_ref().filter(|(of, _)| of == tree) {
            let posting = async {
                let mut circumstances = self.claimed.circumstances(git, &fetched, &self.conversation).await?;
                circumstances.is_part |= matches!(self.record.writeup.scope, Some(Scope::Part(_)));
                self.claimed.post_evidence(in_review.pull, &commit, findings, circumstances).await
            };
            // The work is published whatever happens here. A later claim makes up for a comment that is missing.
            if let Err(halt) = posting.await {
                job.say(&format!("its evidence is not posted yet: {}", halt.line()));
            }
        }
        Ok(End::InReview(in_review))
    }

    /// Prepares the ref change that points the record of finished work at `commit`, if this claim found the work
    /// finished on the forge. Otherwise the change deletes any old record. Such work has no workspace to say that it is
    /// finished, so its record must last until the pull request reports the push, or a crash in between would cost an
    /// agent's run.
    async fn move_finished_record(&self, refs: &Refs, commit: &CommitSha) -> Result<Option<RefChange>> {
        let work =
            self.was_finished_before().then(|| FinishedWork { commit: commit.clone(), finished: self.finished() });
        self.claimed.job.record_finished_work(self.git, refs, self.note.issue, work).await
    }

    /// Makes the commit that publishes `tree`, without pushing it. A new one is needed even if an earlier attempt saved
    /// the same files, since that commit is marked as unverified.
    pub async fn commit(&self, tree: &Tree) -> Result<CommitSha> {
        let job = self.claimed.job;
        let start = &self.note.start;
        let writeup = &self.record.writeup;
        let is_whole_change = self.claimed.pull().is_none() || start.is_replaced_by(CommitKind::Published);
        let said = if is_whole_change { writeup.description.clone() } else { writeup.reply() };
        let message = commit_message(&self.title()?, &said, job.session()?.forge().scrubber());
        start.commit_for_branch(self.git, tree, &message, CommitKind::Published, job.forge_now()).await
    }

    /// The agent's title, or else the pull request's or the issue's.
    fn title(&self) -> Result<String> {
        let session = self.claimed.job.session()?;
        let proposed = self.record.writeup.title.as_ref();
        Ok(proposed.map_or(self.note.title.clone(), |title| {
            wording::title(title, self.note.issue, session.forge().scrubber())
        }))
    }

    fn to_post(&self, description: &Description) -> Result<(Post, Marker)> {
        let job = self.claimed.job;
        description.to_post(job.env.read(|tx| tx.bill(&self.claimed.issue))?, job.session()?.forge().scrubber())
    }

    /// Opens the pull request, with the agent's description, the `verified` sentence and the cost so far.
    async fn open_pull(&self, verified: &str) -> Flow<InReview> {
        let writeup = &self.record.writeup;
        let description = Description {
            issue: self.note.issue,
            text: self.with_left_out(&writeup.description),
            scope: writeup.scope.clone().unwrap_or(Scope::Whole),
            reverts: None,
            verified: verified.into(),
            record: self.round_record(),
        };
        let (text, marker) = &self.to_post(&description)?;
        let title = &self.title()?;
        let new = NewPull { branch: &self.note.start.branch, base: &self.git.base_branch, title, text, marker };
        let Applied::Pull(pull) = self.claimed.send(Change::OpenPull(new), "publish").await? else {
            return Err(Error::unreadable("the forge did not show the pull request that it took").into());
        };
        let summary = if writeup.title.is_some() { title } else { &description.text };
        let mut in_review = in_review(pull, summary);
        if !writeup.answer.is_empty() && writeup.answer != writeup.description {
            in_review.summary += &format!("\n\n{}", wording::message(&writeup.answer));
        }
        Ok(in_review)
    }

    /// Comments on the pull request that `commit` was pushed. The marker says whether it ends a fix round or is an
    /// update that needed no agent.
    async fn report_push(&self, pull: PullNumber, commit: &CommitSha, verified: &str) -> Flow<InReview> {
        let Claimed { job, work, .. } = self.claimed;
        let from = self.note.start.parents[0].clone();
        let (summary, mark) = match work {
            _ if self.record.writeup.is_by_agent() => {
                let record = self.bring_text_up_to_date(pull, Some(verified)).await?;
                (self.with_left_out(&self.record.writeup.reply()), self.end_of_round(commit.clone(), None, record))
            }
            Work::Update(UpdateReason::BranchRule) => (wording::update(work).into(), Mark::BranchUpdated { from }),
            _ => (wording::update(work).into(), Mark::BaseMerged { from, to: commit.clone() }),
        };
        let text = wording::pushed(&summary, commit, verified, job.session()?.forge().scrubber())?;
        self.claimed.comment_on(pull, &text, mark).await?;
        Ok(in_review(pull, &summary))
    }

    /// Ends a fix round in which the agent changed no file: deletes any draft, and posts the agent's message on the
    /// pull request.
    pub async fn answer_with_no_change(&self) -> Flow<InReview> {
        let Claimed { job, work, .. } = self.claimed;
        let Some(pull) = self.claimed.pull() else { unreachable!("only a fix round is answered") };
        job.with_retries(async || self.drop_draft().await).await?;
        let record = self.bring_text_up_to_date(pull, None).await?;
        let is_retitled = !record.title.is_empty();
        let no_fix_for = match work {
            Work::Fix(FixReason::Checks(names)) if !is_retitled => Some(digest_of_checks(names)),
            _ => None,
        };
        let summary = self.with_left_out(&self.record.writeup.reply());
        let text = wording::pushed_nothing(&summary, is_retitled, job.session()?.forge().scrubber())?;
        let mark = self.end_of_round(self.note.start.parents[0].clone(), no_fix_for, record);
        self.claimed.comment_on(pull, &text, mark).await?;
        Ok(in_review(pull, &summary))
    }

    /// Gives the pull request the agent's title and description, but for what a person has edited, and returns the
    /// round's record. `verified` is given if the round has pushed.
    async fn bring_text_up_to_date(&self, pull: PullNumber, verified: Option<&str>) -> Flow<RoundRecord> {
        let Claimed { job, open_pull, .. } = self.claimed;
        let writeup = &self.record.writeup;
        let mut record = self.round_record();
        let now =
            job.with_retries(async || job.session()?.forge().pull_as_issue(&job.queue.repo.pull(pull)).await).await?;

        let is_persons_title = open_pull.as_ref().is_some_and(|pull| pull.has_persons_title || pull.title != now.title);
        let title =
            Some(self.title()?).filter(|title| writeup.title.is_some() && !is_persons_title && *title != now.title);
        record.title = title.iter().collect();

        let mut description = None;
        match Description::unless_edited(&now.body) {
            Some(mut ours) if verified.is_some() || writeup.is_redescribed || writeup.scope.is_some() => {
                if verified.is_some() || writeup.is_redescribed {
                    ours.text.clone_from(&writeup.description);
                }
                ours.scope = writeup.scope.clone().unwrap_or(ours.scope);
                ours.verified = verified.map_or(ours.verified, Into::into);
                description = Some(self.to_post(&ours)?);
            }
            // The person's text may close an issue that the agent says is not done.
            None if matches!(writeup.scope, Some(Scope::Part(_))) => {
                record.waits_since = Some(job.forge_now().as_second())
            }
            _ => {}
        }
        if title.is_some() || description.is_some() {
            let description = description.as_ref().map(|(text, marker)| (text, marker));
            self.claimed
                .send(
                    Change::EditPull(PullEdit {
                        pull,
                        title: title.as_deref(),
                        description,
                        added_below: split_below_marker(&now.body).1,
                    }),
                    "answer",
                )
                .await?;
        }
        Ok(record)
    }

    /// What this round's agent was given.
    fn round_record(&self) -> RoundRecord {
        let findings = match self.claimed.work {
            Work::Fix(FixReason::BotFindings(findings)) if !self.was_finished_before() => &findings[..],
            _ => &[],
        };
        RoundRecord {
            heard: Some(self.record.heard.clone()),
            waits_since: self.record.wait_since.map(Timestamp::as_second),
            threads: findings.iter().map(|finding| &finding.thread).collect(),
            title: Fingerprints::default(),
        }
    }

    /// Deletes the draft branch that this work started from, if any. The agent has undone its changes, and a later
    /// round must not bring them back.
    async fn drop_draft(&self) -> Result<()> {
        let start = &self.note.start;
        let Some(at) = start.draft.clone() else { return Ok(()) };
        self.git.push(&[RefChange::Delete { name: ref_of(&branches::draft_of(&start.branch)), at }]).await.map(drop)
    }

    /// The mark that records a finished fix round, with `sha` as the head. `no_fix_for` is the digest of the failed
    /// checks for which the agent found nothing to change.
    fn end_of_round(&self, sha: CommitSha, no_fix_for: Option<String>, record: RoundRecord) -> Mark {
        let work = self.claimed.work;
        let conflict = match work {
            Work::Fix(FixReason::Conflict) => true,
            Work::Update(_) => !self.note.start.conflicts.is_empty(),
            _ => false,
        };
        let last_said = self.claimed.pull().and_then(|pull| self.conversation.last_said_on(pull)).unwrap_or_default();
        let up_to = (*work == Work::Fix(FixReason::Words)).then(|| last_said.as_second());
        Mark::Answered { sha, up_to, conflict, no_fix_for, record }
    }
}

/// The result for the handoff, with only the first paragraph of `summary`. The whole summary is on the pull request.
fn in_review(pull: PullNumber, summary: &str) -> InReview {
    InReview { pull, summary: text::clip(summary.split("\n\n").next().unwrap_or_default(), 500) }
}
