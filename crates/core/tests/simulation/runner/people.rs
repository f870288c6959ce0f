//! What people and bots write while the runners work, and the promises that they are heard and obeyed.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use hermes_issues_sandbox::{BOT, Comment, Event, OWNER, World};
use jiff::{SignedDuration, Timestamp};
use rules::conversation::command::Verb;
use rules::conversation::hearing::MOST_WORD_ROUNDS;
use tokio::time::sleep;

use super::{PAUSED, Simulation};

/// A bot that the forge shows as a person with write access.
const ECHO: &str = "echo";
const STRANGER: &str = "stranger";
const STRANGERS_WORDS: &str = "strangers-words";
/// No forge merges on the condition that nothing was said. This covers the requests between the last look and the
/// merge.
const TOO_LATE: SignedDuration = SignedDuration::from_secs(10);
/// The same, when requests are slow or are sent again.
const TOO_LATE_IN_TROUBLE: SignedDuration = SignedDuration::from_secs(90);

/// What has been written, and what agents have read of it.
#[derive(Default)]
pub struct Talk {
    words: RefCell<Vec<Words>>,
    commands: RefCell<Vec<Command>>,
    /// By issue: how many agents have come to their end with words that none had heard before.
    paid_rounds: RefCell<BTreeMap<u32, u32>>,
    /// When the last person has written, or `None` while they go on.
    pub ended_at: Cell<Option<Timestamp>>,
}

/// A text that an agent must hear.
struct Words {
    issue: u32,
    /// It is in no other text.
    tag: String,
    /// `None` for the issue's body.
    comment: Option<u64>,
    at: Timestamp,
    is_heard: bool,
}

struct Command {
    issue: u32,
    verb: Verb,
    at: Timestamp,
    found_pause: bool,
}

impl Talk {
    /// Notes what an agent has been given, once it has come to its end.
    pub fn hear(&self, issue: u32, prompt: &str) {
        let mut words = self.words.borrow_mut();
        let new = words.iter_mut().filter(|words| !words.is_heard && prompt.contains(&words.tag));
        if new.map(|words| words.is_heard = true).count() > 0 {
            *self.paid_rounds.borrow_mut().entry(issue).or_default() += 1;
        }
    }

    /// Whether the issue has words that no agent has heard yet.
    pub fn has_news(&self, issue: u32) -> bool {
        self.words.borrow().iter().any(|words| words.issue == issue && !words.is_heard)
    }

    pub fn count(&self, issue: u32, verb: Verb) -> usize {
        self.commands.borrow().iter().filter(|command| command.issue == issue && command.verb == verb).count()
    }

    /// Has `write` post a new text. The text that it replaces, if any, need not be heard any more.
    fn say(&self, world: &mut World, issue: u32, write: impl FnOnce(&mut World, &str) -> Option<u64>) {
        let tag = format!("words-{}-{}.", world.now().as_millisecond(), self.words.borrow().len());
        let comment = write(world, &tag);
        let mut words = self.words.borrow_mut();
        words.retain(|earlier| earlier.issue != issue || earlier.comment != comment);
        words.push(Words { issue, tag, comment, at: world.now(), is_heard: false });
    }
}

pub fn check_prompt(prompt: &str) {
    assert!(!prompt.contains(STRANGERS_WORDS), "an agent was given a stranger's words");
}

/// Writes `times` times, on any open issue or on its pull request.
pub async fn talk_at_random(simulation: Rc<Simulation>, issues: u32, times: u64) {
    let Simulation { network, talk, .. } = &*simulation;
    for _ in 0..times {
        network.pause_up_to(network.one_of(&[5, 200, 400])).await;
        let issue = 1 + network.below(issues.into()) as u32;
        let is_open = network.world(|world| world.issue(issue).is_open());
        if is_open {
            network.world(|world| write_something(&simulation, world, issue));
        }
    }
    talk.ended_at.set(Some(network.now()));
}

fn write_something(simulation: &Simulation, world: &mut World, issue: u32) {
    let Simulation { network, talk, .. } = simulation;
    let open_pull = world.pulls_for(issue).pop().filter(|&pull| world.issue(pull).is_open());
    let on = open_pull.filter(|_| network.chance(0.5)).unwrap_or(issue);
    let own_comment = talk.words.borrow().iter().rev().find_map(|words| words.comment.filter(|_| words.issue == issue));
    let what = match (network.below(10), own_comment) {
        (0, _) => {
            talk.say(world, issue, |world, tag| {
                world.edit_body(issue, tag);
                None
            });
            "bodies edited"
        }
        (1, Some(id)) => {
            talk.say(world, issue, |world, tag| world.edit_comment(id, tag).map(|_| id));
            "comments edited"
        }
        (2, _) => {
            let verb = network.one_of(&["stop", "resume", "redo", "merge"]);
            world.comment(on, STRANGER, &format!("/hermes {verb}\n{STRANGERS_WORDS}"));
            "strangers' commands"
        }
        (1..=4, _) => {
            talk.say(world, issue, |world, tag| Some(world.comment(on, OWNER, tag)));
            "comments"
        }
        _ => {
            let found_pause = world.issue(issue).has_label(PAUSED);
            let verbs = [Verb::Stop, Verb::Stop, Verb::Resume, Verb::Redo, Verb::Merge];
            let verb = if found_pause && network.chance(0.6) { Verb::Resume } else { network.one_of(&verbs) };
            world.comment(on, OWNER, &format!("/hermes {}", verb.name()));
            talk.commands.borrow_mut().push(Command { issue, verb, at: world.now(), found_pause });
            "commands"
        }
    };
    network.count(what);
    network
        .trace(|| format!("a person on #{on}: {what}, and the last comment is {:?}", world.issue(on).texts().last()));
}

