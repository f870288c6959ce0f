//! Stores the news of a write before the write is made, so that neither a crash nor a lost answer loses it.

use rules::change::{Applied, Change};
use rules::model::{Caller, IssueKey};
use rules::news::News;
use rules::settings::Settings;

use crate::error::Result;
use crate::store::Tx;

/// News whose write is under way.
pub(super) struct Expected {
    id: i64,
    /// An earlier try of the same write may have landed.
    is_retry: bool,
}

pub(super) fn expect(
    tx: &Tx<'_>,
    settings: &Settings,
    issue: &IssueKey,
    caller: &Caller,
    change: Change<'_>,
) -> Result<Option<Expected>> {
    if settings.queues_of(&issue.repo).all(|queue| queue.notify.is_empty()) {
        return Ok(None);
    }
    if let Change::DeleteComment(copy) = change {
        for stored in tx.news()?.iter().filter(|stored| stored.news.comment == Some(copy)) {
            tx.delete_news(stored.id)?;
        }
    }
    let Some(news) = News::of_change(change, issue, caller, &settings.site) else { return Ok(None) };
    let earlier = tx
        .news()?
        .into_iter()
        .find(|stored| stored.news.subject.issue() == Some(issue) && stored.news.proof == news.proof);
    Ok(Some(match earlier {
        Some(stored) => {
            // Its proof is judged by the time of the latest try.
            tx.delete_news(stored.id)?;
            Expected { id: tx.add_news(&news)?, is_retry: true }
        }
        None => Expected { id: tx.add_news(&news)?, is_retry: false },
    }))
}

impl Expected {
    /// What stays in doubt keeps its proof, which is looked for before delivery.
    pub(super) fn settle(self, tx: &Tx<'_>, applied: &Result<Applied>) -> Result<()> {
        match applied {
            Ok(Applied::Comment(posted)) => {
                tx.update_news(self.id, |news| (news.proof, news.comment) = (None, Some(posted.id)))
            }
            Ok(Applied::Done | Applied::Pull(_)) => tx.update_news(self.id, |news| news.proof = None),
            Err(error) if error.uncertain => Ok(()),
            _ if self.is_retry => Ok(()),
            _ => tx.delete_news(self.id),
        }
    }
}
