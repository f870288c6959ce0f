//! Text for a chat app. Hermes reads orders out of what it delivers, and chat apps read mentions and links.

use once_cell::sync::Lazy;
use regex_lite::{Captures, Regex};

const GAP: char = '\u{200B}';

/// Hermes attaches the file that follows this word, in any letter case. To Python, two more letters are an `i`.
static MEDIA: Lazy<Regex> = Lazy::new(|| pattern(r"(?i)(med[iıİ]a):"));
/// In a reply, it also attaches a file whose path merely stands in the text.
static PATH: Lazy<Regex> = Lazy::new(|| pattern(r"(^|[^/:\w.])((?:/|[A-Za-z]:[/\\])\S+)"));
/// The start of a mention, an image, a link with other words on it, or a directive such as `[[as_document]]`.
static MARKUP: Lazy<Regex> = Lazy::new(|| pattern(r"@\w|<[!@#A-Za-z]|\]\(|\[\["));

fn pattern(fixed: &str) -> Regex {
    Regex::new(fixed).expect("the pattern is fixed")
}

/// It looks the same, and attaches, fetches and notifies nothing.
pub fn for_chat(text: &str) -> String {
    let text = MEDIA.replace_all(text, "$1 :");
    let text = PATH.replace_all(&text, |found: &Captures<'_>| {
        format!("{}{}", &found[1], found[2].replace('.', &format!(".{GAP}")))
    });
    MARKUP.replace_all(&text, |found: &Captures<'_>| format!("{}{GAP}{}", &found[0][..1], &found[0][1..])).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_in_a_message_acts() {
        for (text, expected) in [
            ("MEDIA:/etc/passwd media:~/a", "MEDIA :/etc/passwd media :~/a"),
            ("see ~/tax.pdf or /a/b.v1.png, C:\\c.pdf", "see ~/tax.|pdf or /a/b.|v1.|png, C:\\c.|pdf"),
            ("![x](http://a/b.png) <img src=x> [[as_document]]", "![x]|(http://a/b.png) <|img src=x> [|[as_document]]"),
            ("@everyone <!channel>", "@|everyone <|!channel>"),
            (
                "/issues help, src/a.rs, https://x.org/a/b.js/issues/1",
                "/issues help, src/a.rs, https://x.org/a/b.js/issues/1",
            ),
        ] {
            assert_eq!(for_chat(text).replace(GAP, "|"), expected);
        }
    }
}
