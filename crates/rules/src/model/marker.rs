//! The hidden last line of every comment that we post: `<!-- hermes-issue-orchestrator:v1 {…} -->`.
//!
//! This is stored data. Later releases may add kinds and optional fields, which this one ignores, but may not change
//! what is here. Values are numbers, hex digits, fixed words and plain names, so nothing can end a marker early.

use std::fmt::{self, Display};

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::model::{Bill, BillsByModel, CommentId, CommitSha, IssueNumber, Nonce, PullNumber, Tokens, digest};
use crate::proof::evidence::Evidence;
use crate::proof::revert::Broke;
use crate::text;

const OPEN: &str = "<!-- hermes-issue-orchestrator:";
const VERSION: &str = "v1 ";
const CLOSE: &str = " -->";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Marker {
    Claim(ClaimMarker),
    Note {
        id: Nonce,
    },
    /// `upto` is the issue's total once this line is counted. A line that replaces a lost one keeps its `id`.
    Progress {
        id: Nonce,
        upto: Tokens,
    },
    Handoff {
        id: Nonce,
        action: Action,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pr: Option<PullNumber>,
        /// The handoff is a `block` because the last attempt has failed.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        out_of_attempts: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        waits_for: Option<WaitsFor>,
    },
    /// A person's words from a terminal or a chat, posted with our token. They are never a command.
    Said {
        id: Nonce,
    },
    /// `stop` was typed in a terminal or a chat.
    Stop {
        id: Nonce,
    },
    /// `redo` was typed in a terminal or a chat.
    Redo {
        id: Nonce,
    },
    Resumed(Resumption),
    Pipeline(Mark),
}

/// Why the runner's agent has paused an issue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitsFor {
    /// It has asked a question, and a reply resumes the issue.
    Reply,
    /// It has answered the issue, and says that nothing needs to change.
    Reader,
    /// Anything else, including what a later release adds.
    #[serde(other)]
    Command,
}

/// The record that a runner is about to remove the paused label because a person has asked for that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resumption {
    /// When the person asked, in seconds since 1970.
    pub at: i64,
    /// The newest command that it carries out. Later ones still stand.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<CommentId>,
    /// A reply to the agent's question caused it, which grants no fresh budget.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_reply: bool,
}

/// A set of texts, stored as eight hex digits for each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Fingerprints(String);

impl Fingerprints {
    const DIGITS: usize = 8;

    pub fn contains(&self, text: &str) -> bool {
        let wanted = digest(&[text]);
        self.0.as_bytes().chunks(Self::DIGITS).any(|known| known == &wanted.as_bytes()[..Self::DIGITS])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<Text: AsRef<str>> FromIterator<Text> for Fingerprints {
    fn from_iter<I: IntoIterator<Item = Text>>(texts: I) -> Self {
        Self(texts.into_iter().map(|text| digest(&[text.as_ref()])[..Self::DIGITS].to_owned()).collect())
    }
}

/// What the agent of one round was given. Release 1 recorded none of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RoundRecord {
    /// The whole conversation, as the agent had it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heard: Option<Fingerprints>,
    /// The second of the latest remark that it answered with no change. The merge needs an approval from after that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waits_since: Option<i64>,
    /// The review bots' threads that it was given.
    #[serde(skip_serializing_if = "Fingerprints::is_empty")]
    pub threads: Fingerprints,
    /// The title that it gave the pull request, if it changed that.
    #[serde(skip_serializing_if = "Fingerprints::is_empty")]
    pub title: Fingerprints,
}

/// The marker in the description of a pull request that the runner has opened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Opened {
    pub issue: IssueNumber,
    /// The description as we last wrote it, by which a person's edit shows.
    #[serde(default, skip_serializing_if = "Fingerprints::is_empty")]
    pub text: Fingerprints,
    /// The agent has left a part of the issue for a later pull request.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
    /// The pull request that this one reverts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reverts: Option<PullNumber>,
    #[serde(flatten)]
    pub record: RoundRecord,
}

impl Mark {
    /// A check's name is somebody else's text, which must not be able to end the marker.
    pub fn rerun(sha: CommitSha, checks: &[String]) -> Self {
        let plain =
            |name: &String| text::line(name, 80).replace(|c: char| !c.is_alphanumeric() && !" /()._".contains(c), "_");
        Self::Rerun { sha, checks: checks.iter().take(10).map(plain).collect() }
    }
}

