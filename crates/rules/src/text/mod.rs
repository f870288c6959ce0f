//! Text that we did not write stays text: [`outbound`] makes it safe to post, [`inbound`] safe to show.

mod chat;
mod inbound;
mod known_secrets;
mod markdown;
mod outbound;
mod secrets;
mod spelling;

pub use chat::for_chat;
pub use inbound::{clean, clip, is_blank, line, output_end, quote, reveal, summary_line, title};
pub use known_secrets::{KnownSecrets, is_secret_like, sets_a_secret};
pub use markdown::prose;
pub use outbound::{Post, code_block, code_span};
pub use secrets::Scrubber;

/// `1 issue`, `2 issues`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or_default();
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `1234567` as `1,234,567`.
pub fn grouped(number: i64) -> String {
    if number.abs() < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", grouped(number / 1000), number.abs() % 1000)
    }
}

/// Roughly, in the largest units that matter: `40s`, `12m`, `3h 5m`, `2d 4h`.
pub fn duration(seconds: i64) -> String {
    match seconds.max(0) {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..86_400 => format!("{}h {}m", seconds / 3600, seconds % 3600 / 60),
        seconds => format!("{}d {}h", seconds / 86_400, seconds % 86_400 / 3600),
    }
}

/// So that a suggested command can be pasted.
pub fn shell_word(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests;
