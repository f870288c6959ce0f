//! What an agent says in its last message, and what several such messages add up to.

use once_cell::sync::Lazy;
use regex_lite::Regex;
use serde::{Deserialize, Serialize};

/// A line that starts with a keyword, as models write it: in a list, as a heading, in bold, in any case.
static KEYWORD_LINE: Lazy<Regex> = Lazy::new(|| {
    let before = r"^\s*(?:(?:[-+•]|\d+[.)])\s+)?[\s*_#`]*";
    let keyword = r"(title|blocked|partial|no[ _-]changes?|new[ _-]description)";
    Regex::new(&format!(r"(?i){before}{keyword}[*_`\s]*:(.*)$")).expect("the pattern is fixed")
});
/// Models fill a line in with these where it does not apply.
const DOES_NOT_APPLY: [&str; 5] = ["no", "none", "nothing", "n/a", "false"];

/// One last message.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    pub title: Option<String>,
    pub is_blocked: bool,
    /// It says that the issue needs no change.
    pub is_answer: bool,
    pub scope: Option<Scope>,
    /// What it says to people, without the other parts.
    pub reply: String,
    pub new_description: Option<String>,
}

/// How much of the issue a change does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Whole,
    /// It holds what remains.
    Part(String),
}

/// All that agents have said about some work which is not published yet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Writeup {
    pub title: Option<String>,
    pub scope: Option<Scope>,
    /// Of the whole change. In a fix round it starts as the pull request's.
    pub description: String,
    /// An agent has given a whole new description.
    pub is_redescribed: bool,
    /// Oldest first.
    pub replies: Vec<String>,
    /// The latest reply to what people have said before there was a pull request to answer on.
    pub answer: String,
}

impl Message {
    pub fn read(message: &str) -> Self {
        let mut read = Self::default();
        let mut is_in_code = false;
        let mut lines = message.lines();
        while let Some(line) = lines.next() {
            is_in_code ^= line.trim_start().starts_with("```");
            // `title:` in a block of YAML is none of ours.
            let found = KEYWORD_LINE.captures(line).filter(|found| !is_in_code || found[1] == found[1].to_uppercase());
            let Some(found) = found else {
                read.keep(line);
                continue;
            };
            let mut value = without_emphasis(&found[2]);
            let keyword = found[1].to_lowercase().replace(['_', '-'], " ");
            if value.is_empty() && ["title", "partial"].contains(&keyword.as_str()) {
                let next_line = lines.clone().find(|line| !line.trim().is_empty());
                value = without_emphasis(next_line.filter(|line| !KEYWORD_LINE.is_match(line)).unwrap_or_default());
            }
            let applies = !DOES_NOT_APPLY.contains(&value.trim_end_matches('.').to_lowercase().as_str());
            match keyword.as_str() {
                "title" => read.title = read.title.or((!value.is_empty()).then(|| value.to_owned())),
                "partial" => read.scope = Some(if applies { Scope::Part(value.into()) } else { Scope::Whole }),
                "new description" => read.new_description = Some(format!("{value}\n")),
                "blocked" if applies => {
                    read.is_blocked = true;
                    read.reply += &format!("BLOCKED: {value}\n");
                }
                "blocked" => {}
                _ => {
                    read.is_answer |= applies;
                    read.keep(value);
                }
            }
        }
        read.reply = read.reply.trim().to_owned();
        read.new_description = read.new_description.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        read
    }

    fn keep(&mut self, line: &str) {
        self.new_description.as_mut().unwrap_or(&mut self.reply).extend([line, "\n"]);
    }
}

