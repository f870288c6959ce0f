//! When a person is told that the runner keeps trying an issue and gets nowhere. The gate's waits end by themselves.
//! This is for all else: a request that always fails, a forge that never catches up, a base that never stands still.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::gate::NeedText;
use crate::model::{Mark, PullNumber};
use crate::text::{Post, code_span};

const FEWEST_TRIES: u32 = 3;

/// Why a try got nowhere.
#[derive(Clone, Copy, Debug)]
pub enum Hitch<'a> {
    /// The base moved while its merge with the pull request was verified.
    BaseMoved,
    /// Any other cause, with its explanation.
    Other(&'a str),
}

/// An issue's tries since it last moved on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stuck {
    since: Timestamp,
    tries: u32,
    verifies_wasted: u32,
}

impl Stuck {
    /// Adds one try that got nowhere to the `earlier` count.
    pub fn after(earlier: Option<Self>, hitch: Hitch<'_>, now: Timestamp) -> Self {
        let Self { since, tries, verifies_wasted } =
            earlier.unwrap_or(Self { since: now, tries: 0, verifies_wasted: 0 });
        Self {
            since,
            tries: tries + 1,
            verifies_wasted: verifies_wasted + u32::from(matches!(hitch, Hitch::BaseMoved)),
        }
    }

    /// Whether to ask a person: after three verifies that a moving base has wasted, or for any other cause after three
    /// tries and `timeout`. `hitch` is the latest try's.
    pub fn needs_person(&self, hitch: Hitch<'_>, timeout: SignedDuration, now: Timestamp) -> bool {
        match hitch {
            Hitch::BaseMoved => self.verifies_wasted >= FEWEST_TRIES,
            Hitch::Other(_) => self.tries >= FEWEST_TRIES && now >= self.since + timeout,
        }
    }
}

impl Hitch<'_> {
    /// The comment that asks a person for help, and the mark by which it is posted only once.
    pub fn question(self, pull: Option<PullNumber>) -> (Post, Mark) {
        let (text, details) = match self {
            Self::BaseMoved => {
                let problem = "the base keeps moving while the merge is verified";
                let remedy = "Merge it by hand, or leave the base alone for as long as `verify_command` takes.";
                (NeedText::new("moving base", problem, remedy), String::new())
            }
            Self::Other(reason) => {
                let remedy = "Remove the cause, which is below.";
                let text = NeedText::new("no progress", "the runner keeps trying, and gets no further", remedy);
                (text, format!("\n\n{}", code_span(reason)))
            }
        };
        (Post::fixed(format!("{}{details}", text.comment_of("The runner", pull).as_str())), text.mark(pull))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::at;

    #[test]
    fn a_person_is_told_after_three_wasted_verifies_or_three_tries_and_the_timeout() {
        let other = Hitch::Other("500");
        for (name, hitches, last_at, expected) in [
            ("two verifies", vec![other, Hitch::BaseMoved, Hitch::BaseMoved], 0, false),
            ("three verifies", vec![Hitch::BaseMoved; 3], 0, true),
            ("many quick tries", vec![other; 9], 599, false),
            ("a try after a long stop", vec![other; 2], 9000, false),
            ("both", vec![other; 3], 600, true),
        ] {
            let stuck = hitches.iter().fold(None, |earlier, hitch| Some(Stuck::after(earlier, *hitch, at(0))));
            let needs_person =
                stuck.unwrap().needs_person(hitches[hitches.len() - 1], SignedDuration::from_mins(10), at(last_at));
            assert_eq!(needs_person, expected, "{name}");
        }
    }
}
