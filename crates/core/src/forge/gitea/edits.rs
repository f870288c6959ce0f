//! When an issue's body was last edited. The API does not tell. The menu behind "edited" on the issue's web page does,
//! but the web site takes no tokens, so that works only where anybody may see the repository.

use jiff::Timestamp;
use rules::model::{BodyEdit, IssueKey};
use serde::Deserialize;
use url::Url;

use super::Gitea;
use crate::error::Result;
use crate::forge::or_default;

#[derive(Deserialize)]
struct History {
    /// Null for a text that was never edited. It is required, so that no other answer reads as that.
    #[serde(deserialize_with = "or_default")]
    results: Vec<Version>,
}

#[derive(Deserialize)]
struct Version {
    /// A line of the menu, in HTML. Names in it are escaped.
    name: String,
}

impl Gitea<'_> {
    pub(super) async fn read_last_edit(&self, issue: &IssueKey) -> Result<BodyEdit> {
        let site = self.settings.site.gitea_address();
        let page = format!("{site}/{}/issues/{}/content-history/list?comment_id=0", issue.repo, issue.number.0);
        let url = Url::parse(&page).expect("a URL with a plain path after it is a URL");
        match self.get::<History>(url).await {
            Ok(history) => Ok(last_edit(&history)),
            Err(error) if error.code.is_transient() && !error.is_unreadable() => Err(error),
            // A 404, or a page to sign in.
            Err(_) => Ok(BodyEdit::NotShown),
        }
    }
}

/// A version that its author has deleted stays in the menu, with its time.
fn last_edit(history: &History) -> BodyEdit {
    let times: Option<Vec<Timestamp>> = history.results.iter().map(time_of).collect();
    match times {
        Some(times) => times.into_iter().max().map_or(BodyEdit::Never, BodyEdit::At),
        None => BodyEdit::NotShown,
    }
}

fn time_of(version: &Version) -> Option<Timestamp> {
    let (_, rest) = version.name.rsplit_once(" datetime=\"")?;
    rest.split('"').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_menu_that_cannot_be_read_shows_nothing() {
        let edited = json!({"name": "<b>ann</b> edited <relative-time datetime=\"2026-12-29T12:43:58+09:00\">"});
        let time = "2026-12-29T03:43:58Z".parse().unwrap();
        for (results, expected) in [
            (json!(null), BodyEdit::Never),
            (json!([edited]), BodyEdit::At(time)),
            (json!([{"name": "ann edited yesterday"}, edited]), BodyEdit::NotShown),
        ] {
            assert_eq!(last_edit(&serde_json::from_value(json!({"results": results})).unwrap()), expected);
        }
        assert!(serde_json::from_value::<History>(json!({"message": "sign in"})).is_err());
    }
}
