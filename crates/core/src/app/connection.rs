//! The one place that chooses a forge, and the one that hands out its writer.

use rules::model::{Caller, ForgeKind};
use rules::settings::{Queue, Settings};

use crate::engine::Outbox;
use crate::env::Env;
use crate::error::Result;
use crate::forge::gitea::{self, Gitea};
use crate::forge::github::GitHub;
use crate::forge::{Forge, Patience, Writer};
use crate::lookup::Lookup;
use crate::workers::copilot::Pipeline;
use crate::workers::hermes::HermesWorker;
use crate::workers::runner::Link;

trait ReadsAndWrites: Forge + Writer {}

impl<T: Forge + Writer> ReadsAndWrites for T {}

/// One call's way to the forge.
pub struct Connection<'a> {
    env: &'a Env<'a>,
    settings: &'a Settings,
    forge: Box<dyn ReadsAndWrites + 'a>,
}

impl<'a> Connection<'a> {
    /// This fetches the credential, and makes no request.
    pub fn open(env: &'a Env<'a>, patience: Patience) -> Result<Self> {
        let settings = env.settings()?;
        let forge: Box<dyn ReadsAndWrites> = match settings.site.forge {
            ForgeKind::GitHub => {
                let github = GitHub::new(env, settings, patience)?;
                gitea::check_not_known_as_gitea(env, &settings.site.api_url)?;
                Box::new(github)
            }
            ForgeKind::Gitea => Box::new(Gitea::new(env, settings, patience)?),
        };
        Ok(Self { env, settings, forge })
    }

    pub fn forge(&self) -> &dyn Forge {
        &*self.forge
    }

    pub fn forge_name(&self) -> ForgeKind {
        self.settings.site.forge
    }

    pub fn lookup<'c>(&'c self, queue: &'c Queue) -> Lookup<'c> {
        Lookup { env: self.env, forge: self.forge(), queue }
    }

    pub fn outbox<'c>(&'c self, caller: &'c Caller) -> Outbox<'c> {
        Outbox::new(self.env, &*self.forge, caller)
    }

    pub fn hermes<'c>(&'c self, caller: &'c Caller) -> HermesWorker<'c> {
        HermesWorker::new(self.env, self.settings, self.forge(), self.outbox(caller))
    }

    pub fn pipeline<'c>(&'c self, queue: &'c Queue) -> Result<Pipeline<'c>> {
        Pipeline::new(self.lookup(queue), self.settings)
    }
}

impl Link for Connection<'_> {
    fn forge(&self) -> &dyn Forge {
        Connection::forge(self)
    }

    fn outbox<'l>(&'l self, caller: &'l Caller) -> Outbox<'l> {
        Connection::outbox(self, caller)
    }
}

pub fn link<'e>(env: &'e Env<'e>) -> Result<Box<dyn Link + 'e>> {
    Ok(Box::new(Connection::open(env, Patience::Tool)?))
}
