//! The one way to write to a forge. Each write needs its issue's lock and a reason, and goes into the journal.
//!
//! The journal is only a record, and nothing in it is ever sent again. What must land in the end is stored as well, and
//! the [`Courier`](super::Courier) brings it here.

use rules::change::{Applied, Change, CommentTarget, Why};
use rules::model::{Caller, Comment, Label, Marker, Repo};
use rules::text::Post;

use super::lock::IssueLock;
use super::news;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::forge::Writer;

#[derive(Clone, Copy)]
pub struct Outbox<'a> {
    env: &'a Env<'a>,
    writer: &'a dyn Writer,
    caller: &'a Caller,
}

impl<'a> Outbox<'a> {
    pub fn new(env: &'a Env<'a>, writer: &'a dyn Writer, caller: &'a Caller) -> Self {
        Self { env, writer, caller }
    }

    pub fn caller(&self) -> &'a Caller {
        self.caller
    }

    /// For a stored write, which a later call sends for the one that asked.
    pub(super) fn on_behalf_of(self, caller: &'a Caller) -> Self {
        Self { caller, ..self }
    }

    pub async fn send(&self, lock: &IssueLock, change: Change<'_>, why: Why) -> Result<Applied> {
        if matches!(change, Change::Unassign([])) {
            return Ok(Applied::Done);
        }
        // Recorded first, so that a crash leaves a trace.
        let settings = self.env.settings()?;
        let (entry, news) = self.env.write(|tx| {
            let news = news::expect(tx, settings, lock.issue(), self.caller, change)?;
            Ok((tx.open_entry(lock.issue(), self.caller, why, change)?, news))
        })?;
        let applied = self.writer.apply(lock.issue(), change).await;
        let recorded = self.env.write(|tx| {
            if applied.is_ok() {
                tx.confirm_host()?;
            }
            if let Some(news) = news {
                news.settle(tx, &applied)?;
            }
            tx.close_entry(entry, &journal_result(&applied))
        });
        // The write has happened, and its caller must hear so.
        if let Err(error) = recorded {
            self.env.warn(error.explained());
        }
        applied
    }

    /// Adds a label to the repository. That is about no issue, so it has no lock and no entry in the journal.
    pub async fn define_label(&self, repo: &Repo, label: &Label) -> Result<()> {
        self.writer.define_label(repo, label).await
    }

    /// Posts a comment on the locked issue. It is tried once.
    pub async fn comment(&self, lock: &IssueLock, text: &Post, marker: &Marker, why: Why) -> Result<Comment> {
        match self
            .send(lock, Change::Comment { on: CommentTarget::Issue(lock.issue().number), text, marker }, why)
            .await?
        {
            Applied::Comment(comment) => Ok(comment),
            _ => Err(Error::unreadable("the forge did not show the comment that it took")),
        }
    }
}

fn journal_result(applied: &Result<Applied>) -> String {
    match applied {
        Ok(Applied::Done | Applied::Comment(_) | Applied::Pull(_)) => "done".to_owned(),
        Ok(Applied::Refused(refusal)) => format!("refused: {refusal:?}"),
        Err(error) if error.uncertain => format!("unknown: {error}"),
        Err(error) => format!("failed: {error}"),
    }
}
