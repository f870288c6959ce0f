//! A queue's repository, as git has it.

use rules::model::CommitSha;
use rules::settings::Author;
use rules::text::code_span;

use crate::error::{Code, Error, Result};
use crate::lookup::Lookup;
use crate::workshop::{Mirror, Origin, Refs, Workshop};

/// The mirror of a queue's repository, and the branch that its work starts from.
pub struct Git<'g> {
    pub mirror: Box<dyn Mirror + 'g>,
    pub base_branch: String,
    pub author: Author,
}

/// The origin's refs as of one fetch, and the tip of the base branch among them.
pub struct Fetched {
    pub refs: Refs,
    pub base: CommitSha,
}

/// Asks the forge how git reaches the queue's repository, and as whom it commits.
pub async fn origin_of(lookup: Lookup<'_>) -> Result<Origin> {
    let access = lookup.forge.git_access(&lookup.queue.repo).await?;
    let base = match lookup.queue.gate.base_branch.as_str() {
        "" => access.default_branch.unwrap_or_default(),
        named => named.to_owned(),
    };
    let author = lookup.queue.runner.commits.author(lookup.forge.me().await?.as_str(), &access.commit_email);
    Ok(Origin { url: access.url, token: access.token, base, author })
}

impl<'g> Git<'g> {
    pub async fn open(workshop: &'g dyn Workshop, lookup: Lookup<'_>) -> Result<Self> {
        let origin = origin_of(lookup).await?;
        Ok(Self { base_branch: origin.base.clone(), author: origin.author.clone(), mirror: workshop.mirror(origin) })
    }

    /// Brings the mirror up to date. It fails if the repository lacks the base branch.
    pub async fn fetch(&self) -> Result<Fetched> {
        let refs = self.mirror.fetch().await?;
        let Some(base) = refs.branch(&self.base_branch).cloned() else {
            let problem = format!("the repository has no branch {}", code_span(&self.base_branch));
            return Err(Error::new(Code::InvalidSetting, problem).hint("Push one, or correct the setting base_branch."));
        };
        Ok(Fetched { refs, base })
    }
}
