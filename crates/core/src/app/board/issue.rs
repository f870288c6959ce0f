//! An issue that is opened on the board, and its transcript.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use jiff::Timestamp;
use rules::access::Target;
use rules::board::Window;
use rules::issue_state::{Doubt, IssueState};
use rules::look::{Look, Motion};
use rules::model::{IssueKey, IssueRef, Repo};
use rules::runner::local::LocalFacts;
use rules::runner::status::Holdup;
use rules::settings::{Queue, Settings};
use rules::text::{self, Scrubber};
use serde::Serialize;

use super::refresh::{self, LONGEST_READ};
use super::{Haste, add_step};
use crate::app::{JournalEntry, runner};
use crate::engine::ForgeSession;
use crate::env::Env;
use crate::error::{Code, Error, Result};
use crate::forge::Patience;
use crate::store::JournalQuery;
use crate::views::board::Card;
use crate::views::issue::IssueView;
use crate::views::state::StateReader;
use crate::workshop;

const LOCK: &str = "board-issue";
const MOST_ISSUES_KEPT: usize = 100;
const MOST_ENTRIES: usize = 300;
/// How much of a transcript's end is shown.
const MOST_BYTES: u64 = 100_000;

/// The answer for an issue that is opened on the board.
#[derive(Serialize)]
pub struct Opened {
    pub now: Timestamp,
    pub read_at: Timestamp,
    /// Why the latest read of the forge failed, if the data is from an earlier one.
    pub failure: Option<Error>,
    pub repo: Repo,
    pub issue_number: u32,
    #[serde(flatten)]
    pub view: IssueView,
    pub standing: IssueState,
    /// If it is ready, a sentence for each reason why it does not start.
    pub holdups: Vec<String>,
    /// Its card, if the board has one for it.
    pub card: Option<Card>,
    /// This profile's journal entries about it, oldest first.
    pub journal: Vec<JournalEntry>,
}

/// The result of the latest try at reading an issue.
#[derive(Clone)]
struct Seen {
    /// The view from the last read that worked.
    view: Option<IssueView>,
    read_at: Timestamp,
    failure: Option<Error>,
}

/// The cached reads of opened issues, by each issue's URL.
type Looks = HashMap<String, Look<Vec<u64>, Seen>>;

/// Resolves an issue reference from the page's address to its queue and its key.
fn find<'s>(settings: &'s Settings, queue: Option<&str>, typed: &str) -> Result<(&'s Queue, IssueKey)> {
    let Some(issue) = IssueRef::parse(typed) else {
        let problem = format!("{} is no issue's number", text::quote(&typed.into()));
        return Err(Error::new(Code::InvalidArgument, problem).hint("Choose an issue on the board."));
    };
    let number = issue.number;
    let queue = Target { issue: Some(issue), queue: queue.map(String::from) }.queue(settings)?;
    Ok((queue, queue.repo.issue(number)))
}

/// Gathers all that the board shows of one issue: the forge's data, its card, and this profile's journal.
pub async fn issue(env: &Env<'_>, queue: Option<&str>, typed: &str, haste: Haste) -> Result<Opened> {
    let (queue, key) = find(env.settings()?, queue, typed)?;
    let runner = runner::status(env)?;
    let latest = refresh::latest(env, &runner.local, haste).await?;
    let mut card = latest.snapshot.picture(None, Window::Month).card_of(&key.repo, key.number).cloned();
    if let Some(card) = &mut card {
        add_step(card, &runner);
    }
    // Queues can share a repository, and the card knows which one has the issue.
    let settings = env.settings()?;
    let queue = card.as_ref().map_or(queue, |card| settings.queue_of_work(&card.item.queue));
    let seen = read_cached(env, queue, &key, latest.snapshot.version.clone(), card.as_ref(), &runner.local).await?;
    let Some(view) = seen.view else { return Err(seen.failure.expect("a read gives a view or a failure")) };
    let state = view.own_state.clone().or(card.as_ref().map(|card| card.item.state.clone()));
    let state = state.unwrap_or(IssueState::Unknown(Doubt::NotListed));
    let counts = latest.snapshot.picture(Some(queue), Window::Day).figures.counts.get(&queue.name).copied();
    let holdups = runner.holdups(queue, counts.filter(|_| state == IssueState::Ready).unwrap_or_default());
    let holdups = holdups.iter().map(Holdup::sentence).collect();

    let query = JournalQuery { number: Some(key.number), ..JournalQuery::default() };
    let mut journal = env.read(|tx| tx.journal(&query))?;
    journal.retain(|entry| entry.repo == key.repo);
    let journal = journal.split_off(journal.len().saturating_sub(MOST_ENTRIES));
    // While the lists show no change, an earlier read is as good as theirs.
    let read_at = if seen.failure.is_some() { seen.read_at } else { seen.read_at.max(latest.snapshot.read_at) };
    let failure = seen.failure.or(latest.failure);
    Ok(Opened {
        now: env.now(),
        read_at,
        failure,
        repo: key.repo,
        issue_number: key.number.0,
        view,
        standing: state,
        holdups,
        card,
        journal,
    })
}

