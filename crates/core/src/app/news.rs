//! Delivers stored news. It takes seconds, so no hook does it, and its failure stops no work.

use jiff::SignedDuration;
use rules::model::IssueKind;
use rules::news::{self, Destination, Event, News, Proof, TIME_TO_SHOW};
use rules::pick::eligibility::queue_whoever_has_it;
use rules::runner::rest::{FIRST_REST, backoff_after};
use rules::settings::{Queue, Settings, WorkerKind};

use super::cron::Cron;
use crate::engine::ForgeSession;
use crate::env::Env;
use crate::error::{Code, Error, Result};
use crate::forge::Patience;
use crate::lookup::read_discussion;
use crate::store::StoredNews;
use crate::workshop::messenger::Messenger;

const LOOK_EVERY: SignedDuration = SignedDuration::from_secs(1);
const WAIT_FOR_SENDER: SignedDuration = SignedDuration::from_secs(60);
/// A clock that is this far from the forge's still finds its own comment.
const CLOCK_ERROR: SignedDuration = SignedDuration::from_mins(10);

/// For a tool call, which should not wait for a destination that has failed before.
pub async fn deliver_new(env: &Env<'_>) {
    if waiting(env).iter().any(|stored| stored.news.failure.is_none()) {
        deliver(env).await;
    }
}

/// False if something is left.
pub async fn deliver(env: &Env<'_>) -> bool {
    if waiting(env).is_empty() {
        return true;
    }
    let delivering = async {
        match Messenger::try_take(env)? {
            Some(messenger) => deliver_by(env, &messenger).await,
            None => Ok(()),
        }
    };
    if let Err(error) = Box::pin(delivering).await {
        env.warn(error.explained());
    }
    waiting(env).is_empty()
}

/// Beside a runner. It never returns.
pub async fn keep_delivering(env: &Env<'_>) {
    let mut failures = 0;
    loop {
        let pause = if failures > 0 { backoff_after(failures, FIRST_REST) } else { LOOK_EVERY };
        let known = waiting(env).last().map(|stored| stored.id);
        let end_of_pause = env.now() + pause;
        // One destination's failure must not hold up new news for another.
        while env.now() < end_of_pause && waiting(env).last().map(|stored| stored.id) == known {
            env.clock.sleep(LOOK_EVERY).await;
        }
        while !is_burst_over(env) {
            env.clock.sleep(LOOK_EVERY).await;
        }
        failures = if deliver(&env.afresh()).await { 0 } else { failures + 1 };
    }
}

fn is_burst_over(env: &Env<'_>) -> bool {
    let mut untried = waiting(env);
    untried.retain(|stored| stored.news.failure.is_none());
    match (untried.first(), untried.last()) {
        (Some(first), Some(last)) => news::is_burst_over(first.at, last.at, env.now()),
        _ => true,
    }
}

/// For a command that is about to exit.
pub async fn deliver_last(env: &Env<'_>) {
    if waiting(env).is_empty() {
        return;
    }
    let Ok(messenger) = wait_for_messenger(env).await else { return };
    if let Err(error) = Box::pin(deliver_by(env, &messenger)).await {
        env.warn(error.explained());
    }
}

async fn wait_for_messenger<'e>(env: &'e Env<'e>) -> Result<Messenger<'e>> {
    let deadline = env.now() + WAIT_FOR_SENDER;
    while env.now() < deadline {
        if let Some(messenger) = Messenger::try_take(env)? {
            return Ok(messenger);
        }
        env.clock.sleep(LOOK_EVERY).await;
    }
    Err(Error::new(Code::Busy, "other news is still being delivered").hint("Try again in a minute."))
}

/// For `doctor --notify`.
pub async fn send_test(env: &Env<'_>, queue: &Queue, to: &Destination) -> Result<()> {
    let test =
        News::of_queue(Event::Test, queue, &env.settings()?.site, "This is a test. The queue's news arrives here.");
    wait_for_messenger(env).await?.send(to, &news::next_message(&[&test], to).text, "").await
}

fn waiting(env: &Env<'_>) -> Vec<StoredNews> {
    env.read(|tx| tx.news()).unwrap_or_default()
}

async fn deliver_by(env: &Env<'_>, messenger: &Messenger<'_>) -> Result<()> {
    let settings = env.settings()?;
    note_receipts(env, messenger)?;
    if let Err(error) = look_up_all(env).await {
        env.warn(format!("some news waits for the forge: {error}"));
    }
    let mut ready = Vec::new();
    let mut destinations = Vec::new();
    for stored in waiting(env).into_iter().filter(|stored| is_ready(settings, &stored.news)) {
        let mut left = destinations_of(env, &stored.news)?;
        left.retain(|to| !stored.news.delivered_to.iter().any(|name| name == to.name()));
        for to in &left {
            if !destinations.contains(to) {
                destinations.push(to.clone());
            }
        }
        ready.push(Ready { stored, left });
    }
    let mut result = Ok(());
    for to in &destinations {
        result = result.and(send_all(env, messenger, &mut ready, to).await);
    }
    env.write(|tx| {
        for Ready { stored, left } in &ready {
            match &result {
                Err(error) if !left.is_empty() => {
                    tx.update_news(stored.id, |news| news.failure = Some(error.message.clone()))?
                }
                _ => tx.delete_news(stored.id)?,
            }
        }
        Ok(())
    })?;
    result
}

