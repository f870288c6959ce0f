//! What a model or a terminal is shown: no more than a person sees on GitHub, and nothing that acts.

use std::ops::Range;

use serde_json::Value;

use super::{Scrubber, markdown, spelling};

/// Removes hidden comments, terminal escapes and invisible characters. Code keeps its visible text.
pub fn clean(untrusted: &str) -> String {
    // Comments first: they must be found in the text as GitHub parsed it.
    visible(&without_comments(untrusted))
}

/// [`clean`], on one line of at most `limit` characters.
pub fn line(untrusted: &str, limit: usize) -> String {
    clip(&clean(untrusted).split_whitespace().collect::<Vec<_>>().join(" "), limit)
}

/// [`line`] for Markdown that may hold code blocks, whose fences would be stray backticks on one line.
pub fn summary_line(markdown: &str, limit: usize) -> String {
    let without_fences: Vec<_> = markdown.lines().filter(|line| !line.trim_start().starts_with("```")).collect();
    line(&without_fences.join("\n"), limit)
}

/// An issue's title, within GitHub's own limit.
pub fn title(untrusted: &str) -> String {
    line(untrusted, 256)
}

/// For a diff, where a reviewer must see what is hidden: each invisible character is spelled out, and nothing removed.
pub fn reveal(untrusted: &str) -> String {
    let mut shown = String::with_capacity(untrusted.len());
    for c in untrusted.replace("\r\n", "\n").chars() {
        if is_invisible(c) { shown.extend(c.escape_unicode()) } else { shown.push(c) }
    }
    shown
}

pub fn is_blank(text: &str) -> bool {
    text.chars().all(|c| c.is_whitespace() || is_invisible(c))
}

/// A value that somebody typed, fit to repeat in an error.
pub fn quote(value: &Value) -> String {
    clip(&visible(&Scrubber::default().scrub(&clip(&value.to_string(), 1000))), 80)
}

/// At most `limit` characters, ending in `…` where some were left out.
pub fn clip(text: &str, limit: usize) -> String {
    if text.chars().nth(limit).is_none() {
        return text.to_owned();
    }
    text.chars().take(limit.saturating_sub(1)).chain(['…']).collect()
}

/// The last `limit` characters of a program's output, without what acts on a terminal.
pub fn output_end(output: &str, limit: usize) -> String {
    let output = output.trim_end();
    match output.char_indices().rev().nth(limit) {
        Some((start, _)) => format!("…{}", visible(&output[start..])),
        None => visible(output),
    }
}

fn without_comments(text: &str) -> String {
    if !text.contains("<!--") && !text.contains("]:") {
        return text.to_owned();
    }
    let mut hidden = html_comments(text);
    hidden.extend(markdown::hidden_definitions(text));
    hidden.sort_by_key(|span| span.start);
    let (mut kept, mut from) = (String::new(), 0);
    for span in hidden {
        kept.push_str(&text[from..span.start.max(from)]);
        from = from.max(span.end);
    }
    kept + &text[from..]
}

fn html_comments(text: &str) -> Vec<Range<usize>> {
    let layout = markdown::layout(text);
    let places = |pattern| text.match_indices(pattern).map(|(at, _)| at).collect::<Vec<_>>();
    let (closes, mut paragraph_ends) = (places("-->"), [places("\n\n"), places("\n\r\n")].concat());
    paragraph_ends.sort_unstable();
    let mut comments: Vec<Range<usize>> = Vec::new();
    for (start, _) in text.match_indices("<!--") {
        if layout.code.contains(start) || comments.last().is_some_and(|comment| start < comment.end) {
            continue;
        }
        let next = |places: &[usize]| places.get(places.partition_point(|&at| at < start)).copied();
        let end = next(&closes).map(|close| close + "-->".len());
        // Where it counts as HTML it hides all up to its end, if any. In prose it cannot reach past its paragraph.
        match end {
            _ if layout.html.contains(start) => comments.push(start..end.unwrap_or(text.len())),
            Some(end) if next(&paragraph_ends).is_none_or(|limit| end <= limit) => comments.push(start..end),
            _ => {}
        }
    }
    comments
}

/// Drops what has no glyph and is no part of a spelling, and a terminal's control sequences whole.
pub(super) fn visible(text: &str) -> String {
    let mut kept = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(c) = rest.chars().next() {
        if let Some(flag) = spelling::FLAGS.iter().find(|flag| c == '🏴' && rest.starts_with(**flag)) {
            kept.push_str(flag);
            rest = &rest[flag.len()..];
            continue;
        }
        rest = &rest[c.len_utf8()..];
        let before = kept.chars().next_back().unwrap_or(' ');
        let after = rest.chars().next().unwrap_or(' ');
        match c {
            '\x1b' if after == '[' => rest = after_control_sequence(&rest[1..]),
            '\r' if after == '\n' => {}
            '\r' | '\u{2028}' | '\u{2029}' => kept.push('\n'),
            c if is_invisible(c) && !spelling::is_needed(before, c, after) => {}
            c => kept.push(c),
        }
    }
    kept
}

/// A sequence is any number of parameters, and one letter or sign that ends it.
fn after_control_sequence(text: &str) -> &str {
    let text = text.trim_start_matches(|c| (' '..='?').contains(&c));
    text.strip_prefix(|c| ('@'..='~').contains(&c)).unwrap_or(text)
}

/// Control characters, and Unicode's default-ignorable ones: joiners, direction marks, tags, selectors, fillers.
pub(super) fn is_invisible(c: char) -> bool {
    c.is_control() && c != '\n' && c != '\t'
        || matches!(c, '\u{AD}' | '\u{34F}' | '\u{61C}' | '\u{115F}'..='\u{1160}' | '\u{17B4}'..='\u{17B5}'
            | '\u{180B}'..='\u{180F}' | '\u{200B}'..='\u{200F}' | '\u{202A}'..='\u{202E}' | '\u{2060}'..='\u{206F}'
            | '\u{3164}' | '\u{FE00}'..='\u{FE0F}' | '\u{FEFF}' | '\u{FFA0}' | '\u{FFF0}'..='\u{FFFB}'
            | '\u{1BCA0}'..='\u{1BCA3}' | '\u{1D173}'..='\u{1D17A}' | '\u{E0000}'..='\u{E0FFF}')
}