/// Reads the issue from the forge, unless the cached read is still valid. After a failure the earlier view is kept,
/// unless the issue is gone.
async fn read_cached(
    env: &Env<'_>,
    queue: &Queue,
    key: &IssueKey,
    version: Vec<u64>,
    card: Option<&Card>,
    local: &LocalFacts,
) -> Result<Seen> {
    let site = &env.settings()?.site;
    let address = site.link_to(key);
    // Tabs that open one issue at once share one read.
    let _lock = env.lock(LOCK, LONGEST_READ).await?;
    let earlier = env.store.in_memory(|looks: &mut Looks| looks.get(&address).cloned());
    if let Some(look) = &earlier
        && (look.is_fresh(env.now()) || look.found.failure.is_none() && look.holds(&version, env.now()))
    {
        return Ok(look.found.clone());
    }

    let session = ForgeSession::open(env, Patience::Tool)?;
    let reader = StateReader { lookup: session.lookup(queue), settings: session.settings, local };
    let reading = IssueView::read(reader, key.number, card.map(|card| &card.item.state));
    let seen = match (session.forge().pace().briefly(LONGEST_READ, reading).await, &earlier) {
        (Ok(view), _) => Seen { view: Some(view), read_at: env.now(), failure: None },
        (Err(error), Some(earlier)) if error.code != Code::NotFound => {
            Seen { failure: Some(error), ..earlier.found.clone() }
        }
        (Err(error), _) => Seen { view: None, read_at: env.now(), failure: Some(error) },
    };
    let motion = seen.view.as_ref().map_or(Motion::Still, IssueView::motion);
    let look = Look::after(earlier.as_ref(), seen.clone(), version, motion, env.now());
    env.store.in_memory(|looks: &mut Looks| {
        if looks.len() >= MOST_ISSUES_KEPT {
            looks.clear();
        }
        looks.insert(address, look);
    });
    Ok(seen)
}

/// The end of an issue's transcript, as the board shows it.
#[derive(Serialize)]
pub struct Transcript {
    /// The text, or `None` if this machine has no transcript of the issue.
    pub text: Option<String>,
    /// Whether its start is left out.
    pub is_cut: bool,
}

/// Reads the end of the issue's transcript on this machine, with secrets removed.
pub fn transcript(env: &Env<'_>, queue: Option<&str>, typed: &str) -> Result<Transcript> {
    let (_, key) = find(env.settings()?, queue, typed)?;
    let Ok(end) = end_of(&workshop::transcript_file(env, &key)) else {
        return Ok(Transcript { text: None, is_cut: false });
    };
    let text = text::output_end(&String::from_utf8_lossy(&end), usize::MAX);
    let is_cut = end.len() as u64 == MOST_BYTES;
    // Half a key would not be known as one.
    let text = if is_cut { text.split_once(char::is_whitespace).map_or(&*text, |(_, rest)| rest) } else { &text };
    let text = match ForgeSession::open(env, Patience::Tool) {
        Ok(session) => session.forge().scrubber().scrub(text),
        Err(_) => Scrubber::default().scrub(text),
    };
    Ok(Transcript { text: Some(text), is_cut })
}

/// Reads the last [`MOST_BYTES`] of a regular file.
fn end_of(path: &Path) -> std::io::Result<Vec<u8>> {
    // An agent runs as the user, and could leave a link to any file in the transcript's place.
    if !fs::symlink_metadata(path)?.is_file() {
        return Err(std::io::ErrorKind::NotFound.into());
    }
    let mut file = File::open(path)?;
    let mut end = Vec::new();
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MOST_BYTES)))?;
    file.take(MOST_BYTES).read_to_end(&mut end)?;
    Ok(end)
}
