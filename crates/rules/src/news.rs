//! What the user is told without asking, and in which words.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::change::Change;
use crate::model::{Action, Caller, CommentId, IssueKey, Mark, Marker, PullNumber, Subject, WaitsFor};
use crate::settings::{Queue, Site};
use crate::{text, wording};

/// The shortest limit among the usual chat apps is 2,000 characters.
const MESSAGE_LIMIT: usize = 1900;
const QUESTION_LIMIT: usize = 500;
/// A burst is over once this long has brought nothing new, or has gone on for too long to wait.
const QUIET: SignedDuration = SignedDuration::from_secs(10);
const LONGEST_BURST: SignedDuration = SignedDuration::from_secs(60);
/// A write that the forge does not show by then has not happened.
pub const TIME_TO_SHOW: SignedDuration = SignedDuration::from_mins(5);
/// From the request to the merge. A later merge is the work of another request.
pub const LONGEST_MERGE: SignedDuration = SignedDuration::from_secs(45);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// With a question, or for another reason.
    Paused,
    NeedsPerson,
    Merged,
    Resting,
    DailyBudget,
    Test,
}

/// One piece. It is stored as JSON, under these field names, until it has been delivered.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct News {
    pub event: Event,
    #[serde(rename = "issue")]
    pub subject: Subject,
    pub url: String,
    /// What follows the issue's name.
    pub what: String,
    /// These two are looked up before the first delivery.
    pub queue: Option<String>,
    pub title: Option<String>,
    /// Until the write that it tells of is known to have landed.
    pub proof: Option<Proof>,
    /// If this turns out to be a copy of another worker's comment, that worker tells.
    pub comment: Option<CommentId>,
    /// By [`Destination::name`].
    pub delivered_to: Vec<String>,
    /// Of the last try.
    pub failure: Option<String>,
}

/// What the forge shows once the write has landed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Proof {
    Merged(PullNumber),
    Comment(Marker),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Destination {
    /// One of Hermes's delivery targets.
    Target(String),
    /// A shell line.
    Command(String),
}

impl Destination {
    /// A command may hold a secret, so it goes by its setting's name.
    pub fn name(&self) -> &str {
        match self {
            Self::Target(target) => target,
            Self::Command(_) => "notify_command",
        }
    }
}

impl News {
    fn new(event: Event, subject: impl Into<Subject>, url: String, what: String) -> Self {
        Self {
            event,
            subject: subject.into(),
            url,
            what,
            queue: None,
            title: None,
            proof: None,
            comment: None,
            delivered_to: Vec::new(),
            failure: None,
        }
    }

    /// `None` for a write that is no news.
    pub fn of_change(change: Change<'_>, issue: &IssueKey, caller: &Caller, site: &Site) -> Option<Self> {
        let link = |number| site.link_to(&issue.repo.issue(number));
        if let Change::Merge(permit) = change {
            let pull = permit.pull().number;
            let is_part = permit.landing().is_some_and(|landing| !landing.closes_issue);
            let what = format!("{}: {pull} is merged.", if is_part { "stays open" } else { "is done" });
            let news = Self::new(Event::Merged, issue, link(pull.among_issues()), what);
            return Some(Self { proof: Some(Proof::Merged(pull)), ..news });
        }
        let Change::Comment { text: post, marker, .. } = change else { return None };
        let said = || text::line(wording::question_in(post.as_str()), QUESTION_LIMIT);
        let news = match marker {
            Marker::Handoff { action: Action::Block, waits_for, .. } if *caller == Caller::Runner => {
                let (state, to_type) = match waits_for {
                    Some(WaitsFor::Reply) => {
                        ("is paused", format!("Reply there, or type: /issues resume {issue} YOUR ANSWER"))
                    }
                    Some(WaitsFor::Reader) => {
                        ("is answered", format!("Close it, or type: /issues resume {issue} WHAT TO CHANGE"))
                    }
                    Some(WaitsFor::Command) | None => ("is paused", format!("To go on, type: /issues resume {issue}")),
                };
                Self::new(Event::Paused, issue, link(issue.number), format!("{state}: {}\n{to_type}", said()))
            }
            Marker::Handoff { action: Action::Block, .. } | Marker::Pipeline(Mark::Paused { .. }) => {
                Self::new(Event::Paused, issue, link(issue.number), format!("is paused: {}", said()))
            }
            Marker::Pipeline(Mark::Asked { .. }) => {
                Self::new(Event::NeedsPerson, issue, link(issue.number), format!("needs a person: {}", said()))
            }
            // The runner follows its pull requests by itself, and asks when it must.
            Marker::Handoff { action: Action::Review, pr: Some(pull), .. } if *caller != Caller::Runner => Self::new(
                Event::NeedsPerson,
                issue,
                link(pull.among_issues()),
                format!("awaits your review in {pull}."),
            ),
            _ => return None,
        };
        Some(Self { proof: Some(Proof::Comment(marker.clone())), ..news })
    }