/// It can go without its title, but not without its queue if that decides where it goes.
fn is_ready(settings: &Settings, news: &News) -> bool {
    let mut destinations: Vec<_> = settings.queues_of(news.subject.repo()).map(|queue| &queue.notify).collect();
    destinations.dedup();
    news.proof.is_none() && (news.queue.is_some() || news.title.is_some() || destinations.len() <= 1)
}

struct Ready {
    stored: StoredNews,
    /// The destinations that it has not reached.
    left: Vec<Destination>,
}

async fn send_all(env: &Env<'_>, messenger: &Messenger<'_>, ready: &mut [Ready], to: &Destination) -> Result<()> {
    loop {
        let mut due: Vec<_> = ready.iter_mut().filter(|piece| piece.left.contains(to)).collect();
        if due.is_empty() {
            return Ok(());
        }
        let message = news::next_message(&due.iter().map(|piece| &piece.stored.news).collect::<Vec<_>>(), to);
        due.truncate(message.pieces);
        let ids: Vec<_> = due.iter().map(|piece| piece.stored.id).collect();
        messenger.send(to, &message.text, &serde_json::json!([to.name(), ids]).to_string()).await?;
        note_receipts(env, messenger)?;
        for piece in due {
            piece.left.retain(|other| other != to);
        }
    }
}

fn note_receipts(env: &Env<'_>, messenger: &Messenger<'_>) -> Result<()> {
    for line in messenger.receipts()?.lines() {
        let Ok((name, ids)) = serde_json::from_str::<(String, Vec<i64>)>(line) else { continue };
        env.write(|tx| ids.iter().try_for_each(|id| tx.update_news(*id, |news| news.delivered_to.push(name.clone()))))?;
    }
    messenger.clear_receipts()
}

fn destinations_of(env: &Env<'_>, news: &News) -> Result<Vec<Destination>> {
    let settings = env.settings()?;
    let queue = match &news.queue {
        Some(name) => Some(settings.queue_of_work(name)),
        None => settings.queues_of(news.subject.repo()).rfind(|queue| !queue.notify.is_empty()),
    };
    match queue {
        // A job that sleeps delivers nothing by itself, and nobody would learn why it sleeps.
        Some(queue) if queue.notify.is_empty() && news.is_about_queue() && queue.worker != WorkerKind::Runner => {
            let cron = Cron::ask(env)?;
            let targets = cron.job_of(queue).and_then(|job| job.deliver.as_deref()).unwrap_or_default().split(',');
            let chats = targets.map(str::trim).filter(|target| !["", "local", "origin", "all"].contains(target));
            Ok(chats.map(|target| Destination::Target(target.into())).collect())
        }
        queue => Ok(queue.map(|queue| queue.notify.clone()).unwrap_or_default()),
    }
}

/// Finds each issue's title and queue, and whether a write in doubt has landed.
async fn look_up_all(env: &Env<'_>) -> Result<()> {
    let mut incomplete = waiting(env);
    incomplete
        .retain(|stored| !stored.news.is_about_queue() && (stored.news.title.is_none() || stored.news.proof.is_some()));
    if incomplete.is_empty() {
        return Ok(());
    }
    let session = ForgeSession::open(env, Patience::Tool)?;
    for stored in incomplete {
        match look_up(env, &session, &stored).await {
            Err(error) if error.code.is_final() && stored.news.proof.is_some() => {
                env.write(|tx| tx.delete_news(stored.id))?
            }
            // The issue is gone.
            Err(error) if error.code.is_final() => {
                env.write(|tx| tx.update_news(stored.id, |news| news.title = Some("?".into())))?
            }
            other => other?,
        }
    }
    Ok(())
}

async fn look_up(env: &Env<'_>, session: &ForgeSession<'_>, StoredNews { id, at, news }: &StoredNews) -> Result<()> {
    let Some(key) = news.subject.issue() else { return Ok(()) };
    let forge = session.forge();
    let has_landed = match &news.proof {
        None => true,
        Some(Proof::Merged(pull)) => {
            let pull = forge.pull_as_issue(&key.repo.pull(*pull)).await?;
            let tried_at = *at + forge.pace().now().duration_since(env.now());
            // A later merge is another worker's, and that one tells of it.
            pull.kind == IssueKind::PullRequest { is_merged: true }
                && pull.closed_at <= Some(tried_at + news::LONGEST_MERGE)
        }
        Some(Proof::Comment(marker)) => {
            let discussion = read_discussion(forge, key).await?;
            discussion.own_markers().any(|(comment, found)| found == *marker && comment.created_at > *at - CLOCK_ERROR)
        }
    };
    if !has_landed {
        return if env.now() > *at + TIME_TO_SHOW { env.write(|tx| tx.delete_news(*id)) } else { Ok(()) };
    }
    let issue = forge.issue(key).await?;
    let queue = queue_whoever_has_it(env.settings()?, &key.repo, &issue).map(|queue| queue.name.clone());
    let title = Some(forge.scrubber().scrub(&issue.title));
    env.write(|tx| tx.update_news(*id, |news| (news.proof, news.title, news.queue) = (None, title, queue)))
}
