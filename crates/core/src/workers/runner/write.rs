//! An agent writes: for a new issue, or in a fix round. The runner inspects and verifies its work, and `publish.rs`
//! takes it to the forge. Work that is finished already, and an update that git can make alone, need no agent.

use rules::model::digest;
use rules::pick::brief::Brief;
use rules::pick::in_review::pull_handed_in;
use rules::runner::outcome::{Halt, InReview};
use rules::runner::prompt::{Assignment, Feedback, Situation};
use rules::runner::rest::{Cause, Fault};
use rules::runner::round::{Changes, Next, after_agent, is_blocked};
use rules::runner::wording::Pass;
use rules::runner::{AgentTask, FixReason, Work, branches, wording};

use super::claimed::Claimed;
use super::git::{Fetched, Git};
use super::note::{Finished, Note};
use super::saving::{Extent, Withheld};
use super::stop::Flow;
use super::sweep;
use super::verify::Verification;
use crate::error::Result;
use crate::workshop::{PutAside, Tree, Workspace};

/// How often the work may be started under one claim. Each restart follows a push by somebody else.
const MOST_STARTS: usize = 5;

/// The state of the work from one [`Note::start`], until it is published or saved.
pub struct Writing<'w> {
    pub claimed: &'w Claimed<'w>,
    pub git: &'w Git<'w>,
    pub note: Note,
    /// The agents' last messages about this work, oldest first. It is empty if no agent was involved.
    pub messages: Vec<String>,
    brief: Brief,
    situation: Situation,
    /// The agent's workspace, which is only made once an agent is needed.
    workspace: Option<Box<dyn Workspace>>,
    keeping: Keeping,
    left_out: Vec<String>,
    has_had_objection: bool,
    is_base_known_good: bool,
}

/// What becomes of the workspace, unless its work is published.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Keeping {
    /// It is removed, since no agent has been in it.
    Nothing,
    /// Its work is pushed for a later attempt.
    SaveWork,
    /// It is kept whole for a person, since the agent has twice left changes that may not be pushed.
    Whole,
}

/// The result of an agent's work.
enum AgentResult {
    Change(Tree),
    /// In a fix round, it has found nothing to change.
    NoChange,
}

/// How the work from one start ends, unless it is halted.
pub enum End {
    InReview(InReview),
    /// Somebody has pushed meanwhile. The work is saved, and is then put on the new start.
    Outdated,
}

