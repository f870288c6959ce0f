//! The one place that chooses a forge, and the one that hands out its writer.

use rules::model::{Caller, ForgeKind};
use rules::settings::{Queue, Settings};

use super::{Claims, Courier, Outbox};
use crate::env::Env;
use crate::error::Result;
use crate::forge::gitea::{self, Gitea};
use crate::forge::github::GitHub;
use crate::forge::{Forge, Patience, Writer};
use crate::lookup::Lookup;

trait ReadsAndWrites: Forge + Writer {}

impl<T: Forge + Writer> ReadsAndWrites for T {}

/// A connection to the forge. It caches answers and has one deadline, so each call, and each step of a runner's job,
/// opens its own.
pub struct ForgeSession<'a> {
    pub env: &'a Env<'a>,
    pub settings: &'a Settings,
    forge: Box<dyn ReadsAndWrites + 'a>,
}

impl<'a> ForgeSession<'a> {
    /// Fetches the credential, and makes no request yet.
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

    pub fn lookup<'s>(&'s self, queue: &'s Queue) -> Lookup<'s> {
        Lookup { env: self.env, forge: self.forge(), queue }
    }

    pub fn outbox<'s>(&'s self, caller: &'s Caller) -> Outbox<'s> {
        Outbox::new(self.env, &*self.forge, caller)
    }

    pub fn claims<'s>(&'s self, caller: &'s Caller) -> Claims<'s> {
        Claims::new(self.env, self.settings, self.forge(), self.outbox(caller))
    }

    pub fn courier<'s>(&'s self, caller: &'s Caller) -> Courier<'s> {
        Courier::new(self.claims(caller))
    }
}