    pub fn of_queue(event: Event, queue: &Queue, site: &Site, what: &str) -> Self {
        let news =
            Self::new(event, queue.subject(), site.link_to_issues(&queue.repo), text::line(what, QUESTION_LIMIT));
        Self { queue: Some(queue.name.clone()), ..news }
    }

    pub fn is_about_queue(&self) -> bool {
        matches!(self.subject, Subject::Queue(_))
    }

    pub fn text(&self) -> String {
        let what = &self.what;
        text::for_chat(&match (&self.subject, &self.title) {
            (Subject::Queue(repo), _) => format!("{repo}: {what}"),
            (Subject::Issue(issue), Some(title)) => format!("{issue} ({}) {what}", text::line(title, 80)),
            (Subject::Issue(issue), None) => format!("{issue} {what}"),
        })
    }

    /// What `notify_command` reads.
    pub fn for_command(&self) -> Value {
        let number = self.subject.issue().map(|issue| issue.number);
        json!({"event": self.event, "repo": self.subject.repo(), "number": number, "url": self.url, "text": self.text()})
    }
}

/// One delivery.
#[derive(Debug, PartialEq)]
pub struct Message {
    pub text: String,
    /// How many pieces it holds.
    pub pieces: usize,
}

/// The next delivery of `waiting`, which is not empty. A command gets each piece alone.
pub fn next_message(waiting: &[&News], to: &Destination) -> Message {
    if let Destination::Command(_) = to {
        return Message { text: format!("{}\n", waiting[0].for_command()), pieces: 1 };
    }
    let mut message = Message { text: String::new(), pieces: 0 };
    for news in waiting {
        let longer = format!("{}\n\n{}\n{}", message.text, news.text(), news.url);
        if message.pieces > 0 && longer.chars().count() > MESSAGE_LIMIT {
            break;
        }
        message = Message { text: longer.trim_start().to_owned(), pieces: message.pieces + 1 };
    }
    message
}

/// `first` and `last` are the times of the oldest and the newest piece that wait.
pub fn is_burst_over(first: Timestamp, last: Timestamp, now: Timestamp) -> bool {
    now >= last + QUIET || now >= first + LONGEST_BURST
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::change::CommentTarget;
    use crate::model::IssueNumber;
    use crate::model::{Nonce, PauseCause};
    use crate::samples::{at, key, settings};
    use crate::text::Post;

    fn news_of(marker: &Marker, caller: &Caller) -> Option<News> {
        let text = &Post::fixed("Hermes: needs a human — Which?\nMEDIA:/a · tokens 1 in / 1 out");
        News::of_change(
            Change::Comment { on: CommentTarget::Issue(IssueNumber(1)), text, marker },
            &key(1),
            caller,
            &settings(json!({})).site,
        )
    }

    fn handoff(action: Action) -> Marker {
        Marker::Handoff {
            id: Nonce::new("a"),
            action,
            pr: Some(PullNumber(2)),
            out_of_attempts: false,
            waits_for: None,
        }
    }

    #[test]
    fn what_needs_a_person_is_news() {
        let paused = Some("acme/widgets#1 is paused: Which? MEDIA :/a");
        let to_resume = "acme/widgets#1 is paused: Which? MEDIA :/a\nTo go on, type: /issues resume acme/widgets#1";
        for (marker, caller, expected) in [
            (handoff(Action::Block), Caller::Person, paused),
            (handoff(Action::Block), Caller::Runner, Some(to_resume)),
            (Marker::Pipeline(Mark::Paused { cause: PauseCause::Timeout }), Caller::Person, paused),
            (handoff(Action::Review), Caller::Person, Some("acme/widgets#1 awaits your review in #2.")),
            (handoff(Action::Review), Caller::Runner, None),
            (handoff(Action::Release), Caller::Runner, None),
            (Marker::Note { id: Nonce::new("a") }, Caller::Person, None),
        ] {
            assert_eq!(news_of(&marker, &caller).map(|news| news.text()).as_deref(), expected, "{marker}");
        }
    }

    #[test]
    fn a_burst_is_one_message_as_far_as_one_holds() {
        let news = news_of(&handoff(Action::Block), &Caller::Person).unwrap();
        let chat = Destination::Target("telegram".into());
        let piece = "acme/widgets#1 is paused: Which? MEDIA :/a\nhttps://github.com/acme/widgets/issues/1";
        assert_eq!(next_message(&[&news; 2], &chat), Message { text: format!("{piece}\n\n{piece}"), pieces: 2 });
        assert_eq!(next_message(&[&news; 100], &chat).pieces, 22);
        assert_eq!(next_message(&[&news; 2], &Destination::Command("cat".into())).pieces, 1);
        for (first, last, is_over) in [(55, 59, false), (40, 50, true), (0, 59, true)] {
            assert_eq!(is_burst_over(at(first), at(last), at(60)), is_over);
        }
    }
}
