//! Where code and raw HTML stand in a Markdown text, by a parser's reading rather than by counting backticks.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

/// Byte ranges, in order and apart.
#[derive(Default)]
pub struct Spans(Vec<Range<usize>>);

impl Spans {
    pub fn contains(&self, at: usize) -> bool {
        self.0.get(self.0.partition_point(|span| span.end <= at)).is_some_and(|span| span.contains(&at))
    }
}

#[derive(Default)]
pub struct Layout {
    pub code: Spans,
    pub html: Spans,
}

fn parser(text: &str) -> Parser<'_> {
    Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES)
}

pub fn layout(text: &str) -> Layout {
    let mut layout = Layout::default();
    for (event, span) in parser(text).into_offset_iter() {
        match event {
            Event::Code(_) | Event::Start(Tag::CodeBlock(_)) => layout.code.0.push(span),
            Event::InlineHtml(_) | Event::Start(Tag::HtmlBlock) => layout.html.0.push(span),
            _ => {}
        }
    }
    layout
}

/// The words that the author says in their own voice. Code, quotations, HTML and the ends of blocks each leave a line
/// break, so that the words around them do not join.
pub fn prose(text: &str) -> String {
    let mut prose = String::new();
    let mut skipped_depth = 0_usize;
    for event in parser(text) {
        match event {
            Event::Start(Tag::CodeBlock(_) | Tag::BlockQuote(_)) => skipped_depth += 1,
            Event::End(TagEnd::CodeBlock | TagEnd::BlockQuote(_)) => skipped_depth = skipped_depth.saturating_sub(1),
            Event::InlineHtml(tag) if &*tag == "<code>" => skipped_depth += 1,
            Event::InlineHtml(tag) if &*tag == "</code>" => skipped_depth = skipped_depth.saturating_sub(1),
            Event::Text(words) if skipped_depth == 0 => {
                prose.push_str(&words);
                continue;
            }
            Event::Start(Tag::Emphasis | Tag::Strong | Tag::Link { .. })
            | Event::End(TagEnd::Emphasis | TagEnd::Strong | TagEnd::Link) => continue,
            _ => {}
        }
        prose.push('\n');
    }
    prose
}

/// Link definitions that lead nowhere, as in `[//]: # (text)`: Markdown's own way to hide a comment.
pub fn hidden_definitions(text: &str) -> Vec<Range<usize>> {
    let parser = parser(text);
    let definitions = parser.reference_definitions().iter();
    definitions.filter(|(_, link)| matches!(&*link.dest, "" | "#")).map(|(_, link)| link.span.clone()).collect()
}

/// Words may join a paragraph without changing its meaning, which is true of no other block.
pub fn opens_as_paragraph(text: &str) -> bool {
    parser(text)
        .into_offset_iter()
        .next()
        .is_some_and(|(event, span)| event == Event::Start(Tag::Paragraph) && span.start == 0)
}

pub fn ends_as_paragraph(text: &str) -> bool {
    parser(text)
        .into_offset_iter()
        .last()
        .is_some_and(|(event, span)| event == Event::End(TagEnd::Paragraph) && span.end == text.len())
}

/// The fence that closes a code block left open at the end, which would swallow whatever follows.
pub fn missing_fence(text: &str) -> Option<String> {
    let followed = format!("{text}\n\nx");
    let open = parser(&followed).into_offset_iter().find(|(event, span)| {
        matches!(event, Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_)))) && span.end == followed.len()
    })?;
    let block = followed[open.1].trim_start();
    let mark = block.chars().next()?;
    Some(block.chars().take_while(|&c| c == mark).collect())
}
