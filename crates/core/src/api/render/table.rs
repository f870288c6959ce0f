//! Rows of cells, laid out for a [`Style`].

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{Style, Terminal};

const WIDEST_TITLE: usize = 50;
const NARROWEST_TITLE: usize = 20;
/// What a title leaves for the cells after it, which may then wrap.
const RESERVED: usize = 50;

#[derive(Clone, Copy)]
pub enum Tone {
    Plain,
    Heading,
    Quiet,
    Good,
    Warning,
    Bad,
}

impl Tone {
    pub fn paint(self, text: &str, style: Style) -> String {
        let code = match self {
            Self::Plain => "",
            Self::Heading => "1",
            Self::Quiet => "2",
            Self::Good => "32",
            Self::Warning => "33",
            Self::Bad => "31",
        };
        let colored =
            matches!(style, Style::Terminal(Terminal { color: true, .. })) && !code.is_empty() && !text.is_empty();
        if colored { format!("\x1b[{code}m{text}\x1b[0m") } else { text.to_owned() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fit {
    Left,
    Right,
    Shortened,
}

pub struct Cell {
    text: String,
    tone: Tone,
    fit: Fit,
}

impl Cell {
    pub fn new(text: impl Into<String>, tone: Tone) -> Self {
        Self { text: text.into(), tone, fit: Fit::Left }
    }

    pub fn title(text: &str) -> Self {
        Self { fit: Fit::Shortened, ..Self::new(text, Tone::Plain) }
    }

    pub fn number(text: String) -> Self {
        Self { fit: Fit::Right, ..Self::new(text, Tone::Plain) }
    }
}

pub fn table(mut rows: Vec<Vec<Cell>>, style: Style) -> String {
    let title_width = match style {
        Style::Terminal(Terminal { columns, .. }) => {
            columns.saturating_sub(RESERVED).clamp(NARROWEST_TITLE, WIDEST_TITLE)
        }
        Style::Piped | Style::Chat => WIDEST_TITLE,
    };
    for cell in rows.iter_mut().flatten().filter(|cell| cell.fit == Fit::Shortened) {
        cell.text = shortened(&cell.text, title_width);
    }
    let width_of =
        |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.text.width()).max().unwrap_or(0);
    let line = |row: &Vec<Cell>| {
        if let Style::Chat = style {
            let texts: Vec<_> = row.iter().map(|cell| cell.text.as_str()).filter(|text| !text.is_empty()).collect();
            return format!("• {}", texts.join(" · "));
        }
        let cells = row.iter().enumerate().map(|(column, cell)| {
            let (text, padding) =
                (cell.tone.paint(&cell.text, style), " ".repeat(width_of(column) - cell.text.width()));
            if cell.fit == Fit::Right { format!("  {padding}{text}") } else { format!("  {text}{padding}") }
        });
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// By the columns that it takes, which for Chinese or emoji are more than its characters.
fn shortened(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < width
    };
    text.chars().take_while(fits).chain(['…']).collect()
}
