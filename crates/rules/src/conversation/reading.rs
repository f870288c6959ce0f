//! What one comment or remark adds to a conversation.

use super::command::{self, Typed, Verb};
use super::{Command, Conversation, Entry, EntryKind};
use crate::change::CommentTarget;
use crate::model::{Comment, Login, Marker, Remark, ReviewKind, TextId, marker};
use crate::text;

/// Whole comments that ask for nothing. Longer ones come first.
const COURTESIES: [&str; 7] = ["looks good to me", "looks good", "thank you", "thanks", "lgtm", ":+1:", "+1"];
const FRIENDLY_SIGNS: &str = ".,!👍🙏🎉🚀🏻🏼🏽🏾🏿";

/// How far a comment's author is trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Voice {
    /// A person with write access, or a worker. One account can be both, so only a marker tells.
    Writer,
    /// Trusted by the settings or by a private repository, with no write access.
    Trusted,
    /// The outside reporter, in a comment that a maintainer has approved.
    Approved,
    Bot,
    Stranger,
}

impl Conversation {
    /// Adds a comment. `me` is the token's user.
    pub fn add_comment(&mut self, on: CommentTarget, comment: &Comment, voice: Voice, me: &Login) {
        let is_edited = comment.updated_at != comment.created_at;
        let may_command = voice == Voice::Writer && !is_edited;
        let mut text = text::clean(&comment.body).trim().to_owned();
        let mut verb = None;
        let kind = match (voice, comment.marker()) {
            (Voice::Bot, _) => return,
            (Voice::Stranger, _) => return self.strangers_comments += 1,
            (Voice::Writer, Some(Marker::Said { .. })) => EntryKind::Request,
            (Voice::Writer, Some(marker @ (Marker::Stop { .. } | Marker::Redo { .. }))) => {
                verb = Some(if let Marker::Stop { .. } = marker { Verb::Stop } else { Verb::Redo });
                EntryKind::Ours(marker)
            }
            (Voice::Writer, Some(marker)) => EntryKind::Ours(marker),
            // A later release or the Python plugin has posted it.
            (Voice::Writer, None) if marker::is_marked(&comment.body) => return,
            _ => {
                let mut may_mean_stop = false;
                if let Some(Typed { verb: typed, further_text }) = command::parse(&comment.body) {
                    if typed.is_none() && may_command {
                        self.unknown_commands.push((on, comment.id));
                    }
                    verb = typed;
                    may_mean_stop = voice == Voice::Writer
                        && further_text.is_empty()
                        && typed.is_none_or(|verb| is_edited && matches!(verb, Verb::Stop | Verb::Redo));
                    if !may_mean_stop {
                        text = further_text;
                    }
                }
                match kind_of_words(&text, me) {
                    _ if may_mean_stop => EntryKind::Aside,
                    // Gitea takes a comment that is only an attachment.
                    _ if comment.body.is_empty() => EntryKind::Request,
                    EntryKind::Request | EntryKind::Aside if voice == Voice::Approved => EntryKind::Report,
                    EntryKind::Request if verb == Some(Verb::Merge) && may_command => EntryKind::WithApproval,
                    kind => kind,
                }
            }
        };
        if let (Some(verb), Some(by), true) = (verb, comment.author(), may_command) {
            self.commands.push(Command { id: comment.id, on, by: by.clone(), at: comment.created_at, verb });
        }
        if !text.is_empty() || kind != EntryKind::Background {
            self.entries.push(Entry {
                id: TextId::Comment(comment.id),
                on,
                author: comment.author().cloned(),
                created_at: comment.created_at,
                at: comment.updated_at,
                place: None,
                text,
                kind,
            });
        }
    }

    /// Adds a review's text or a comment on a line. Neither is ever a command.
    pub fn add_remark(&mut self, on: CommentTarget, remark: Remark, voice: Voice, me: &Login) {
        let text = text::clean(&remark.text).trim().to_owned();
        if text.is_empty() || voice == Voice::Bot {
            return;
        }
        let kind = match (kind_of_words(&text, me), remark.review) {
            _ if voice == Voice::Stranger => return self.strangers_comments += 1,
            (_, ReviewKind::Settled) => EntryKind::Background,
            (EntryKind::Request, ReviewKind::Approval) => EntryKind::WithApproval,
            // Somebody who types `/hermes stop` into a review must not be merged past.
            (EntryKind::Background, ReviewKind::Other) if command::parse(&text).is_some() => EntryKind::Request,
            (kind, _) => kind,
        };
        let Remark { id, author, at, place, .. } = remark;
        let author = author.map(|author| author.login);
        self.entries.push(Entry { id, on, author, created_at: at, at, place, text, kind });
    }

    /// Puts what was added from several places into the order in which it was written.
    pub fn sort(&mut self) {
        self.entries.sort_by_key(|entry| (entry.created_at, entry.id));
        self.commands.sort_by_key(|command| command.id);
    }
}

