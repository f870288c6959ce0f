//! Works out a commit's evidence, by running the project's commands on trees that the runner puts together itself.

use std::collections::BTreeMap;

use rules::conversation::Conversation;
use rules::model::{Caller, CommitSha, Mark, PullNumber};
use rules::proof::auto::{Circumstances, shortfalls};
use rules::proof::evidence::{self, Answer, Evidence, Run};
use rules::proof::revert::has_parts;
use rules::proof::scripts::Scripts;
use rules::proof::survey::Survey;
use rules::proof::wording::{self, Details};
use rules::runner::open_pull::OpenPull;
use rules::runner::outcome::{Halt, InReview};
use rules::runner::wording::{PULL_CHANGED, Pass};
use rules::settings::Reviewer;

use super::claimed::Claimed;
use super::git::{Fetched, Git};
use super::job::Job;
use super::stop::Flow;
use super::verify::{Failure, Purpose, Verification};
use super::warm::{Builder, Control, ControlEnd, MOST_SEEDS};
use crate::error::Result;
use crate::workshop::{NewCommit, Tree};

const MOST_SCRIPTS_READ: usize = 100;

/// The three answers for one change, and what they rest on.
pub struct Findings {
    pub passes: Answer,
    pub old_tests: Answer,
    pub new_tests: Answer,
    pub details: Details,
}

/// Runs the commands for one change.
struct Prover<'p> {
    job: &'p Job<'p>,
    git: &'p Git<'p>,
    /// The base's commit that the change is made on, and its files.
    start: CommitSha,
    start_tree: Tree,
    /// The change's commit, and its files.
    head: &'p CommitSha,
    tree: Tree,
    /// The base's newest commit.
    base: &'p CommitSha,
}

impl Job<'_> {
    /// Answers the three questions for `commit`. `verification` is the result of its own verify.
    pub async fn find_evidence(
        &self,
        git: &Git<'_>,
        commit: &CommitSha,
        base: &CommitSha,
        verification: &Verification,
    ) -> Flow<Findings> {
        let start = git.mirror.merge_base(commit, base).await?.unwrap_or(base.clone());
        let prover = Prover::new(self, git, start, commit, base).await?;
        let survey = self.survey(git, &prover.start_tree, &prover.tree).await?;

        let (mut passes, own_output) = answer_to(verification);
        let has_failed = matches!(verification, Verification::Failed(_));
        let (old_tests, old_output) = match survey.answer_on_old_tests() {
            Some(known) => (known, String::new()),
            None => answer_to(&prover.verify_with_old_tests(&survey).await?),
        };
        let (new_tests, new_output) = match survey.answer_on_new_tests() {
            Some(known) => (known, String::new()),
            None if has_failed => (Answer::ChangeFails, String::new()),
            None => prover.run_new_tests(&survey).await?,
        };
        // Tests that fail by chance would have given all of that, with a little luck.
        let may_merge_alone =
            self.queue.gate.review == Reviewer::Auto && [passes, old_tests, new_tests] == [Answer::Holds; 3];
        if may_merge_alone
            && self.try_out(Purpose::Evidence("evidence: the change once more"), git, commit, base).await?.is_some()
        {
            passes = Answer::Flaky;
        }
        let details = Details { survey, outputs: [own_output, old_output, new_output] };
        Ok(Findings { passes, old_tests, new_tests, details })
    }

    /// Runs the `merged` files with the tests and scripts of `base`, which may have gained some since the evidence.
    pub async fn verify_with_tests_of(
        &self,
        git: &Git<'_>,
        base: &CommitSha,
        merged: &CommitSha,
    ) -> Flow<Verification> {
        let prover = Prover::new(self, git, base.clone(), merged, base).await?;
        prover.verify_with_old_tests(&self.survey(git, &prover.start_tree, &prover.tree).await?).await
    }

    async fn survey(&self, git: &Git<'_>, from: &Tree, to: &Tree) -> Result<Survey> {
        let scripts = self.scripts_in(git, from).await?;
        Ok(Survey::of(&git.mirror.changed_paths(from, to).await?, &self.queue.runner, &scripts))
    }

    /// Finds the files of `tree` that the commands run.
    pub async fn scripts_in(&self, git: &Git<'_>, tree: &Tree) -> Result<Scripts> {
        let settings = &self.queue.runner;
        let mut texts = BTreeMap::new();
        let mut scripts = Scripts::of(settings, &texts);
        while !scripts.to_read.is_empty() && texts.len() < MOST_SCRIPTS_READ {
            for path in scripts.to_read.into_iter().take(MOST_SCRIPTS_READ) {
                let text = git.mirror.read_file(tree, &path).await?.unwrap_or_default();
                texts.insert(path, text);
            }
            scripts = Scripts::of(settings, &texts);
        }
        Ok(scripts)
    }
}

/// The answer that a verify gives for files that should pass, and its failing output.
fn answer_to(verification: &Verification) -> (Answer, String) {
    match verification {
        Verification::Passed(Pass::FirstTime) => (Answer::Holds, String::new()),
        Verification::Passed(Pass::SecondTime) => (Answer::Flaky, String::new()),
        Verification::Failed(failure) => (Answer::from_runs_that_should_pass(&[failure.run]), failure.output.clone()),
    }
}

impl<'p> Prover<'p> {
    async fn new(
        job: &'p Job<'p>,
        git: &'p Git<'p>,
        start: CommitSha,
        head: &'p CommitSha,
        base: &'p CommitSha,
    ) -> Result<Self> {
        let (start_tree, tree) = (git.mirror.tree_of(&start).await?, git.mirror.tree_of(head).await?);
        Ok(Self { job, git, start, start_tree, head, tree, base })
    }

