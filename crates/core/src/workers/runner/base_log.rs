//! Reads and writes the runners' shared log of the base, and reads the base's history.

use jiff::Timestamp;
use rules::proof::base_log::BaseLog;
use rules::proof::pull_checks::PullChecks;
use rules::proof::red::{self, BaseCommit};
use rules::runner::branches;
use rules::text;

use super::git::{Fetched, Git};
use crate::error::{Code, Error, Result};
use crate::lookup::Lookup;
use crate::workshop::{NewCommit, Pushed, RefChange, Refs};

/// How often to try to write the log while others do.
const MOST_TRIES: usize = 3;

/// How a write of the log has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    Done,
    /// Another job has written it since it was fetched.
    Outdated,
}

impl Git<'_> {
    /// The log as of that fetch. One that cannot be read is an error, since it may say that the base is red.
    pub async fn base_log(&self, fetched: &Fetched) -> Result<BaseLog> {
        let name = branches::base_log(&self.base_branch);
        let Some(tip) = fetched.refs.0.get(&name) else { return Ok(BaseLog::default()) };
        serde_json::from_str(&self.mirror.read_commit(tip).await?.message).map_err(|_| {
            Error::new(Code::HostError, format!("the runners' log in {name} cannot be read"))
                .hint(format!("To start a new one, run: git push origin --delete {name}"))
        })
    }

    /// The base's newest commits with their results, as far back as they tell something about `checks`.
    pub async fn base_commits(
        &self,
        lookup: Lookup<'_>,
        fetched: &Fetched,
        checks: &PullChecks,
    ) -> Result<Vec<BaseCommit>> {
        let mut commits = Vec::new();
        let mut next = Some(fetched.base.clone());
        let mut replaced_at = None;
        while let Some(sha) = next.take().filter(|_| red::needs_older(&commits, &checks.names)) {
            let results = lookup.results_on_base(&sha, checks, replaced_at).await?;
            next = self.mirror.read_commit(&sha).await?.parents.into_iter().next();
            replaced_at = Some(self.mirror.time_of(&sha).await?);
            commits.push(BaseCommit { sha, results });
        }
        Ok(commits)
    }

    /// Applies `change` to the log, and pushes the result if `change` says that it is worth it. If another job has
    /// written first, this fetches and begins again. Gives the log as it then is.
    pub async fn change_base_log(
        &self,
        fetched: &mut Fetched,
        at: Timestamp,
        mut change: impl AsyncFnMut(&Fetched, &mut BaseLog) -> Result<bool>,
    ) -> Result<BaseLog> {
        for _ in 0..MOST_TRIES {
            let mut log = self.base_log(fetched).await?;
            if !change(fetched, &mut log).await?
                || self.write_base_log(&mut fetched.refs, &log, at).await? == Written::Done
            {
                return Ok(log);
            }
            *fetched = self.fetch().await?;
        }
        Err(Error::new(Code::Unavailable, "other runners keep writing the base's log"))
    }

    /// Pushes `log` in place of the one in `refs`, and updates those.
    pub async fn write_base_log(&self, refs: &mut Refs, log: &BaseLog, at: Timestamp) -> Result<Written> {
        let name = branches::base_log(&self.base_branch);
        let earlier = refs.0.get(&name).cloned();
        let message = &serde_json::to_string(log).expect("plain data");
        let to = self.mirror.commit(NewCommit { tree: None, parents: earlier.as_slice(), message, at }).await?;
        match self.push(&[RefChange::Advance { name: name.clone(), to: to.clone() }]).await? {
            Pushed::Done => {
                refs.0.insert(name, to);
                Ok(Written::Done)
            }
            Pushed::Moved => Ok(Written::Outdated),
            Pushed::Refused(said) => Err(Error::new(
                Code::Forbidden,
                format!("the forge refuses the ref {name}: {}", text::line(&said, 200)),
            )),
        }
    }
}
