//! The secret values that a runner knows, such as a model's key or a database's password. Unlike a well-known key, they
//! have no shape to be told by.

use std::collections::HashSet;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use once_cell::sync::Lazy;
use regex_lite::Regex;

use super::inbound::visible;
use super::secrets::{REDACTED, Scrubber, well_known_keys};

/// For a value under a secret-like name.
const SHORTEST_SECRET: usize = 8;
/// For a model's key or a URL's password. A shorter one is a placeholder, such as `x`.
const SHORTEST_KEY: usize = 4;
/// This many characters in a row of a secret are taken out too, since a program may cut or wrap what it prints.
const PIECE: usize = 16;

/// A name with one of these in it is secret-like.
const SECRET_PARTS: [&str; 6] = ["PASSWORD", "PASSWD", "PASSPHRASE", "SECRET", "CREDENTIAL", "APIKEY"];
/// So is one with one of these as a word.
const SECRET_WORDS: [&str; 7] = ["KEY", "PASS", "PWD", "AUTH", "PAT", "COOKIE", "DSN"];
/// A name that ends in one of these is only about a secret.
#[rustfmt::skip]
const HARMLESS_LAST_WORDS: [&str; 21] = [
    "FILE", "PATH", "DIR", "SOCK", "ENV", "BUDGET", "NAME", "URL", "URI", "ENDPOINT", "TYPE", "MODE", "METHOD", "USER",
    "HOST", "HELPER", "SOURCE", "STRATEGY", "PROVIDER", "ID", "AT",
];

static URL_PASSWORD: Lazy<Regex> = Lazy::new(|| Regex::new(r"://[^\s/:@]*:([^\s/]+)@").expect("the pattern is fixed"));