    /// Runs the change with the base's test files and scripts. A failure is run again.
    async fn verify_with_old_tests(&self, survey: &Survey) -> Flow<Verification> {
        let tree = self.git.mirror.reverted(&self.tree, &self.start_tree, &survey.paths_to_restore()).await?;
        // The change's own history tells the build cache of a revert.
        let commit = self.commit(&tree, self.head).await?;
        self.job.verify_as(Purpose::Evidence("evidence: the base's tests"), self.git, &commit, self.base).await
    }

    /// Runs the base with the change's test files, which must fail each time. The base alone must pass with the same
    /// build cache, and after that failure: something outside may have changed since an earlier pass.
    async fn run_new_tests(&self, survey: &Survey) -> Flow<(Answer, String)> {
        let Self { job, git, base, .. } = *self;
        let tests: Vec<_> = survey.tests.iter().map(String::as_str).collect();
        let commit =
            self.commit(&git.mirror.reverted(&self.start_tree, &self.tree, &tests).await?, &self.start).await?;
        let builder = Builder::new(job, git, base).await?;
        job.caches.forget_passes();
        let wanted = evidence::failures_wanted(&job.queue);
        let mut runs = Vec::new();
        for _ in 0..wanted + MOST_SEEDS {
            let trying = builder.try_out(Purpose::Evidence("evidence: its tests without it"), &commit);
            let (run, output, seed) = match Box::pin(trying).await? {
                Some(Failure { run, output, seed, .. }) => (run, output, seed),
                None => (Run::Passed, String::new(), None),
            };
            if run == Run::VerifyFailed {
                let control = Control { commit: self.start.clone(), seed };
                match Box::pin(builder.run_control(control, "evidence: the base alone")).await? {
                    ControlEnd::Passed(Pass::FirstTime) => {}
                    ControlEnd::Passed(Pass::SecondTime) => return Ok((Answer::Flaky, output)),
                    ControlEnd::FailedTwice => return Ok((Answer::BaseFails, output)),
                    ControlEnd::SeedIsGone => continue,
                }
            }
            runs.push(run);
            if run != Run::VerifyFailed || runs.len() == wanted {
                return Ok((Answer::from_runs_that_should_fail(&runs), output));
            }
        }
        Ok((Answer::Flaky, String::new()))
    }

    async fn commit(&self, tree: &Tree, parent: &CommitSha) -> Flow<CommitSha> {
        let parents = std::slice::from_ref(parent);
        let new = NewCommit { tree: Some(tree), parents, message: "Trial", at: self.job.forge_now() };
        Ok(self.git.mirror.commit(new).await?)
    }
}

impl Claimed<'_> {
    /// Works out and posts the evidence for a head that lacks it, as after a person's push.
    pub async fn prove(&self, pull: &OpenPull, sha: &CommitSha) -> Flow<InReview> {
        let job = self.job;
        let git = job.stop.run(job.git()).await?;
        let fetched = job.stop.run(git.fetch()).await?;
        if fetched.refs.branch(&pull.branch) != Some(sha) {
            return Err(Halt::Interrupted(PULL_CHANGED.into()));
        }
        let verification = job.verify(&git, sha, &fetched.base).await?;
        let findings = job.find_evidence(&git, sha, &fetched.base, &verification).await?;
        let conversation = job.stop.run(self.conversation_at_claim()).await?;
        let circumstances = self.circumstances(&git, &fetched, &conversation).await?;
        self.post_evidence(pull.number, sha, &findings, circumstances).await?;
        Ok(InReview { pull: pull.number, summary: "it has its evidence.".into() })
    }

    /// What `review: auto` would ask about the issue and the queue.
    pub async fn circumstances(
        &self,
        git: &Git<'_>,
        fetched: &Fetched,
        conversation: &Conversation,
    ) -> Flow<Circumstances> {
        let job = self.job;
        let is_by_person = async || job.session()?.lookup(&job.queue).is_by_trusted_person(&conversation.issue).await;
        Ok(Circumstances {
            is_by_trusted_person: job.with_retries(is_by_person).await?,
            is_part: has_parts(conversation),
            has_setback: git.base_log(fetched).await?.has_setback(&job.queue.name),
        })
    }

    pub async fn post_evidence(
        &self,
        pull: PullNumber,
        sha: &CommitSha,
        findings: &Findings,
        circumstances: Circumstances,
    ) -> Flow<()> {
        let job = self.job;
        let Findings { passes, old_tests, new_tests, ref details } = *findings;
        let mut evidence = Evidence {
            sha: sha.clone(),
            settings: evidence::digest_of_settings(&job.queue),
            passes,
            old_tests,
            new_tests,
            lines: details.survey.lines,
            sensitive: details.survey.sensitive.len(),
            edited_tests: details.survey.edited_tests.len(),
            would_merge: false,
        };
        let lacking = shortfalls(Some(&evidence), circumstances, job.queue.runner.proof.auto_max_lines);
        evidence.would_merge = lacking.is_empty();
        let text =
            wording::evidence(&evidence, details, &lacking, job.queue.gate.review, job.session()?.forge().scrubber());
        let said = format!("{}: {}", sha.short(), evidence.in_words());
        self.comment_on(pull, &text, Mark::Evidence(evidence)).await?;
        Ok(job.env.write(|tx| tx.note_decision(&self.issue, &Caller::Runner, "evidence", &said))?)
    }
}
