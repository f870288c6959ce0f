//! What a text points to: attachments, other issues, and the issues that it waits for.

use once_cell::sync::Lazy;
use regex_lite::Regex;

use crate::model::{Attachment, IssueNumber, IssueRef, TextId};
use crate::text;

/// The limits on the attachments that one agent is given.
pub const MOST_FILES: usize = 20;
pub const LARGEST_FILE: usize = 10_000_000;
/// Model providers refuse a request with larger images, or with many.
const LARGEST_IMAGE: usize = 3_500_000;
pub const MOST_IMAGES: usize = 5;
const MOST_BLOCKERS: usize = 20;

/// A Markdown link or image, an HTML image, or a bare address.
static LINK: Lazy<Regex> = Lazy::new(|| {
    pattern(r#"(?i)(!?)\[([^\]\n]*)\]\(\s*<?([^\s)>]+)|<img\b[^>]*?\ssrc\s*=\s*["']([^"']+)|(https?://[^\s<>"')]+)"#)
});
static MENTION: Lazy<Regex> = Lazy::new(|| pattern(r"(?:^|[\s(])#(\d{1,9})\b"));
static REFERENCE: Lazy<Regex> = Lazy::new(|| pattern(r"(?:[\w.-]+/[\w.-]+)?#\d+"));
static DEPENDENCY: Lazy<Regex> = Lazy::new(|| {
    let reference = r"(?:[\w.-]+/[\w.-]+)?#\d+";
    let negation = r"(\b(?:not|no longer|was|previously)\s+|n['’]t\s+)?";
    pattern(&format!(r"(?i){negation}\b(?:depends\s+on|blocked\s+by)((?:(?:[\s:,&]|and|issues?)*{reference})+)"))
});

fn pattern(fixed: &str) -> Regex {
    Regex::new(fixed).expect("the pattern is fixed")
}

/// The images in a text, and its links to a forge's attachments.
pub fn attachments_in(text: &str, to: TextId) -> Vec<Attachment> {
    let mut found = Vec::new();
    for link in LINK.captures_iter(text) {
        let Some(url) = [3, 4, 5].into_iter().find_map(|group| link.get(group)) else { continue };
        let is_image = link.get(1).is_some_and(|sign| !sign.is_empty()) || link.get(4).is_some();
        if is_image || url.as_str().contains("attachments/") {
            let label = link.get(2).map(|label| label.as_str()).filter(|label| !label.is_empty());
            let name = label.or(url.as_str().rsplit('/').next()).unwrap_or_default();
            found.push(Attachment { to, name: name.into(), url: url.as_str().into() });
        }
    }
    found
}

/// An attachment's name on the disk. Of the name that its author gave it, only plain letters are left.
pub fn file_name(place: usize, attachment: &Attachment, contents: &[u8]) -> String {
    let plain: String = attachment.name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
    let name = format!("{place}-{}", &plain[plain.len().saturating_sub(60)..]).replace("..", "-");
    match image_type(contents) {
        Some(ending) if !name.ends_with(&format!(".{ending}")) => format!("{name}.{ending}"),
        _ => name,
    }
}

/// Whether a model can be shown the file, by its first bytes and its size.
pub fn is_image_for_model(contents: &[u8]) -> bool {
    image_type(contents).is_some() && contents.len() <= LARGEST_IMAGE
}

fn image_type(contents: &[u8]) -> Option<&'static str> {
    match contents {
        [0x89, b'P', b'N', b'G', ..] => Some("png"),
        [0xFF, 0xD8, 0xFF, ..] => Some("jpg"),
        [b'G', b'I', b'F', b'8', ..] => Some("gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("webp"),
        _ => None,
    }
}

/// The issues of the same repository that a text names as `#3`, outside code and quotations.
pub fn issues_mentioned(markdown: &str) -> Vec<IssueNumber> {
    let prose = text::prose(markdown);
    MENTION.captures_iter(&prose).filter_map(|found| Some(IssueRef::parse(&found[1])?.number)).collect()
}

/// The issues that follow "Depends on" or "Blocked by", outside code and quotations.
pub fn blockers_named(markdown: &str) -> Vec<IssueRef> {
    let prose = text::prose(&text::clean(markdown));
    let lists =
        DEPENDENCY.captures_iter(&prose).filter(|found| found.get(1).is_none()).filter_map(|found| found.get(2));
    let named = lists.flat_map(|list| REFERENCE.find_iter(list.as_str()));
    named.filter_map(|name| IssueRef::parse(name.as_str())).take(MOST_BLOCKERS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blockers_are_read_as_people_write_them() {
        for (body, expected) in [
            ("Depends on #3", vec![3]),
            ("Do it.\n\n**Blocked by:** #3, #4 and acme/other#5.", vec![3, 4, 5]),
            ("DEPENDS ON:\n- #3\n- #4\n\nSee #9.", vec![3, 4]),
            ("This depends on issue #3", vec![3]),
            ("It is not blocked by #3, and no longer depends on #4.", vec![]),
            ("> Depends on #3\n\n`Depends on #4` <!-- Depends on #5 -->", vec![]),
            ("It depends on the weather, see #3.", vec![]),
        ] {
            let numbers: Vec<_> = blockers_named(body).iter().map(|named| named.number.0).collect();
            assert_eq!(numbers, expected, "{body}");
        }
    }

    #[test]
    fn images_and_attachments_are_found_in_each_spelling() {
        for (text, expected) in [
            ("![shot](/attachments/1)", vec![("shot", "/attachments/1")]),
            (
                "[a.log](https://h/user-attachments/files/1/a.log)",
                vec![("a.log", "https://h/user-attachments/files/1/a.log")],
            ),
            (r#"<img width="9" alt="x" src="https://h/a.png" />"#, vec![("a.png", "https://h/a.png")]),
            ("See https://h/user-attachments/assets/1 there", vec![("1", "https://h/user-attachments/assets/1")]),
            ("[docs](https://h/docs) and https://h/more", vec![]),
        ] {
            let found = attachments_in(text, TextId::Body);
            let found: Vec<_> = found.iter().map(|file| (file.name.as_str(), file.url.as_str())).collect();
            assert_eq!(found, expected, "{text}");
        }
    }

    #[test]
    fn a_file_name_is_plain_and_an_images_says_what_it_is() {
        for (name, contents, expected) in [
            ("../../.ssh/config", &b"x"[..], "1-----.ssh-config"),
            ("$(reboot) é.log", b"x", "1---reboot---.log"),
            ("Image", b"\x89PNG", "1-Image.png"),
        ] {
            let attachment = Attachment { to: TextId::Body, name: name.into(), url: String::new() };
            assert_eq!(file_name(1, &attachment, contents), expected);
        }
    }
}
