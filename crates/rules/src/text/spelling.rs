//! Invisible characters that are part of how a word or an emoji is written. Each is kept only beside a character that
//! needs it, and never in a run, so that none can carry a hidden message.

const NON_JOINER: char = '\u{200C}';
const JOINER: char = '\u{200D}';
const WORD_BREAK: char = '\u{200B}';
const TEXT_STYLE: char = '\u{FE0E}';
const EMOJI_STYLE: char = '\u{FE0F}';
const KEYCAP: char = '\u{20E3}';

/// England, Scotland and Wales. They are spelled in tag characters, which can hide any other text.
pub const FLAGS: [&str; 3] = [
    "🏴\u{E0067}\u{E0062}\u{E0065}\u{E006E}\u{E0067}\u{E007F}",
    "🏴\u{E0067}\u{E0062}\u{E0073}\u{E0063}\u{E0074}\u{E007F}",
    "🏴\u{E0067}\u{E0062}\u{E0077}\u{E006C}\u{E0073}\u{E007F}",
];

/// `before` is the last character that was kept. Use a space at either end of the text.
pub fn is_needed(before: char, invisible: char, after: char) -> bool {
    if super::inbound::is_invisible(before) {
        return before == EMOJI_STYLE && invisible == JOINER && is_emoji(after);
    }
    match invisible {
        JOINER if is_emoji(before) => is_emoji(after),
        JOINER | NON_JOINER => uses_joiners(before) || uses_joiners(after),
        WORD_BREAK => has_no_spaces(before),
        TEXT_STYLE | EMOJI_STYLE => is_emoji(before) || after == KEYCAP,
        // Mongolian's letter forms and vowel separator.
        '\u{180B}'..='\u{180F}' => matches!(before, '\u{1800}'..='\u{18AF}'),
        // The forms of a Chinese character, as in Japanese names.
        '\u{FE00}'..='\u{FE02}' | '\u{E0100}'..='\u{E011F}' => is_chinese_character(before),
        _ => false,
    }
}

/// Hebrew, Arabic and their neighbours, the scripts of India, Myanmar, Khmer and Mongolian.
fn uses_joiners(c: char) -> bool {
    matches!(c, '\u{590}'..='\u{DFF}' | '\u{1000}'..='\u{109F}' | '\u{1780}'..='\u{18AF}' | '\u{FB1D}'..='\u{FDFF}')
}

/// Thai, Lao, Myanmar and Khmer.
fn has_no_spaces(c: char) -> bool {
    matches!(c, '\u{E00}'..='\u{EFF}' | '\u{1000}'..='\u{109F}' | '\u{1780}'..='\u{17FF}')
}

fn is_chinese_character(c: char) -> bool {
    matches!(c, '\u{3400}'..='\u{9FFF}' | '\u{F900}'..='\u{FAFF}' | '\u{20000}'..='\u{3FFFF}')
}

/// By block, so a few plain symbols count too.
fn is_emoji(c: char) -> bool {
    matches!(c, '©' | '®' | '‼' | '⁉' | '\u{2100}'..='\u{2BFF}' | '〰' | '〽' | '㊗' | '㊙' | '\u{1F000}'..='\u{1FAFF}')
}
