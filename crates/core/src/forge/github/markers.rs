//! The newest comments of a whole repository, of which only markers and commands are kept.

use jiff::Timestamp;
use rules::conversation::command;
use rules::model::{Comment, ListedComment, Repo, marker};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::lenient::{Item, Lenient, Remedy};
use super::paging::Cursor;
use super::{GitHub, wire};
use crate::error::Result;
use crate::forge::number_in_link;

#[derive(Serialize, Deserialize)]
struct Listed {
    issue_url: String,
    #[serde(flatten, serialize_with = "marker_only")]
    comment: wire::Comment,
}

/// For the cache, which would not take a page of long comments.
fn marker_only<S: Serializer>(comment: &wire::Comment, to: S) -> std::result::Result<S::Ok, S::Error> {
    let mut short = serde_json::json!(comment);
    short["body"] = match short["body"].as_str().unwrap_or_default() {
        body if marker::is_marked(body) => marker::last_line(body),
        body if command::parse(body).is_some() => "/hermes",
        _ => "",
    }
    .to_owned()
    .into();
    short.serialize(to)
}

impl Item for Listed {
    fn remedy(odd: &Value) -> Remedy<Self> {
        if odd["body"].as_str().is_some_and(marker::is_marked) { Remedy::FailTheList } else { Remedy::Drop }
    }
}

impl GitHub<'_> {
    /// Newest first, and with no `since` in the address: the same pages cost no quota while nothing happens.
    pub(super) async fn read_newest_comments(&self, repo: &Repo, since: Timestamp) -> Result<Vec<ListedComment>> {
        let mut cursor = Cursor::new(self.repo_url(repo, "/issues/comments?sort=updated&direction=desc"));
        let mut comments = Vec::new();
        while let Some(page) = self.http.next_page::<Lenient<Listed>>(&mut cursor).await? {
            let mut is_past_start = false;
            for listed in page {
                let comment = Comment::from(listed.comment);
                is_past_start = comment.updated_at < since;
                if let Some(issue) = number_in_link(&listed.issue_url)
                    && !is_past_start
                {
                    comments.push(ListedComment { issue, comment });
                }
            }
            if is_past_start {
                break;
            }
        }
        Ok(comments)
    }
}
