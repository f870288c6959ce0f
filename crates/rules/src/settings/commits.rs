//! The settings that say whose the runner's commits are.

use serde_json::Value;

use super::{Reader, sandbox, typed};
use crate::error::Result;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CommitSettings {
    /// `None` is the account's.
    pub name: Option<String>,
    pub email: Option<String>,
    pub signs_off: bool,
    /// A path that starts with `/` or `~/`.
    pub signing_key: Option<String>,
}

/// Who a commit is by.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Author {
    pub name: String,
    pub email: String,
    pub signs_off: bool,
    pub signing_key: Option<String>,
}

impl CommitSettings {
    pub(super) fn read(from: &Reader<'_>) -> Result<Self> {
        // The usual message would quote the value.
        if from.get("signing_key", typed::text)?.contains("PRIVATE KEY") {
            return Err(super::invalid(&from.source("signing_key"), "must be the path of the key's file, not the key"));
        }
        Ok(Self {
            name: from.get("commit_name", name)?,
            email: from.get("commit_email", email)?,
            signs_off: from.get("sign_off", typed::flag)?,
            signing_key: from.get("signing_key", key_file)?,
        })
    }

    /// With the account's name and address where the settings give none.
    pub fn author(&self, login: &str, accounts_email: &str) -> Author {
        Author {
            name: self.name.as_deref().unwrap_or(login).into(),
            email: self.email.as_deref().unwrap_or(accounts_email).into(),
            signs_off: self.signs_off,
            signing_key: self.signing_key.clone(),
        }
    }
}

impl Author {
    /// Adds `Signed-off-by` if the settings ask for it. Git reads trailers only from a message's last paragraph.
    pub fn signed_off(&self, message: &str) -> String {
        if !self.signs_off {
            return message.into();
        }
        let ends_in_trailer = crate::runner::history::Stamp::in_message(message.lines().last().unwrap_or("")).is_some();
        let gap = if ends_in_trailer { "\n" } else { "\n\n" };
        format!("{message}{gap}Signed-off-by: {} <{}>", self.name, self.email).trim_start().into()
    }
}

fn name(value: &Value) -> typed::Read<Option<String>> {
    let name = typed::name(&typed::text(value)?);
    if name.contains(|c: char| c.is_control() || "<>".contains(c)) {
        return Err("a name on one line, without the address".into());
    }
    Ok(Some(name).filter(|name| !name.is_empty()))
}

fn email(value: &Value) -> typed::Read<Option<String>> {
    let typed = typed::text(value)?;
    let in_brackets = typed.strip_suffix('>').and_then(|rest| rest.rsplit_once('<')).map(|(_, address)| address);
    let address = in_brackets.unwrap_or(&typed).trim().trim_start_matches("mailto:");
    let is_plain = !address.contains(|c: char| c.is_whitespace() || c.is_control() || "<>,".contains(c));
    match address.split_once('@') {
        _ if address.is_empty() => Ok(None),
        Some((user, host)) if is_plain && !user.is_empty() && !host.is_empty() => Ok(Some(address.into())),
        _ => Err("one email address".into()),
    }
}

/// Git's own setting usually names the public half, which lies beside the private one.
fn key_file(value: &Value) -> typed::Read<Option<String>> {
    let typed = typed::text(value)?;
    let path = typed::unquoted(&typed);
    if path.is_empty() {
        return Ok(None);
    }
    let path = sandbox::path(path.strip_suffix(".pub").unwrap_or(path));
    path.map(Some).ok_or_else(|| "the path of a private SSH key, which starts with / or ~/".into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::settings::Settings;

    fn read(key: &str, typed: &str) -> Result<CommitSettings> {
        Ok(Settings::parse(&json!({"repo": "a/b", key: typed}))?.queues.remove(0).runner.commits)
    }

    #[test]
    fn values_are_read_as_people_paste_them() {
        for (key, clean, typed) in [
            ("commit_email", "bot@example.org", "The Bot <bot@example.org>"),
            ("commit_email", "bot@example.org", " mailto:bot@example.org"),
            ("signing_key", "~/.ssh/bot", "\"$HOME/.ssh/bot.pub\""),
        ] {
            assert_eq!(read(key, typed).unwrap(), read(key, clean).unwrap(), "{typed}");
        }
    }

    #[test]
    fn a_wrong_value_is_refused_and_a_key_is_not_shown() {
        let key = ["-----BEGIN OPENSSH PRIVATE", "KEY-----\nhunter2"].join(" ");
        for (name, typed) in [
            ("commit_name", "Bot <bot@example.org>"),
            ("commit_email", "bot"),
            ("commit_email", "a@example.org, b@example.org"),
            ("signing_key", "ssh-ed25519 AAAA"),
            ("signing_key", &key),
        ] {
            let message = read(name, typed).unwrap_err().message;
            assert!(message.contains(name) && !message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn a_sign_off_joins_the_last_paragraph_only_if_that_is_a_trailer() {
        let author = read("sign_off", "yes").unwrap().author("bot", "b@example.org");
        let stamped = format!("Fix\n\nHermes-Runner: a on main {}", "a".repeat(40));
        for (message, gap) in [("Fix: it", "\n\n"), (&stamped, "\n"), ("", "")] {
            assert_eq!(author.signed_off(message), format!("{message}{gap}Signed-off-by: bot <b@example.org>"));
        }
    }
}
