//! The setting `wrapper_command`.

use std::path::Path;

use rules::text::shell_word;

/// Returns the wrapper with the work tree's path in place of each `{workspace}`, as one shell word. People write that
/// bare, in double quotes or in single quotes, so any open quote is closed around the path.
pub fn filled_in(wrapper: &str, work: &Path) -> String {
    let path = work.to_string_lossy();
    let mut filled = String::new();
    let mut open_quote = None;
    for (place, part) in wrapper.split("{workspace}").enumerate() {
        if place > 0 {
            let quote = open_quote.map(String::from).unwrap_or_default();
            filled += &format!("{quote}{}{quote}", shell_word(&path));
        }
        for c in part.chars().filter(|c| matches!(c, '\'' | '"')) {
            open_quote = match open_quote {
                None => Some(c),
                Some(open) if open == c => None,
                other => other,
            };
        }
        filled += part;
    }
    filled
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn the_workspace_is_one_word_however_it_is_quoted() {
        let line = filled_in(r#"printf '[%s]' {workspace} "{workspace}:/w" '{workspace}'"#, "/a b/it's".as_ref());
        let said = Command::new("sh").args(["-c", &line]).output().unwrap().stdout;
        assert_eq!(String::from_utf8(said).unwrap(), "[/a b/it's][/a b/it's:/w][/a b/it's]");
    }
}
