//! An agent writes: for a new issue, or in a fix round. The runner inspects and verifies its work, and `publish.rs`
//! takes it to the forge. Work that is finished already, and an update that git can make alone, need no agent.

use jiff::Timestamp;
use rules::conversation::Conversation;
use rules::conversation::hearing::{Unheard, work_began_at};
use rules::model::{Fingerprints, WaitsFor, digest};
use rules::proof::evidence::{self, Answer};
use rules::proof::wording::REVERT_NEEDS_AGENT;
use rules::runner::description::Description;
use rules::runner::message::{Message, Writeup};
use rules::runner::outcome::{Halt, InReview};
use rules::runner::prompt::{Assignment, Feedback, Situation};
use rules::runner::rest::{Cause, Fault};
use rules::runner::round::{Changes, Next, after_agent};
use rules::runner::wording::Pass;
use rules::runner::{AgentTask, FixReason, UpdateReason, Work, branches, wording};
use rules::settings::OnRedBase;

use super::claimed::Claimed;
use super::evidence::Findings;
use super::git::{Fetched, Git};
use super::handouts::Handouts;
use super::note::{Finished, Note, WorkRecord};
use super::saving::{Extent, Withheld};
use super::stop::Flow;
use super::sweep;
use super::verify::{BasePass, Verification};
use super::warm::{BaseBuild, Builder};
use crate::error::Result;
use crate::workshop::{PutAside, Tree, Workspace};

/// How often the work may be started under one claim. Each restart follows a push by somebody else.
const MOST_STARTS: usize = 5;