impl Claimed<'_> {
    /// Implements the issue, or does a fix round or an update, until the pull request is up to date. If somebody pushes
    /// meanwhile, it starts again on top of that, up to [`MOST_STARTS`] times in all.
    pub async fn write(&self) -> Flow<InReview> {
        let job = self.job;
        let git = job.stop.run(job.git()).await?;
        for starts_before in 0..MOST_STARTS {
            let fetched = job.stop.run(self.fetch_without_merged_branch(&git)).await?;
            // What the round is for, such as a failed check, was seen on another commit.
            if let Some(pull) = self.open_pull.as_ref().filter(|_| starts_before == 0)
                && fetched.refs.branch(&pull.branch) != Some(&pull.head)
            {
                return Ok(InReview { pull: pull.number, summary: wording::STILL_OPEN.into() });
            }
            let mut writing = job.stop.run(Box::pin(self.begin(&git, &fetched))).await?;
            let end = Box::pin(writing.work()).await;
            if let End::InReview(in_review) = Box::pin(writing.save_and_remove_workspace(end)).await? {
                return Ok(in_review);
            }
            job.say("somebody has pushed meanwhile, so the work is put on top of that");
        }
        Err(Halt::Interrupted(wording::BRANCH_MOVED.into()))
    }

    /// Fetches the repository. If the issue has no open pull request, a branch left by its merged one is deleted first,
    /// so that a reopened issue starts afresh.
    async fn fetch_without_merged_branch(&self, git: &Git<'_>) -> Result<Fetched> {
        let fetched = git.fetch().await?;
        if self.pull().is_none()
            && sweep::remove_branch_if_merged(self.job, git, &fetched.refs, self.issue.number).await?
        {
            return git.fetch().await;
        }
        Ok(fetched)
    }

    /// Reads what an agent is told about the issue and its discussion.
    pub async fn brief(&self) -> Result<Brief> {
        self.job.session()?.lookup(&self.job.queue).brief(&self.thread.issue, &self.thread.discussion.comments).await
    }

    /// Finds the start, any finished work and the failed checks, and sets up a [`Writing`] that has no workspace yet.
    async fn begin<'w>(&'w self, git: &'w Git<'w>, fetched: &Fetched) -> Flow<Writing<'w>> {
        let job = self.job;
        let branch = match &self.open_pull {
            Some(pull) => pull.branch.clone(),
            None => git.branch_of(&job.queue, &fetched.refs, self.issue.number).await?,
        };
        let brief = self.brief().await?;
        let finished = self.finished_summary(git, fetched, &branch, &brief).await?;
        // An update publishes no work but the pull request's own.
        let takes_draft = finished.is_some() || !matches!(self.work, Work::Update(_));
        let draft = fetched.refs.branch(&branches::draft_of(&branch)).filter(|_| takes_draft);
        let start = job.find_start(git, fetched, &branch, draft, self.work).await?;
        // The base may have got the same change meanwhile.
        let finished = finished.filter(|_| start.has_earlier_work() || self.pull().is_some());
        let situation = Situation {
            has_earlier_work: start.has_earlier_work(),
            is_finished: finished.is_some(),
            conflicts: start.conflicts.clone(),
            failed_checks: self.failed_checks().await?,
            ..Situation::default()
        };
        let title = job.public(&self.thread.issue.title);
        let note = Note {
            issue: self.issue.number,
            title: wording::title(&title, self.issue.number, job.session()?.forge().scrubber()),
            has_pull: self.pull().is_some(),
            start,
            queue: Some(job.queue.name.clone()),
            claim: Some(self.nonce.clone()),
            finished: None,
            frozen: None,
        };
        Ok(Writing {
            claimed: self,
            git,
            note,
            messages: Vec::from_iter(finished),
            brief,
            situation,
            workspace: None,
            keeping: Keeping::Nothing,
            left_out: Vec::new(),
            has_had_objection: false,
            is_base_known_good: false,
        })
    }

    /// The agent's summary, if the issue's saved work is a finished answer to the current task.
    async fn finished_summary(
        &self,
        git: &Git<'_>,
        fetched: &Fetched,
        branch: &str,
        brief: &Brief,
    ) -> Result<Option<String>> {
        let Some(work) = self.job.read_finished_work(git, &fetched.refs, self.issue.number).await? else {
            return Ok(None);
        };
        let newest_saved = match (fetched.refs.branch(&branches::draft_of(branch)), fetched.refs.branch(branch)) {
            (Some(draft), _) => Some(draft.clone()),
            (None, Some(head)) => git.history(head, &fetched.base).await?.newest_of_runner,
            (None, None) => None,
        };
        let is_current = newest_saved == Some(work.commit) && work.finished.task == self.task(brief);
        Ok(is_current.then_some(work.finished.summary))
    }

    /// A digest of what an agent is asked. It changes when a person says more, and once a round has been answered.
    fn task(&self, brief: &Brief) -> String {
        if let Some(pull) = &self.open_pull {
            let last_remark = self.work.remarks().last().map(|remark| remark.at);
            return digest(&[&format!("{} {} {last_remark:?}", pull.number, pull.rounds)]);
        }
        let earlier_pull = format!("{:?}", pull_handed_in(&self.thread.discussion).map(|pull| pull.0));
        let peoples = brief.discussion.iter().filter(|said| said.marker.is_none()).map(|said| said.text.as_str());
        digest(
            &[&earlier_pull, &self.thread.issue.title, &brief.body]
                .map(String::as_str)
                .into_iter()
                .chain(peoples)
                .collect::<Vec<_>>(),
        )
    }
}