fn kind_of_words(text: &str, me: &Login) -> EntryKind {
    if is_courtesy(text) || command::is_only_quoted(text) {
        EntryKind::Background
    } else if first_mentioned(text).is_some_and(|login| login != *me && login != Login::new("hermes")) {
        EntryKind::Aside
    } else {
        EntryKind::Request
    }
}

fn is_courtesy(text: &str) -> bool {
    let mut rest = text.to_lowercase();
    for courtesy in COURTESIES {
        rest = rest.replace(courtesy, "");
    }
    text::is_blank(&rest.replace(|c| FRIENDLY_SIGNS.contains(c), ""))
}

/// The account that the text starts by mentioning.
fn first_mentioned(text: &str) -> Option<Login> {
    let name = text.strip_prefix('@')?.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)).next()?;
    Login::parse(name.trim_end_matches('.'))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    fn read(body: &str, voice: Voice, change: fn(&mut Comment)) -> Conversation {
        let mut conversation = Conversation::of(full(issue()));
        conversation.add_comment(ON_ISSUE, &changed(comment(1, "ann", body), change), voice, &me());
        conversation
    }

    fn kind(body: &str, voice: Voice) -> Option<EntryKind> {
        read(body, voice, |_| {}).entries.pop().map(|entry| entry.kind)
    }

    #[test]
    fn what_a_trusted_comment_is() {
        for (body, expected) in [
            ("Rename it.", Some(EntryKind::Request)),
            ("Thanks!", Some(EntryKind::Background)),
            ("LGTM, thank you 👍🏽", Some(EntryKind::Background)),
            ("Thanks, but no.", Some(EntryKind::Request)),
            ("LGTM?", Some(EntryKind::Request)),
            ("👎", Some(EntryKind::Request)),
            ("@bob could you look at this tomorrow?", Some(EntryKind::Aside)),
            ("@acme/docs, please look.", Some(EntryKind::Aside)),
            ("@Me, rename it.", Some(EntryKind::Request)),
            ("@hermes rename it.", Some(EntryKind::Request)),
            ("Do as @bob says.", Some(EntryKind::Request)),
            ("> /hermes merge", Some(EntryKind::Background)),
            ("/hermes stop", None),
            ("/hermes wait", Some(EntryKind::Aside)),
            ("/hermes merge\nThanks!", Some(EntryKind::Background)),
            ("/hermes merge\nRename it first.", Some(EntryKind::WithApproval)),
            ("/hermes redo\nUse a warning.", Some(EntryKind::Request)),
            ("<!-- hidden -->", None),
        ] {
            assert_eq!(kind(body, Voice::Writer), expected, "{body}");
        }
    }

    #[test]
    fn a_comment_is_ours_by_its_marker_and_its_author_together() {
        let note = Marker::Note { id: Nonce::new("a") };
        let marked = format!("Hello.\n\n{note}");
        let relayed = format!("Take B.\n\n{}", Marker::Said { id: Nonce::new("a") });
        for (body, voice, expected) in [
            (marked.as_str(), Voice::Writer, Some(EntryKind::Ours(note))),
            ("Hello.", Voice::Writer, Some(EntryKind::Request)),
            (&marked, Voice::Trusted, Some(EntryKind::Request)),
            (&marked, Voice::Stranger, None),
            ("Coverage is 80%.", Voice::Bot, None),
            (&relayed, Voice::Writer, Some(EntryKind::Request)),
            ("It is on Linux.", Voice::Approved, Some(EntryKind::Report)),
        ] {
            assert_eq!(kind(body, voice), expected, "{body} by {voice:?}");
        }
    }

    #[test]
    fn only_a_writers_own_unedited_comment_commands() {
        let with = |marker| format!("/hermes merge\n\n{marker}");
        let as_it_is: fn(&mut Comment) = |_| {};
        for (body, voice, change, expected) in [
            ("/hermes merge".to_owned(), Voice::Writer, as_it_is, 1),
            ("/hermes merge".into(), Voice::Trusted, as_it_is, 0),
            ("/hermes merge".into(), Voice::Approved, as_it_is, 0),
            ("/hermes merge".into(), Voice::Bot, as_it_is, 0),
            ("/hermes merge".into(), Voice::Stranger, as_it_is, 0),
            ("/hermes merge".into(), Voice::Writer, |comment| comment.updated_at = at(9), 0),
            (with(Marker::Note { id: Nonce::new("a") }), Voice::Writer, as_it_is, 0),
            (with(Marker::Said { id: Nonce::new("a") }), Voice::Writer, as_it_is, 0),
        ] {
            assert_eq!(read(&body, voice, change).commands.len(), expected, "{body} by {voice:?}");
        }
    }
}
