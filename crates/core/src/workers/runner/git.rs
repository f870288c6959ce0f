//! A queue's repository, as git has it.

use rules::model::{CommitSha, Repo};
use rules::settings::{AuthMethod, Author};
use rules::text::code_span;

use crate::engine::ForgeSession;
use crate::env::Env;
use crate::error::{Code, Error, Result};
use crate::forge::Patience;
use crate::lookup::Lookup;
use crate::workshop::{GitToken, Mirror, Origin, Pushed, RefChange, Refs, Workshop};

/// The mirror of a queue's repository, and the branch that its work starts from.
pub struct Git<'g> {
    pub mirror: Box<dyn Mirror + 'g>,
    pub base_branch: String,
    pub author: Author,
    /// Only an App's token needs one.
    renewal: Option<Renewal<'g>>,
}

/// What it takes to get git a new token.
struct Renewal<'r> {
    env: Env<'r>,
    repo: Repo,
    token: GitToken,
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
    Ok(Origin { url: access.url, token: GitToken::new(access.token), base, author })
}

impl<'g> Git<'g> {
    pub async fn open(workshop: &'g dyn Workshop, env: &Env<'g>, lookup: Lookup<'_>) -> Result<Self> {
        let origin = origin_of(lookup).await?;
        let renewal = (env.settings()?.sign_in.method == AuthMethod::App).then(|| Renewal {
            env: Env { settings: env.settings.clone(), ..env.afresh() },
            repo: lookup.queue.repo.clone(),
            token: origin.token.clone(),
        });
        let (base_branch, author) = (origin.base.clone(), origin.author.clone());
        Ok(Self { base_branch, author, renewal, mirror: workshop.mirror(origin) })
    }

    /// Comes before each use of the network, since an agent or a build can outlast an App's token.
    pub async fn renew_token(&self) -> Result<()> {
        if let Some(Renewal { env, repo, token }) = &self.renewal {
            token.replace(ForgeSession::open(env, Patience::Tool)?.forge().git_access(repo).await?.token);
        }
        Ok(())
    }

    pub async fn push(&self, changes: &[RefChange]) -> Result<Pushed> {
        self.renew_token().await?;
        self.mirror.push(changes).await
    }

    /// Brings the mirror up to date. It fails if the repository lacks the base branch.
    pub async fn fetch(&self) -> Result<Fetched> {
        self.renew_token().await?;
        let refs = self.mirror.fetch().await?;
        let Some(base) = refs.branch(&self.base_branch).cloned() else {
            let problem = format!("the repository has no branch {}", code_span(&self.base_branch));
            return Err(Error::new(Code::InvalidSetting, problem).hint("Push one, or correct the setting base_branch."));
        };
        Ok(Fetched { refs, base })
    }
}