/// The state of the work from one [`Note::start`], until it is published or saved.
pub struct Writing<'w> {
    pub claimed: &'w Claimed<'w>,
    pub git: &'w Git<'w>,
    pub note: Note,
    pub record: WorkRecord,
    /// As it was last read.
    pub conversation: Conversation,
    fetched: &'w Fetched,
    /// The part of the conversation that the agent's next run is for.
    new: Unheard,
    /// Each remark that this work has heard: its time, and the files as they were then.
    remarks: Vec<(Timestamp, Tree)>,
    /// `None` until they are fetched for the conversation as it now stands.
    handouts: Option<Handouts>,
    situation: Situation,
    /// The agent's workspace, which is only made once an agent is needed.
    workspace: Option<Box<dyn Workspace>>,
    keeping: Keeping,
    left_out: Vec<String>,
    has_had_objection: bool,
    is_base_known_good: bool,
    /// The evidence for those files.
    pub findings: Option<(Tree, Findings)>,
    has_heard_of_its_tests: bool,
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
    /// It asks this.
    Question(String),
    /// It says that the issue needs no change, for this reason.
    Answer(String),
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
            let conversation = match starts_before {
                0 => job.stop.run(Box::pin(self.conversation_at_claim())).await?,
                _ => job.stop.run(Box::pin(self.conversation_now())).await?,
            };
            let fetched = job.stop.run(Box::pin(self.fetch_without_ended_work(&git, &conversation))).await?;
            let mut writing = job.stop.run(Box::pin(self.begin(&git, &fetched, conversation))).await?;
            // What the round is for, such as a failed check, was seen on another commit.
            if let Some(pull) = &self.open_pull
                && (starts_before == 0 && fetched.refs.branch(&pull.branch) != Some(&pull.head)
                    || writing.is_outdated())
            {
                return Ok(InReview { pull: pull.number, summary: wording::STILL_OPEN.into() });
            }
            let end = Box::pin(writing.work()).await;
            if let End::InReview(in_review) = Box::pin(writing.save_and_remove_workspace(end)).await? {
                return Ok(in_review);
            }
            job.say("somebody has pushed meanwhile, so the work is put on top of that");
        }
        Err(Halt::Interrupted(wording::BRANCH_MOVED.into()))
    }

    /// Fetches the repository. If the issue has no open pull request, what a merged or a rejected one has left is first
    /// taken off its branch, so that the work starts afresh.
    async fn fetch_without_ended_work(&self, git: &Git<'_>, conversation: &Conversation) -> Flow<Fetched> {
        let mut fetched = git.fetch().await?;
        if self.pull().is_some() {
            return Ok(fetched);
        }
        if sweep::remove_branch_if_merged(self.job, git, &fetched.refs, self.issue.number).await? {
            fetched = git.fetch().await?;
        }
        self.heed_unnamed_rejection(conversation).await?;
        if self.put_rejected_work_aside(git, &fetched.refs, conversation).await? {
            fetched = git.fetch().await?;
        }
        if self.restore_reverted_work(git, &fetched, conversation).await? {
            fetched = git.fetch().await?;
        }
        Ok(fetched)
    }

    /// Finds the start, any finished work and the failed checks, and sets up a [`Writing`] that has no workspace yet.
    async fn begin<'w>(
        &'w self,
        git: &'w Git<'w>,
        fetched: &'w Fetched,
        conversation: Conversation,
    ) -> Flow<Writing<'w>> {
        let job = self.job;
        let branch = match &self.open_pull {
            Some(pull) => pull.branch.clone(),
            None => git.branch_of(&job.queue, &fetched.refs, self.issue.number).await?,
        };
        let finished = self.finished_record(git, fetched, &branch).await?;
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
        let pull = self.pull().and_then(|pull| conversation.pull(pull));
        let title = job.public(&pull.unwrap_or(&conversation.issue).title);
        let record = finished.unwrap_or_else(|| {
            let description = pull.and_then(|pull| Description::unless_edited(&pull.body)).map(|ours| ours.text);
            WorkRecord {
                writeup: Writeup { description: description.unwrap_or_default(), ..Writeup::default() },
                heard: self.heard_so_far(&conversation, &situation),
                wait_since: None,
            }
        });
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
            record,
            conversation,
            fetched,
            new: Unheard::default(),
            remarks: Vec::new(),
            handouts: None,
            situation,
            workspace: None,
            keeping: Keeping::Nothing,
            left_out: Vec::new(),
            has_had_objection: false,
            // That is what it is there to fix.
            is_base_known_good: job.queue.is_base_fix(&self.thread.issue),
            findings: None,
            has_heard_of_its_tests: false,
        })
    }

    /// What counts as heard, for work that is not finished. Saved work keeps no record, so all that was said since it
    /// began is new again: it may have been a request to wait.
    fn heard_so_far(&self, conversation: &Conversation, situation: &Situation) -> Fingerprints {
        match (&self.open_pull, work_began_at(&self.thread.discussion, None)) {
            (Some(pull), _) => pull.heard.clone(),
            (None, Some(began_at)) if situation.has_earlier_work => conversation.fingerprints_before(began_at),
            (None, _) => conversation.fingerprints(),
        }
    }

    /// The record of the issue's saved work, if that is a finished answer to the current task.
    async fn finished_record(&self, git: &Git<'_>, fetched: &Fetched, branch: &str) -> Result<Option<WorkRecord>> {
        let Some(work) = self.job.read_finished_work(git, &fetched.refs, self.issue.number).await? else {
            return Ok(None);
        };
        let newest_saved = match (fetched.refs.branch(&branches::draft_of(branch)), fetched.refs.branch(branch)) {
            (Some(draft), _) => Some(draft.clone()),
            (None, Some(head)) => git.history(head, &fetched.base).await?.newest_of_runner,
            (None, None) => None,
        };
        let is_current = newest_saved == Some(work.commit) && work.finished.task == self.task();
        Ok(is_current.then_some(work.finished.record))
    }

    /// A digest of the round that the work is for. It changes once that has been answered.
    fn task(&self) -> String {
        let (pull, rounds) = self.open_pull.as_ref().map_or((0, 0), |pull| (pull.number.0, pull.rounds));
        let earlier = self.thread.discussion.pulls().iter().filter(|earlier| earlier.0 != pull).count();
        digest(&[&format!("{pull} {rounds} {earlier}")])
    }
}