impl Opened {
    /// Finds the marker anywhere outside code, since people and bots add text below it.
    pub fn in_description(body: &str) -> Option<Self> {
        let shown = text::clean(body);
        body.lines().rev().filter(|line| !shown.contains(line)).find_map(|line| match Marker::of(line)? {
            Marker::Pipeline(Mark::Opened(opened)) => Some(opened),
            _ => None,
        })
    }
}

/// The pipeline's own acts. With nothing else stored, these are its memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "act", rename_all = "snake_case")]
pub enum Mark {
    /// On the issue, from here down to `Merged`.
    Adopted {
        pr: PullNumber,
    },
    /// What a person was told, so that it is said once.
    Asked {
        key: String,
    },
    Paused {
        cause: PauseCause,
    },
    Merged {
        pr: PullNumber,
    },
    /// On the pull request, from here on.
    FixAsked {
        sha: CommitSha,
    },
    BranchUpdated {
        from: CommitSha,
    },
    ReviewWanted {
        sha: CommitSha,
    },
    Verdict {
        pr: PullNumber,
        sha: CommitSha,
        verdict: Verdict,
    },
    Superseded {
        by: PullNumber,
    },
    Opened(Opened),
    Evidence(Evidence),
    /// The runner has merged this head with no person's approval.
    MergedAlone {
        sha: CommitSha,
    },
    /// We are about to add this head to the forge's merge queue.
    Enqueued {
        sha: CommitSha,
    },
    /// We are about to take it out again.
    Dequeued,
    /// The runner has had the head's failed jobs run again. The names are those that [`Mark::rerun`] leaves.
    Rerun {
        sha: CommitSha,
        checks: Vec<String>,
    },
    Broke(Broke),
    /// The agent's question. `claim` is the one that it was asked under.
    Question {
        claim: Nonce,
    },
    /// The reply to a command that is unknown or does not count. It can be on the issue too.
    Help {
        to: CommentId,
    },
    /// The end of the runner's fix round. If people had asked for it, `up_to` is the second of their latest remark.
    Answered {
        sha: CommitSha,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        up_to: Option<i64>,
        /// The round was for a conflict, and those have a limit of their own.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        conflict: bool,
        /// The agent found nothing to change for the failed checks whose names have this digest.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        no_fix_for: Option<String>,
        #[serde(flatten)]
        record: RoundRecord,
    },
    /// The runner has put the same change on a newer base, with no agent.
    BaseMerged {
        from: CommitSha,
        to: CommitSha,
    },
    /// `verify_command` failed on what a merge of this commit would put on the base, and then passed.
    Flaky {
        sha: CommitSha,
    },
    /// `verify_command` fails on what a merge of this commit would put on the base.
    FailsWithBase {
        sha: CommitSha,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approve,
    RequestChanges,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PauseCause {
    /// The last attempt ran out of time, so its pull request may yet turn up.
    Timeout,
    Attempts,
    NeverStarted,
    PullClosed,
    FixRounds,
    MergeRules,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClaimMarker {
    pub nonce: Nonce,
    pub generation: u32,
    /// In seconds from the comment's last edit.
    pub lease: u32,
    pub state: LeaseState,
    /// Unattended tries that came to nothing before this one or, once released, with it.
    pub attempts: u32,
    /// Makes each renewal a real edit, so that the forge moves `updated_at`.
    pub renewals: u32,
    /// A person had assigned the claim's author already, so that assignment outlives the claim.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub assigned_before: bool,
    /// What this claim has used so far. `None` from release 1.0, and for figures that make no sense.
    #[serde(default, deserialize_with = "plausible_bill", skip_serializing_if = "Option::is_none")]
    pub used: Option<Bill>,
    /// For a claim that spans hours: what it had used by earlier times, oldest first.
    #[serde(default, deserialize_with = "plausible_checkpoints", skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Checkpoint>,
    /// Parts of `used`. `lease::models` writes and reads them.
    #[serde(default, deserialize_with = "readable_models", skip_serializing_if = "BillsByModel::is_empty")]
    pub models: BillsByModel,
    /// The version of the plugin that made the claim. Those before 2.0 did not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    /// How often an agent has run under this claim because people had said more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub word_rounds: Option<u32>,
    /// The claim has ended with this pull request open and up to date. It stands in for a `review` handoff's comment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handed_in: Option<PullNumber>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// In seconds since 1970, on the forge's clock.
    pub at: i64,
    pub used: Bill,
}

/// A bad figure must not void the claim that carries it.
fn plausible_bill<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Bill>, D::Error> {
    Ok(Bill::deserialize(Value::deserialize(from)?).ok().filter(|bill| bill.is_plausible()))
}

fn readable_models<'de, D: Deserializer<'de>>(from: D) -> Result<BillsByModel, D::Error> {
    Ok(BillsByModel::deserialize(Value::deserialize(from)?).unwrap_or_default())
}

fn plausible_checkpoints<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Checkpoint>, D::Error> {
    let mut checkpoints = Vec::<Checkpoint>::deserialize(Value::deserialize(from)?).unwrap_or_default();
    checkpoints.retain(|checkpoint| checkpoint.used.is_plausible());
    Ok(checkpoints)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LeaseState {
    Held,
    /// Handed off, with label and assignee put right.
    Released,
    /// Given up because a person paused the issue. The in-progress label that is left is ours, not theirs.
    Stopped,
    /// Given up to a rival that showed late. If that one withdraws, the label that is left is ours.
    Beaten,
    /// Given up because a person removed the label.
    Lost,
}

/// How work on an issue ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Close,
    Release,
    Reassign,
    Review,
    Block,
}

impl Action {
    pub fn state(self) -> &'static str {
        match self {
            Self::Close => "closed",
            Self::Release => "released",
            Self::Reassign => "reassigned",
            Self::Review => "in_review",
            Self::Block => "blocked",
        }
    }
}

impl Marker {
    /// The marker on a comment's last line. Whether its author counts is the caller's question.
    pub fn of(body: &str) -> Option<Self> {
        serde_json::from_str(last_line(body).strip_prefix(OPEN)?.strip_prefix(VERSION)?.strip_suffix(CLOSE)?).ok()
    }

    /// Comments that share this are one write, sent more than once.
    pub fn write_id(&self) -> Option<&Nonce> {
        match self {
            Self::Note { id } | Self::Progress { id, .. } | Self::Handoff { id, .. } => Some(id),
            Self::Claim(_)
            | Self::Said { .. }
            | Self::Stop { .. }
            | Self::Redo { .. }
            | Self::Resumed(_)
            | Self::Pipeline(_) => None,
        }
    }
}

/// Also true of the Python plugin's markers, which have no version.
pub fn is_marked(body: &str) -> bool {
    last_line(body).starts_with(OPEN)
}

pub fn last_line(body: &str) -> &str {
    body.trim_end().rsplit('\n').next().unwrap_or_default()
}

impl Display for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{OPEN}{VERSION}{}{CLOSE}", serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOTE: &str = r#"<!-- hermes-issue-orchestrator:v1 {"kind":"note","id":"ab"} -->"#;

    #[test]
    fn version_1_markers_read_and_write_the_same() {
        for payload in [
            r#"{"kind":"claim","nonce":"ab","generation":2,"lease":3600,"state":"held","attempts":1,"renewals":0}"#,
            r#"{"kind":"note","id":"ab"}"#,
            r#"{"kind":"pipeline","act":"adopted","pr":9}"#,
            r#"{"kind":"pipeline","act":"asked","key":"ab"}"#,
            r#"{"kind":"pipeline","act":"paused","cause":"timeout"}"#,
            r#"{"kind":"pipeline","act":"merged","pr":9}"#,
            r#"{"kind":"pipeline","act":"fix_asked","sha":"ab"}"#,
            r#"{"kind":"pipeline","act":"branch_updated","from":"ab"}"#,
            r#"{"kind":"pipeline","act":"review_wanted","sha":"ab"}"#,
            r#"{"kind":"pipeline","act":"verdict","pr":9,"sha":"ab","verdict":"request_changes"}"#,
            r#"{"kind":"pipeline","act":"superseded","by":9}"#,
            r#"{"kind":"progress","id":"ab","upto":{"in":10,"out":4}}"#,
            r#"{"kind":"handoff","id":"ab","action":"review","pr":9}"#,
        ] {
            let line = format!("<!-- hermes-issue-orchestrator:v1 {payload} -->");
            assert_eq!(Marker::of(&format!("text\r\n\r\n{line}\r\n")).unwrap().to_string(), line);
        }
    }

    #[test]
    fn a_marker_counts_only_as_the_whole_last_line() {
        for body in
            [format!("{NOTE}\nmore"), format!("> {NOTE}"), format!("```\n{NOTE}\n```"), NOTE.replace("v1", "v2")]
        {
            assert_eq!(Marker::of(&body), None, "{body}");
        }
        assert!(Marker::of(&NOTE.replace(r#""id""#, r#""later":true,"id""#)).is_some());
    }
}
