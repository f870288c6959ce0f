//! Takes credentials out of text before it is posted, stored or put in an error.

use once_cell::sync::Lazy;
use regex_lite::Regex;
use secrecy::{ExposeSecret, SecretString};

pub(super) const REDACTED: &str = "[redacted]";

static KEY_FORMATS: Lazy<Regex> = Lazy::new(|| {
    let formats = [
        // An installation token: an app's id, then a JWT.
        r"ghs_[A-Za-z0-9]+_eyJ[\w-]+(?:\.[\w-]+)*",
        r"gh[pousr]_[A-Za-z0-9]{20,}",
        r"github_pat_\w{20,}",
        r"\bglpat-[\w-]{20,}(?:\.[\w-]+)*",
        r"\bsk-[\w-]{20,}",
        r"\b[sr]k_(?:live|test)_[A-Za-z0-9]{16,}",
        r"\b(?:xox[abeprs]|xapp)-[A-Za-z0-9-]{10,}",
        r"https://hooks\.slack\.com/services/[\w/]{20,}",
        // A Telegram bot's.
        r"\d{8,10}:AA[\w-]{30,}",
        r"\bya29\.[\w-]{20,}(?:\.[\w-]+)*",
        r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
        r"\bAIza[\w-]{35}",
        r"\b(?:hf_|npm_|gsk_|xai-)[A-Za-z0-9]{30,}",
        r"\bpypi-AgE[\w-]{50,}",
        r"\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----[A-Za-z0-9+/=\s:,-]*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)",
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:(?:\s|\\n)*[A-Za-z0-9+/=]{16,})+",
    ];
    Regex::new(&formats.join("|")).expect("the patterns are fixed")
});

static URL_PASSWORD: Lazy<Regex> = Lazy::new(|| Regex::new(r"(://[^\s/:@]+:)[^\s/@]+@").expect("the pattern is fixed"));

static AUTHORIZATION: Lazy<Regex> = Lazy::new(|| {
    Regex::new(r"(?i)(authorization: *(?:basic|bearer|token) +)[\w+/.~-]{20,}=*").expect("the pattern is fixed")
});

/// For a file. A password in a URL or a header is not among them, since examples and tests are full of those.
pub(super) fn well_known_keys(text: &str) -> impl Iterator<Item = &str> {
    KEY_FORMATS.find_iter(text).map(|found| found.as_str())
}

/// Knows well-known key formats and, where the plugin holds one, the profile's own token.
#[derive(Clone, Copy, Default)]
pub struct Scrubber<'a>(pub Option<&'a SecretString>);

impl Scrubber<'_> {
    pub fn scrub(self, text: &str) -> String {
        let text = self.0.map_or_else(|| text.to_owned(), |token| text.replace(token.expose_secret(), REDACTED));
        let text = KEY_FORMATS.replace_all(&text, REDACTED);
        let text = AUTHORIZATION.replace_all(&text, format!("${{1}}{REDACTED}"));
        URL_PASSWORD.replace_all(&text, format!("${{1}}{REDACTED}@")).into_owned()
    }
}
