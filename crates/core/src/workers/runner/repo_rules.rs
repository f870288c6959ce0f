//! Reads a repository's rules, and tries with a commit what cannot be read.

use jiff::SignedDuration;
use rules::model::{CommitSha, IssueNumber, RepoRules, digest};
use rules::runner::branches;
use rules::runner::repo_rules::{Examination, Finding, Trials};
use rules::settings::Author;

use super::pushing::try_push;
use crate::error::Result;
use crate::lookup::Lookup;
use crate::workshop::{Mirror, NewCommit, Pushed, RefChange, Refs};

/// How long trials that have passed are not repeated. Each leaves a trace on the forge.
const REMEMBER_TRIALS: SignedDuration = SignedDuration::from_hours(24);

/// A check of one queue against its repository's rules.
pub struct RulesCheck<'c> {
    lookup: Lookup<'c>,
    base_branch: &'c str,
    author: &'c Author,
    rules: RepoRules,
}

impl<'c> RulesCheck<'c> {
    pub async fn begin(lookup: Lookup<'c>, base_branch: &'c str, author: &'c Author) -> Result<Self> {
        let own_branch = branches::of_issue(lookup.queue, IssueNumber(0));
        let rules = lookup.forge.repo_rules(&lookup.queue.repo, base_branch, &own_branch).await?;
        Ok(Self { lookup, base_branch, author, rules })
    }

    pub fn needs_trials(&self) -> Result<bool> {
        let has_passed = self.lookup.env.read(|tx| tx.cached::<bool>(&self.cache_key()))?.is_some();
        Ok(!has_passed && (self.rules.own.has_hidden_rules || self.author.signing_key.is_some()))
    }

    pub async fn run_trials(&self, mirror: &dyn Mirror, refs: &Refs, base: &CommitSha) -> Result<Trials> {
        let Lookup { env, forge, queue } = self.lookup;
        let at = forge.pace().now();
        let mut trials = Trials::default();
        if self.author.signing_key.is_some() {
            let commit = mirror.commit(NewCommit { tree: None, parents: &[], message: "Try a signature", at }).await?;
            let name = format!("refs/hermes-issues/trial-{}", env.nonce());
            let advance = RefChange::Advance { name: name.clone(), to: commit.clone() };
            if let Pushed::Refused(said) = mirror.push(&[advance]).await? {
                return Ok(Trials { refused_push: Some(said), ..trials });
            }
            let fault = forge.signature_fault(&queue.repo, &commit).await;
            mirror.push(&[RefChange::Delete { name, at: commit }]).await?;
            trials.unverified = fault?;
        }
        if self.rules.own.has_hidden_rules
            && let Pushed::Refused(said) = try_push(mirror, queue, refs, base, at).await?
        {
            trials.refused_push = Some(said);
        }
        if trials.unverified.is_none() && trials.refused_push.is_none() {
            env.write(|tx| tx.cache(&self.cache_key(), &true, tx.now + REMEMBER_TRIALS))?;
        }
        Ok(trials)
    }

    /// The worst first.
    pub fn findings(&self, trials: &Trials) -> Vec<Finding> {
        let Self { lookup, base_branch, author, rules } = self;
        Examination { rules, trials, queue: lookup.queue, base_branch, author }.findings()
    }

    fn cache_key(&self) -> String {
        let Lookup { env, queue, .. } = self.lookup;
        let tried = format!("{:?} {} {:?}", self.author, queue.runner.branch_prefix, self.rules);
        env.forge_key(&format!("trials of {} {}", queue.repo, digest(&[&tried])))
    }
}