/// Answers every comment of the runners on the first issue and on its pull requests, for ever.
pub async fn answer_every_comment(simulation: Rc<Simulation>) {
    let Simulation { network, talk, .. } = &*simulation;
    network.world(|world| world.repo().writers.push(ECHO.into()));
    let mut answered = BTreeSet::new();
    loop {
        sleep(Duration::from_secs(20)).await;
        network.world(|world| {
            for on in world.pulls_for(1).into_iter().chain([1]) {
                let ours = world.issue(on).comments.iter().filter(|comment| comment.author == BOT);
                for _ in 0..ours.filter(|comment| answered.insert(comment.id)).count() {
                    talk.say(world, 1, |world, tag| Some(world.comment(on, ECHO, tag)));
                }
            }
        });
    }
}

/// Holds the promises about one issue, which has come to its end.
pub fn check(simulation: &Simulation, world: &mut World, issue: u32) {
    let Simulation { network, talk, .. } = simulation;
    let commands = talk.commands.borrow();
    let mut steering = commands.iter().filter(|command| command.issue == issue && command.verb != Verb::Merge);
    let is_resuming = |event: &&Event| event.kind == "unlabeled" && event.detail["label"] == PAUSED;
    let resumings: Vec<_> = world.issue(issue).events.iter().filter(is_resuming).map(|event| event.at).collect();

    if let Some(merged_at) = world.issue(issue).closed_at {
        let in_time = merged_at - if simulation.has_trouble { TOO_LATE_IN_TROUBLE } else { TOO_LATE };
        for words in talk.words.borrow().iter().filter(|words| words.issue == issue && words.at < in_time) {
            assert!(words.is_heard, "#{issue} was merged past {}", words.tag);
            network.count("words heard before a merge");
        }
        let opened_at = world.pulls_for(issue).pop().map(|pull| world.issue(pull).created_at);
        for redo in steering.clone().filter(|command| command.verb == Verb::Redo && command.at < in_time) {
            assert!(opened_at > Some(redo.at), "#{issue} was merged past a redo");
            network.count("merges after a redo");
        }
        let last = steering.rfind(|command| command.verb != Verb::Stop || command.at < in_time);
        assert!(last.is_none_or(|last| last.verb != Verb::Stop), "#{issue} was merged past a stop");
    } else if let Some(last) = steering.next_back()
        && (last.verb == Verb::Redo || last.verb == Verb::Resume && last.found_pause)
    {
        // An earlier command may have been carried out just then.
        let is_done = resumings.iter().any(|&at| at + SignedDuration::from_secs(1) >= last.at);
        assert!(is_done, "the last {:?} on #{issue} was never carried out", last.verb);
    }

    let records = world.issue(issue).comments.iter().map(Comment::marker).filter(|marker| marker["kind"] == "resumed");
    let causes: BTreeSet<_> = records.map(|marker| marker.to_string()).collect();
    assert!(resumings.len() <= causes.len(), "#{issue} was resumed {} times for {causes:?}", resumings.len());
    let fresh_starts = talk.count(issue, Verb::Resume) + talk.count(issue, Verb::Redo);
    assert!(resumings.len() <= fresh_starts + 3, "replies have resumed #{issue} more than three times");
    resumings.iter().for_each(|_| network.count("resumings"));

    // A first agent is no round, and neither is one whose runner has died before it could say so.
    let claims = world.issue(issue).comments.iter().filter(|comment| comment.marker()["kind"] == "claim");
    let uncounted = claims.filter(|claim| claim.marker()["word_rounds"].is_null()).count() as u32;
    let paid = talk.paid_rounds.borrow().get(&issue).copied().unwrap_or_default();
    let allowed = (1 + fresh_starts as u32) * (MOST_WORD_ROUNDS + 1) + uncounted.min(10);
    assert!(paid <= allowed, "words have caused {paid} rounds on #{issue}");
    if paid >= MOST_WORD_ROUNDS {
        network.count("rounds of words used up");
    }
}