impl Writing<'_> {
    /// Whether the conversation no longer fits the round that was claimed. New words get a round of their own, so that
    /// it shows whether they have changed anything.
    fn is_outdated(&self) -> bool {
        let is_for_words = *self.claimed.work == Work::Fix(FixReason::Words);
        // That one comes before words, and leaves them to the next round.
        let is_purge = *self.claimed.work == Work::Update(UpdateReason::History);
        !self.situation.is_finished
            && !is_purge
            && is_for_words == self.conversation.unheard(&self.record.heard).is_empty()
    }

    /// Gets a change, from an agent if one is needed, verifies it and publishes it. A failed verify goes back to the
    /// agent, up to `max_fix_rounds` times, and so does whatever people say meanwhile.
    async fn work(&mut self) -> Flow<End> {
        let Claimed { job, work, .. } = self.claimed;
        let start = self.note.start.clone();
        let is_only_update = matches!(work, Work::Update(_) | Work::Fix(FixReason::Conflict)) && start.draft.is_none();
        let is_ready = start.conflicts.is_empty() && (self.situation.is_finished || is_only_update);
        let mut result = if is_ready {
            AgentResult::Change(start.tree.clone())
        } else {
            self.take_up(self.conversation.unheard(&self.record.heard), &start.tree);
            self.have_agent_work().await?
        };

        let mut failed_verifies = 0;
        loop {
            let verification = match &result {
                AgentResult::Change(tree) => self.verify(tree).await?,
                _ => Verification::Passed(Pass::FirstTime),
            };
            let weak_tests = match (&result, &verification) {
                (AgentResult::Change(tree), Verification::Passed(_)) => {
                    Box::pin(self.find_evidence(tree, &verification)).await?
                }
                _ => None,
            };
            let feedback = match verification {
                Verification::Passed(_) if weak_tests.is_some() => {
                    Feedback::TestsProveNothing(weak_tests.unwrap_or_default())
                }
                Verification::Passed(_) if self.has_heard_more(&result).await? => Feedback::NewWords,
                Verification::Passed(pass) => return Box::pin(self.end_with(result, pass)).await,
                Verification::Failed(failure) => {
                    if self.check_base().await? == BasePass::FromNothing && failure.seed.is_some() {
                        continue;
                    }
                    self.set_finished(false)?;
                    failed_verifies += 1;
                    if failed_verifies > job.queue.gate.max_fix_rounds {
                        return Err(Halt::Failed(failure.explained()));
                    }
                    // The agent must change the files anyway, so nobody can tell what such words have changed.
                    self.new = self.conversation.unheard(&self.record.heard);
                    self.record.wait_since = self.record.wait_since.max(self.new.wait_if_unchanged());
                    Feedback::VerifyFailed { output: failure.output, left_out: self.left_out.clone() }
                }
            };
            self.situation.feedback = Some(feedback);
            result = self.have_agent_work().await?;
        }
    }

    /// Works out the evidence for `tree`, unless that is known. Gives the test files, if the agent is now to hear that
    /// they pass without its change. It hears that once, before there is a pull request.
    async fn find_evidence(&mut self, tree: &Tree, verification: &Verification) -> Flow<Option<Vec<String>>> {
        let Claimed { job, open_pull, .. } = self.claimed;
        let is_known = self.findings.as_ref().is_some_and(|(of, _)| of == tree);
        if is_known || !evidence::is_collected(&job.queue) || open_pull.as_ref().is_some_and(|pull| pull.is_revert) {
            return Ok(None);
        }
        let findings =
            job.find_evidence(self.git, &self.commit(tree).await?, &self.note.start.base, verification).await?;
        let may_hear = open_pull.is_none() && self.workspace.is_some() && !self.has_heard_of_its_tests;
        let weak_tests =
            (may_hear && findings.new_tests == Answer::Fails).then(|| findings.details.survey.tests.clone());
        self.findings = Some((tree.clone(), findings));
        if weak_tests.is_some() {
            self.has_heard_of_its_tests = true;
            self.set_finished(false)?;
        }
        Ok(weak_tests)
    }

    async fn end_with(&self, result: AgentResult, pass: Pass) -> Flow<End> {
        match result {
            AgentResult::Change(tree) => self.publish(&tree, pass).await,
            AgentResult::NoChange => self.answer_with_no_change().await.map(End::InReview),
            AgentResult::Question(question) => Err(self.claimed.ask(question, &self.conversation).await?),
            AgentResult::Answer(answer) => Err(Halt::agent_waits(WaitsFor::Reader, answer)),
        }
    }

    /// Reads the conversation again, and gives whether the agent must hear more of it. An update that git has made
    /// alone leaves that to the next round.
    async fn has_heard_more(&mut self, result: &AgentResult) -> Flow<bool> {
        if self.workspace.is_none() && !self.situation.is_finished {
            return Ok(false);
        }
        let (conversation, unheard) = Box::pin(self.claimed.listen(&self.record.heard)).await?;
        self.conversation = conversation;
        if unheard.is_empty() {
            return Ok(false);
        }
        self.handouts = None;
        let files = if let AgentResult::Change(tree) = result { tree } else { &self.note.start.idle_tree };
        self.take_up(unheard, &files.clone());
        Ok(true)
    }

    /// Makes `unheard` what the agent's next run is for. `files` are what it will find.
    fn take_up(&mut self, unheard: Unheard, files: &Tree) {
        self.remarks.extend(unheard.wait_if_unchanged().map(|at| (at, files.clone())));
        self.new = unheard;
    }

    /// Notes the remarks that have changed nothing, now that the work has these files. Where the agent has had to
    /// resolve a conflict or fix the setup too, nobody can tell, so those count as well.
    fn note_unchanged(&mut self, files: &Tree) {
        let start = &self.note.start;
        let had_to_change = !start.conflicts.is_empty() || self.situation.setup_failure.is_some();
        let is_unchanged =
            |before: &Tree| before == files || *files == start.idle_tree || had_to_change && *before == start.tree;
        let unchanged = self.remarks.iter().filter(|(_, before)| is_unchanged(before)).map(|(at, _)| *at);
        self.record.wait_since = unchanged.chain(self.record.wait_since).max();
    }

    /// Runs the agent until it has a change that may be pushed, or has something else to say.
    async fn have_agent_work(&mut self) -> Flow<AgentResult> {
        let Claimed { job, work, .. } = self.claimed;
        if self.claimed.open_pull.as_ref().is_some_and(|pull| pull.is_revert) {
            return Err(Halt::Paused(REVERT_NEEDS_AGENT.into()));
        }
        if self.workspace.is_none() {
            self.prepare_workspace().await?;
        }
        let mut has_repeated_rejected = false;
        loop {
            let message = Message::read(&self.run_agent().await?);
            let before = self.record.writeup.clone();
            self.record.writeup.add(message.clone());
            self.record.heard = self.conversation.fingerprints();
            job.make_room(self.workspace()).await;
            // In case the runner dies before it knows what has changed, every remark counts as unchanged until then.
            let wait_since = self.record.wait_since;
            self.record.wait_since = self.remarks.iter().map(|(at, _)| *at).chain(wait_since).max();
            self.set_finished(!message.is_blocked)?;

            let scan = job.inspect(self.git, self.workspace(), &self.note.start, PutAside::Object).await?;
            self.left_out = scan.left_out;
            self.record.wait_since = wait_since;
            self.note_unchanged(&scan.tree);
            let changes = match scan.objections {
                objections if !objections.is_empty() => Changes::NotToBePushed(objections),
                _ if scan.tree == self.note.start.idle_tree => Changes::None,
                _ => Changes::Some,
            };
            let next = after_agent(work, &message, changes, self.has_had_objection);
            let rejected = match next {
                Next::Verify => {
                    self.claimed.rejected_as(self.git, self.fetched, &self.conversation, &scan.tree).await?
                }
                _ => None,
            };
            self.set_finished(next == Next::Verify && rejected.is_none())?;
            if !std::mem::take(&mut self.new).is_empty() {
                self.record.writeup.answer.clone_from(&message.reply);
                self.claimed.count_word_round().await?;
            }
            if matches!(next, Next::Ask | Next::PauseAnswered | Next::PauseUnchanged) {
                // It describes no change, in case new words take the work further.
                self.record.writeup = before;
            }

            self.situation.feedback = Some(match (next, rejected) {
                (Next::Verify, None) => return Ok(AgentResult::Change(scan.tree)),
                (Next::Verify, Some(_)) if has_repeated_rejected => {
                    return Err(Halt::Paused(wording::SAME_AS_REJECTED.into()));
                }
                (Next::Verify, Some(pull)) => {
                    has_repeated_rejected = true;
                    Feedback::SameAsRejected(pull)
                }
                (Next::Object(objections), _) => {
                    self.has_had_objection = true;
                    Feedback::Objections(objections)
                }
                (Next::Withhold(objections), _) => {
                    self.keeping = Keeping::Whole;
                    return Err(Halt::Paused(wording::objections(&objections)));
                }
                (Next::Answer, _) => return Ok(AgentResult::NoChange),
                (Next::Ask, _) => return Ok(AgentResult::Question(wording::message(&message.reply))),
                (Next::PauseAnswered, _) => return Ok(AgentResult::Answer(wording::message(&message.reply))),
                (Next::PauseUnchanged, _) => {
                    let left_out = [&self.left_out[..], &self.situation.changed_by_setup].concat();
                    return Ok(AgentResult::Question(wording::changed_nothing(&message.reply, &left_out)));
                }
            });
        }
    }

    /// Runs the agent once, and gives its last message.
    async fn run_agent(&mut self) -> Flow<String> {
        let Claimed { job, work, issue, .. } = self.claimed;
        let settings = &job.queue.runner;
        if self.handouts.is_none() {
            let fetching = job.with_retries(async || Handouts::fetch(job, self.workspace(), &self.conversation).await);
            self.handouts = Some(job.stop.run(Box::pin(fetching)).await?);
        }
        // No sooner, so that a crash until now keeps the record of what was heard.
        self.set_finished(false)?;
        let handouts = self.handouts.as_ref().expect("they were just fetched");
        let Self { conversation, new, situation, .. } = &*self;
        let assignment = Assignment { issue, conversation, new, extras: &handouts.extras, work, settings };
        let prompt =
            handouts.complete(assignment.for_writer(situation, &self.record.writeup), &assignment, self.workspace())?;

        let is_first_run = situation.feedback.is_none() && !situation.is_finished;
        let task = if is_first_run && **work == Work::Implement { AgentTask::Implement } else { AgentTask::Fix };
        self.claimed.run_agent(self.workspace(), task, prompt).await
    }

    /// Checks out the start, runs `setup_command`, and writes the note. If the setup fails here but the base passes,
    /// the agent is asked to fix it. If the base has to be built and fails, no agent is paid.
    async fn prepare_workspace(&mut self) -> Flow<()> {
        let job = self.claimed.job;
        let start = self.note.start.clone();
        let builder = Builder::new(job, self.git, &start.base).await?;
        let has_base_failed = Box::pin(builder.update_cache()).await? == BaseBuild::Failed;
        if has_base_failed && job.queue.runner.proof.on_red_base != OnRedBase::Ignore && !self.is_base_known_good {
            self.is_base_known_good = true;
            Box::pin(builder.check_base_cold()).await?;
        }
        let (workspace, setup_failure) = Box::pin(builder.set_up(start.checkout())).await?;
        self.workspace = Some(workspace);
        for gap in self.workspace().gaps() {
            job.say(&format!("warning: {}. {}", gap.problem, gap.fix));
        }
        if let Some(failure) = setup_failure {
            if self.check_base().await? == BasePass::FromNothing {
                self.workspace().remove().await?;
                // The builder keeps the workspace's place taken.
                self.workspace = None;
                drop(builder);
                return Box::pin(self.prepare_workspace()).await;
            }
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

    /// Records in the note whether the work is finished. Finished work needs no agent again if the runner is stopped.
    fn set_finished(&mut self, is_finished: bool) -> Result<()> {
        self.note.finished = is_finished.then(|| self.finished());
        self.workspace.as_deref().map_or(Ok(()), |workspace| self.note.write_to(workspace))
    }

    /// The record that the current task is finished.
    pub fn finished(&self) -> Finished {
        Finished { task: self.claimed.task(), record: self.record.clone() }
    }

    /// Whether this claim found the work finished on the forge.
    pub fn was_finished_before(&self) -> bool {
        self.situation.is_finished
    }

    /// An agent's text, followed by the files that were left out.
    pub fn with_left_out(&self, said: &str) -> String {
        wording::message(said) + &self.claimed.job.public(&wording::left_out_line(&self.left_out))
    }

    /// Halts the job with a fault if the untouched base fails its commands. It checks at most once for each start.
    async fn check_base(&mut self) -> Flow<BasePass> {
        if std::mem::replace(&mut self.is_base_known_good, true) {
            return Ok(BasePass::AsUsual);
        }
        self.claimed.job.check_base(self.git, &self.note.start.base).await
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
