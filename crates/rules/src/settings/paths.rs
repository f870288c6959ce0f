//! The settings that hold globs. One that matches nothing fails silently, so where a value has two readings, both
//! count.

use serde_json::Value;

use super::typed::{self, Read};
use crate::model::{composed, decomposed};

/// A name may have these in it, but more often they stand between two names.
const SEPARATORS: [char; 4] = [',', ';', '|', ':'];

pub fn globs(value: &Value) -> Read<Vec<String>> {
    // In a YAML list, a space is part of the name.
    let is_separator = |c: char| SEPARATORS.contains(&c) || c.is_whitespace() && !value.is_array();
    let mut globs = Vec::new();
    for item in typed::list(value)? {
        check_syntax(&item)?;
        let parts = item.split(is_separator).map(typed::unquoted).filter(|part| !["", "-"].contains(part));
        for glob in [item.as_str()].into_iter().chain(parts) {
            // Git compares bytes, and a repository may have a name in either form.
            for form in [composed(glob), decomposed(glob)] {
                if !globs.contains(&form) {
                    globs.push(form);
                }
            }
        }
    }
    Ok(globs)
}

/// Other tools' globs have these, and git would take them for part of a name.
fn check_syntax(glob: &str) -> Read<()> {
    let escapes_a_name = |after: &str| !after.starts_with(['[', ']', '?', '{', '}', '!', ' ']);
    if glob.split('\\').skip(1).any(escapes_a_name) {
        Err("globs with / between folders".into())
    } else if glob.starts_with('!') {
        Err("globs with no ! before them, since there are no exceptions".into())
    } else if glob.replace("\\{", "").contains('{') {
        Err("globs without braces, so one for each alternative".into())
    } else {
        Ok(())
    }
}