/// `NAME=value` in a shell line or a `.env`, and `name: value` in YAML or JSON.
static ASSIGNMENT: Lazy<Regex> = Lazy::new(|| {
    Regex::new(r#"([\w-]+)"?[ \t]*[=:][ \t]*(?:"([^"]*)"|'([^']*)'|([^\s"';]+))"#).expect("the pattern is fixed")
});

/// Every form in which the known secrets may appear.
#[derive(Clone, Default)]
pub struct KnownSecrets {
    forms: Vec<String>,
    pieces: HashSet<Vec<u8>>,
}

impl KnownSecrets {
    pub fn add(&mut self, secret: &str) {
        let mut forms = vec![secret.to_owned()];
        if secret.len() >= SHORTEST_SECRET {
            forms.extend(secret.lines().filter(|line| line.len() >= PIECE && !line.starts_with("---")).map(Into::into));
            forms.extend(encodings(secret));
        }
        // A phrase or an address has pieces that ordinary text has too.
        for form in forms.iter().filter(|form| form.is_ascii() && !form.contains(' ') && !form.contains("://")) {
            self.pieces.extend(form.as_bytes().windows(PIECE).map(Vec::from));
        }
        for form in forms {
            if !form.is_empty() && !self.forms.contains(&form) {
                self.forms.push(form);
            }
        }
    }

    /// Adds what is secret of a variable: all of it, or what it spells out, such as the password in a URL.
    pub fn add_variable(&mut self, name: &str, value: &str) {
        // A local model is often given a word for a key, such as `none`.
        let is_models_key = name.to_uppercase().ends_with("API_KEY") && !value.chars().all(char::is_alphabetic);
        let shortest = if is_models_key { SHORTEST_KEY } else { SHORTEST_SECRET };
        if is_secret_like(name) && value.chars().count() >= shortest {
            self.add(value);
        }
        self.add_assignments(value);
    }

    /// Adds the secrets that a file of settings or a shell line spells out.
    pub fn add_assignments(&mut self, text: &str) {
        for (name, value) in assignments(text) {
            self.add_variable(name, value);
        }
        self.add_passwords_in_urls(text);
    }

    fn add_passwords_in_urls(&mut self, text: &str) {
        for found in URL_PASSWORD.captures_iter(text).filter(|found| !found[1].starts_with('$')) {
            let decoded = percent_encoding::percent_decode_str(&found[1]).decode_utf8_lossy();
            for password in [&found[1], &decoded].into_iter().filter(|password| password.len() >= SHORTEST_KEY) {
                self.add(password);
            }
        }
    }

    /// Takes out the known secrets, long pieces of them, and all that [`Scrubber`] does. What acts on a terminal goes
    /// first, since it may stand inside a secret.
    pub fn scrub(&self, text: &str) -> String {
        let text = Scrubber::default().scrub(&visible(text));
        let windows = text.as_bytes().windows(PIECE).enumerate();
        let pieces = windows.filter(|(_, window)| self.pieces.contains(*window)).map(|(at, _)| at..at + PIECE);
        redacted(&text, self.places_in(&text).chain(pieces).collect())
    }

    /// Takes out only whole known secrets, which is quick enough for all that a program prints.
    pub fn scrub_quickly(&self, text: &str) -> String {
        redacted(text, self.places_in(text).collect())
    }

    fn places_in<'t>(&'t self, text: &'t str) -> impl Iterator<Item = Range<usize>> + 't {
        self.forms.iter().flat_map(|form| places_of(form, text))
    }

    /// The known secrets and well-known keys that a file's text holds, each as it stands there.
    pub fn found_in(&self, text: &str) -> Vec<String> {
        // Base64 is often wrapped, and UTF-16 has a zero byte beside each letter.
        let joined = text.replace(['\n', '\r', '\0'], "");
        let is_there = |form: &&String| places_of(form, text).chain(places_of(form, &joined)).next().is_some();
        self.forms.iter().filter(is_there).cloned().chain(well_known_keys(text).map(Into::into)).collect()
    }
}

/// Spans that overlap or touch become one.
fn redacted(text: &str, mut spans: Vec<Range<usize>>) -> String {
    spans.sort_by_key(|span| span.start);
    let mut kept = String::new();
    let mut end = 0;
    for span in spans {
        if span.start > end || end == 0 {
            kept.extend([&text[end..span.start], REDACTED]);
        }
        end = end.max(span.end);
    }
    kept + &text[end..]
}

/// Whether a text sets anything secret-like, however short.
pub fn sets_a_secret(text: &str) -> bool {
    URL_PASSWORD.is_match(text) || assignments(text).any(|(name, _)| is_secret_like(name))
}

/// Names and values, but for values that only name another variable.
fn assignments(text: &str) -> impl Iterator<Item = (&str, &str)> {
    ASSIGNMENT.captures_iter(text).filter_map(|found| {
        let value = (2..=4).find_map(|group| found.get(group))?.as_str();
        Some((found.get(1)?.as_str(), value)).filter(|_| !value.starts_with('$'))
    })
}

/// Whether a variable or a setting of that name would hold a secret.
pub fn is_secret_like(name: &str) -> bool {
    let name = name.to_uppercase();
    let words: Vec<_> = name.split(['_', '-']).collect();
    let is_secret_word = |word: &&str| SECRET_WORDS.contains(word) || word.ends_with("TOKEN");
    let has_secret = SECRET_PARTS.iter().any(|part| name.contains(part)) || words.iter().any(is_secret_word);
    has_secret && name != "PWD" && !words.last().is_some_and(|word| HARMLESS_LAST_WORDS.contains(word))
}

/// A short secret counts only as a whole word.
fn places_of<'t>(form: &'t str, text: &'t str) -> impl Iterator<Item = Range<usize>> + 't {
    text.match_indices(form).map(|(at, _)| at..at + form.len()).filter(|span| {
        let is_in_word =
            text[..span.start].ends_with(char::is_alphanumeric) || text[span.end..].starts_with(char::is_alphanumeric);
        form.len() >= SHORTEST_SECRET || !is_in_word
    })
}

/// As in a URL, in JSON, in hex, and in Base64 after any number of other bytes, as in a Basic header.
fn encodings(secret: &str) -> Vec<String> {
    let in_json = serde_json::to_string(secret).expect("it is text");
    let mut encodings = vec![
        url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
        in_json[1..in_json.len() - 1].to_owned(),
        secret.bytes().map(|byte| format!("{byte:02x}")).collect(),
    ];
    for bytes_before in 0..3 {
        let bytes = [&[0; 2][..bytes_before], secret.as_bytes()].concat();
        // The characters at each end also depend on the bytes around the secret.
        let own_characters = (bytes_before * 4).div_ceil(3)..bytes.len() * 4 / 3;
        encodings.push(BASE64_STANDARD_NO_PAD.encode(&bytes)[own_characters].to_owned());
    }
    encodings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_secret_by_its_name_and_length_or_its_place_in_a_url() {
        for (name, value, expected) in [
            ("DB_PASSWORD", "eight888", "[redacted]"),
            ("DB_PASSWORD", "seven77", "seven77"),
            ("PGPASSWORD", "eight888", "[redacted]"),
            ("SECRET_KEY_BASE", "eight888", "[redacted]"),
            ("npm_authToken", "eight888", "[redacted]"),
            ("ACME_API_KEY", "five5", "[redacted]"),
            ("ACME_API_KEY", "x", "x"),
            ("ACME_API_KEY", "none", "none"),
            ("NODE_ENV", "production", "production"),
            ("PWD", "/home/ann/work", "/home/ann/work"),
            ("SSH_AUTH_SOCK", "/run/ssh.sock", "/run/ssh.sock"),
            ("MONKEY", "capuchins", "capuchins"),
            ("token_budget", "20000000", "20000000"),
            ("AGENT_CONFIG", r#"{"a":{"apiKey":"eight888"}}"#, r#"{"a":{"apiKey":"[redacted]"}}"#),
            ("JDBC_URL", "db?user=ann&password=eight888", "db?user=ann&password=[redacted]"),
            ("REDIS_URL", "redis://:s3cr3t@db", "redis://:[redacted]@db"),
        ] {
            let mut secrets = KnownSecrets::default();
            secrets.add_variable(name, value);
            assert_eq!(secrets.scrub(value), expected, "{name}");
        }
    }

    #[test]
    fn secrets_are_read_from_files_and_shell_lines() {
        for text in [
            "export ACME_TOKEN=\"hunter2hunter2\"",
            "model:\n  api_key: hunter2hunter2 # ours",
            r#"{"access_token": "hunter2hunter2", "scope": "all"}"#,
            "CI=1 PGPASSWORD='hunter2hunter2' make test",
            "migrate --password=hunter2hunter2; make",
            "psql postgres://app:hunter2hunter%32@db",
        ] {
            let mut secrets = KnownSecrets::default();
            secrets.add_assignments(text);
            assert_eq!(secrets.scrub("It is hunter2hunter2."), "It is [redacted].", "{text}");
        }
    }

    #[test]
    fn a_secret_is_taken_out_when_it_is_cut_coloured_or_encoded() {
        let mut secrets = KnownSecrets::default();
        secrets.add("0123456789abcdefghij/+");
        secrets.add("test");
        for (text, expected) in [
            ("…3456789abcdefghij/+ é", "…[redacted] é"),
            ("0123456\x1b[1m789abcdefghij/+", "[redacted]"),
            ("?key=0123456789abcdefghij%2F%2B&a", "?key=[redacted]&a"),
            ("YTowMTIzNDU2Nzg5YWJjZGVmZ2hpai8r", "YTo[redacted]"),
            ("test, latest", "[redacted], latest"),
        ] {
            assert_eq!(secrets.scrub(text), expected);
        }
    }
}