/// Takes off what closes the keyword's emphasis, and any around the whole value. Code within the value stays.
fn without_emphasis(value: &str) -> &str {
    let mut value = value.trim();
    for sign in ["**", "__", "*", "`", "\""] {
        let is_closed_within = |rest: &str| rest.matches(sign).count() % 2 == 1;
        value = match (value.strip_prefix(sign), value.strip_suffix(sign)) {
            (Some(rest), _) if !is_closed_within(rest) => rest.trim(),
            (_, Some(rest)) if !is_closed_within(rest) => rest.trim(),
            _ => value,
        };
        let inner = value.strip_prefix(sign).and_then(|rest| rest.strip_suffix(sign));
        value = inner.filter(|inner| !inner.contains(sign)).map_or(value, str::trim);
    }
    value
}

impl Writeup {
    pub fn add(&mut self, message: Message) {
        let Message { title, scope, reply, new_description, .. } = message;
        self.title = title.or(self.title.take());
        self.scope = scope.or(self.scope.take());
        self.is_redescribed |= new_description.is_some();
        match new_description {
            Some(description) => self.description = description,
            None if self.description.is_empty() => self.description.clone_from(&reply),
            None => {}
        }
        if !self.replies.contains(&reply) {
            self.replies.push(reply);
        }
    }

    /// Whether an agent has had a part in the work. Git alone can make an update.
    pub fn is_by_agent(&self) -> bool {
        !self.replies.is_empty()
    }

    pub fn reply(&self) -> String {
        self.replies.join("\n\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_is_read_as_models_write_it() {
        for line in [
            "TITLE: fix: reject `x`",
            "**TITLE:** fix: reject `x`",
            "- **Title**: fix: reject `x`",
            "1. title: \"fix: reject `x`\"",
            "**TITLE: fix: reject `x`**",
            "## Title: **fix: reject `x`**",
            "### Title:\n\nfix: reject `x`",
        ] {
            assert_eq!(Message::read(&format!("Done.\r\n{line}")).title.as_deref(), Some("fix: reject `x`"), "{line}");
        }
        assert_eq!(Message::read("`TITLE: fix: it`").title.as_deref(), Some("fix: it"));
        assert_eq!(Message::read("```yaml\ntitle: Home\n```").title, None);
    }

    #[test]
    fn the_other_lines() {
        let plain = |reply: &str| Message { reply: reply.into(), ..Message::default() };
        let part = |remains: &str| Some(Scope::Part(remains.into()));
        for (message, expected) in [
            ("Half done.\n* **Blocked:** Tabs?", Message { is_blocked: true, ..plain("Half done.\nBLOCKED: Tabs?") }),
            ("```\nBLOCKED: Tabs?\n```", Message { is_blocked: true, ..plain("```\nBLOCKED: Tabs?\n```") }),
            ("Done.\n- Blocked: none.", plain("Done.")),
            ("I was BLOCKED: no more.\n> BLOCKED: x", plain("I was BLOCKED: no more.\n> BLOCKED: x")),
            ("Done.\npartial: the docs", Message { scope: part("the docs"), ..plain("Done.") }),
            ("Done.\nPARTIAL: nothing", Message { scope: Some(Scope::Whole), ..plain("Done.") }),
            ("**No change:** it is fixed.", Message { is_answer: true, ..plain("it is fixed.") }),
            (
                "Renamed.\n\nNEW DESCRIPTION:\n## What\nA name.",
                Message { new_description: Some("## What\nA name.".into()), ..plain("Renamed.") },
            ),
        ] {
            assert_eq!(Message::read(message), expected, "{message}");
        }
    }

    #[test]
    fn a_later_message_leaves_the_description_unless_it_has_a_new_one() {
        let mut writeup = Writeup::default();
        for (message, description) in [
            ("TITLE: feat: greet\nAdds a greeting.", "Adds a greeting."),
            ("Ran the formatter.", "Adds a greeting."),
            ("Done.\nNEW DESCRIPTION: Adds a farewell.", "Adds a farewell."),
        ] {
            writeup.add(Message::read(message));
            assert_eq!(writeup.description, description);
            assert_eq!(writeup.title.as_deref(), Some("feat: greet"));
        }
    }
}