impl Writing<'_> {
    /// Gets a change, from an agent if one is needed, verifies it and publishes it. A failed verify goes back to the
    /// agent, up to `max_fix_rounds` times.
    async fn work(&mut self) -> Flow<End> {
        let Claimed { job, work, .. } = self.claimed;
        let start = &self.note.start;
        let is_only_update = matches!(work, Work::Update(_) | Work::Fix(FixReason::Conflict)) && start.draft.is_none();
        let is_ready = start.conflicts.is_empty() && (self.situation.is_finished || is_only_update);
        let mut result =
            if is_ready { AgentResult::Change(start.tree.clone()) } else { self.have_agent_work().await? };
        let mut failed_verifies = 0;
        loop {
            let AgentResult::Change(tree) = result else {
                return self.answer_with_no_change().await.map(End::InReview);
            };
            let failure = match self.verify(&tree).await? {
                Verification::Passed(pass) => return self.publish(&tree, pass).await,
                Verification::Failed(failure) => failure,
            };
            self.check_base().await?;
            self.set_finished(None)?;
            failed_verifies += 1;
            if failed_verifies > job.queue.gate.max_fix_rounds {
                return Err(Halt::Failed(failure.explained()));
            }
            self.situation.feedback =
                Some(Feedback::VerifyFailed { output: failure.output, left_out: self.left_out.clone() });
            result = self.have_agent_work().await?;
        }
    }

    /// Runs the agent until it has a change that may be pushed, or has answered that none is needed.
    async fn have_agent_work(&mut self) -> Flow<AgentResult> {
        let Claimed { job, work, thread, .. } = self.claimed;
        let settings = &job.queue.runner;
        if self.workspace.is_none() {
            self.prepare_workspace().await?;
        }
        loop {
            let assignment = Assignment {
                issue: &self.claimed.issue,
                title: &thread.issue.title,
                brief: &self.brief,
                work,
                settings,
            };
            let is_first_run = self.situation.feedback.is_none() && !self.situation.is_finished;
            let task = if is_first_run && **work == Work::Implement { AgentTask::Implement } else { AgentTask::Fix };
            let message = self
                .claimed
                .run_agent(self.workspace(), &settings.writer, task, assignment.for_writer(&self.situation))
                .await?;
            if !self.messages.contains(&message) {
                self.messages.push(message.clone());
            }
            job.make_room(self.workspace()).await;
            self.set_finished((!is_blocked(&message)).then(|| self.summary()))?;
            let scan = job.inspect(self.git, self.workspace(), &self.note.start, PutAside::Object).await?;
            self.left_out = scan.left_out;
            let changes = match scan.objections {
                objections if !objections.is_empty() => Changes::NotToBePushed(objections),
                _ if scan.tree == self.note.start.idle_tree => Changes::None,
                _ => Changes::Some,
            };
            let next = after_agent(work, &message, changes, self.has_had_objection);
            self.set_finished((next == Next::Verify).then(|| self.summary()))?;
            match next {
                Next::Verify => return Ok(AgentResult::Change(scan.tree)),
                Next::Object(objections) => {
                    self.has_had_objection = true;
                    self.situation.feedback = Some(Feedback::Objections(objections));
                }
                Next::Withhold(objections) => {
                    self.keeping = Keeping::Whole;
                    return Err(Halt::Paused(wording::objections(&objections)));
                }
                Next::Answer => return Ok(AgentResult::NoChange),
                Next::Ask => return Err(Halt::agent_asks(wording::message(&message))),
                Next::PauseUnchanged => {
                    let left_out = [&self.left_out[..], &self.situation.changed_by_setup].concat();
                    return Err(Halt::agent_asks(wording::changed_nothing(&message, &left_out)));
                }
            }
        }
    }

    /// Checks out the start, runs `setup_command`, and writes the note. If the setup fails here but the base passes,
    /// the agent is asked to fix it.
    async fn prepare_workspace(&mut self) -> Flow<()> {
        let job = self.claimed.job;
        self.workspace = Some(job.stop.run(self.git.mirror.check_out(self.note.start.checkout())).await?);
        for gap in self.workspace().gaps() {
            job.say(&format!("warning: {}. {}", gap.problem, gap.fix));
        }
        if let Some(failure) = job.set_up(self.workspace()).await? {
            self.check_base().await?;
            self.situation.setup_failure = Some(failure.output);
        }
        // Also with no setup, since a submodule's files can differ from its commit as soon as they are checked out.
        self.situation.changed_by_setup = self.workspace().record_setup(self.note.start.checkout()).await?;
        self.note.write_to(self.workspace())?;
        self.keeping = Keeping::SaveWork;
        Ok(())
    }

    fn workspace(&self) -> &dyn Workspace {
        self.workspace.as_deref().expect("it is made before an agent runs")
    }

    /// Records in the note that the work is finished, with that summary, or that it is not. Finished work needs no
    /// agent again if the runner is stopped.
    fn set_finished(&mut self, summary: Option<String>) -> Result<()> {
        self.note.finished = summary.map(|summary| self.finished(summary));
        self.workspace.as_deref().map_or(Ok(()), |workspace| self.note.write_to(workspace))
    }

    /// The record that the current task is finished, with that summary.
    pub fn finished(&self, summary: String) -> Finished {
        Finished { task: self.claimed.task(&self.brief), summary }
    }

    /// Whether this claim found the work finished on the forge.
    pub fn was_finished_before(&self) -> bool {
        self.situation.is_finished
    }

    /// The text for the pull request: the agents' messages, and the files that were left out.
    pub fn summary(&self) -> String {
        let said: Vec<_> = self.messages.iter().map(|message| message.trim()).collect();
        wording::message(&said.join("\n\n")) + &self.claimed.job.public(&wording::left_out_line(&self.left_out))
    }

    /// Halts the job with a fault if the untouched base fails its commands. It checks at most once for each start.
    async fn check_base(&mut self) -> Flow<()> {
        if !std::mem::replace(&mut self.is_base_known_good, true) {
            self.claimed.job.check_base(self.git, &self.note.start.base).await?;
        }
        Ok(())
    }

    /// Verifies `tree` in a clean checkout. It passes at once if there is no `verify_command` and the setup has not
    /// failed.
    async fn verify(&self, tree: &Tree) -> Flow<Verification> {
        let job = self.claimed.job;
        if job.queue.runner.verify_command.is_empty() && self.situation.setup_failure.is_none() {
            return Ok(Verification::Passed(Pass::FirstTime));
        }
        job.verify(self.git, &self.commit(tree).await?, &self.note.start.base).await
    }

    /// Removes the workspace, after saving whatever was not published. If some of that must stay on this machine, the
    /// reason for the halt then says so.
    async fn save_and_remove_workspace(&self, end: Flow<End>) -> Flow<End> {
        let job = self.claimed.job;
        let Some(workspace) = self.workspace.as_deref() else { return end };
        let save = async || match (&end, self.keeping) {
            (Ok(End::InReview(_)), _) | (_, Keeping::Nothing) => workspace.remove().await.map(|()| None),
            (Err(Halt::Paused(reason)), Keeping::Whole) => {
                let folder = workspace.keep(self.claimed.issue.number).await?;
                Ok(Some(Withheld { reason: reason.clone(), folder, extent: Extent::All }))
            }
            _ => job.save_work(self.git, workspace, &self.note).await,
        };
        match job.with_retries(save).await {
            Ok(None) => end,
            Ok(Some(Withheld { reason, folder, extent })) => {
                job.say(&wording::kept(&folder));
                Err(match (end, extent) {
                    (Err(halt), Extent::Some) => halt.with_some_work_kept(&reason, &folder),
                    (Err(halt), Extent::All) => halt.with_all_work_kept(&reason, &folder),
                    (Ok(_), _) => Halt::Paused(reason.clone()).with_all_work_kept(&reason, &folder),
                })
            }
            Err(failure) => {
                let reason = format!("an agent's work is not saved yet: {}", failure.line());
                self.claimed.unsaved.set(Some(Fault { cause: Cause::Machine, reason }));
                if let Ok(End::Outdated) = end { Err(failure) } else { end }
            }
        }
    }
}
