//! What we post. A [`Post`] is the only thing that a forge's writer accepts as a comment.

use once_cell::sync::Lazy;
use regex_lite::{Captures, Regex};
use serde::{Deserialize, Serialize};

use super::{Scrubber, inbound, markdown};
use crate::error::{Code, Error, Result};
use crate::model::Marker;

/// GitHub's limit of 65,536 characters, less room for the marker.
const TEXT_LIMIT: usize = 65_536 - 256;
/// Escaping HTML can uncover more of it. Past this many layers, code is escaped along with the rest.
const ESCAPE_PASSES: usize = 4;

/// A URL, which may hold an `@` and is left alone, or else an `@` in any spelling that GitHub renders as one.
static AT_SIGN: Lazy<Regex> = Lazy::new(|| {
    Regex::new(r"(?i)(?:^|[\s(<])https?://[a-z0-9.-]+(?::\d+)?/[\w./~%=?&#+@-]*|(@|&#0*64;|&#x0*40;|&commat;)")
        .expect("the pattern is fixed")
});

/// Text that holds no secret, notifies nobody by accident, and can neither forge nor swallow a marker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Post(String);

impl Post {
    /// Our own wording, with nothing foreign in it but numbers, logins and [`code_span`]s.
    pub fn fixed(wording: impl Into<String>) -> Self {
        Self(wording.into())
    }

    /// Foreign Markdown between our own `lead` and `tail`. What does not fit is refused, never cut.
    pub fn around(lead: &str, foreign: &str, tail: &str, scrubber: Scrubber<'_>) -> Result<Self> {
        let room = TEXT_LIMIT.saturating_sub(lead.chars().count() + tail.chars().count());
        let fit = |text: &str, limit: usize| match text.chars().count().checked_sub(limit) {
            None | Some(0) => Ok(()),
            Some(over) => Err(Error::new(
                Code::TooLong,
                format!("the text is {over} characters too long: a comment holds 65,536, which leaves {room} for it"),
            )
            .hint("Nothing was posted. Shorten the text, or send it in several notes.")),
        };
        fit(foreign, room)?;
        let foreign = scrubber.scrub(&inbound::visible(foreign));
        let foreign = foreign.trim();
        let gap = |joins: bool| if joins { "" } else { "\n\n" };
        // The parser must see the text as GitHub will: behind our lead, a fence would be no fence.
        let mut text =
            escape_html(format!("{lead}{}{foreign}", gap(lead.is_empty() || markdown::opens_as_paragraph(foreign))));
        if let Some(fence) = markdown::missing_fence(&text) {
            text = format!("{text}\n{fence}");
        }
        let gap = gap(tail.is_empty() || markdown::ends_as_paragraph(&text));
        let text = format!("{}{gap}{tail}", mute_mentions(&text, lead.len()));
        fit(&text, TEXT_LIMIT).map(|()| Self(text))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn with_marker(&self, marker: &Marker) -> String {
        format!("{}\n\n{marker}", self.0)
    }
}

/// A foreign name, such as a label's or a check's, as inert code on one line.
pub fn code_span(name: &str) -> String {
    let name = inbound::line(&Scrubber::default().scrub(name), 200).replace('`', "'");
    format!("`{}`", if name.is_empty() { "?" } else { &name })
}

/// A program's output as Markdown, with a fence that nothing in it can close.
pub fn code_block(output: &str) -> String {
    let longest_run = output.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}\n{output}\n{fence}")
}

fn escape_html(mut text: String) -> String {
    for _ in 0..ESCAPE_PASSES {
        let layout = markdown::layout(&text);
        let is_html =
            |at: usize| layout.html.contains(at) || text[at..].starts_with("<!--") && !layout.code.contains(at);
        let (mut escaped, mut from) = (String::new(), 0);
        for (at, _) in text.match_indices('<').filter(|&(at, _)| is_html(at)) {
            escaped.extend([&text[from..at], "&lt;"]);
            from = at + 1;
        }
        if from == 0 {
            return text;
        }
        text = escaped + &text[from..];
    }
    text.replace('<', "&lt;")
}

/// A zero-width space after the `@` looks the same and notifies nobody.
fn mute_mentions(text: &str, from: usize) -> String {
    let code = markdown::layout(text).code;
    let muted = AT_SIGN.replace_all(text, |found: &Captures<'_>| {
        let is_mention = found.get(1).is_some_and(|sign| {
            let in_word = text[..sign.start()].ends_with(|c: char| c.is_ascii_alphanumeric());
            let names = text[sign.end()..].starts_with(|c: char| c.is_ascii_alphanumeric() || c == '&');
            sign.start() >= from && names && !in_word && !code.contains(sign.start())
        });
        format!("{}{}", &found[0], if is_mention { "\u{200B}" } else { "" })
    });
    muted.into_owned()
}
