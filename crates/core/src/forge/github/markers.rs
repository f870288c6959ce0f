//! The markers of a whole repository.

use jiff::Timestamp;
use rules::model::{Comment, Marked, Repo, marker};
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
    let body = short["body"].as_str().filter(|body| marker::is_marked(body)).map(marker::last_line);
    short["body"] = body.unwrap_or_default().to_owned().into();
    short.serialize(to)
}

impl Item for Listed {
    fn remedy(odd: &Value) -> Remedy<Self> {
        if odd["body"].as_str().is_some_and(marker::is_marked) { Remedy::FailTheList } else { Remedy::Drop }
    }
}

impl GitHub<'_> {
    /// Newest first, and with no `since` in the address: the same pages cost no quota while nothing happens.
    pub(super) async fn read_markers(&self, repo: &Repo, since: Timestamp) -> Result<Vec<Marked>> {
        let mut cursor = Cursor::new(self.repo_url(repo, "/issues/comments?sort=updated&direction=desc"));
        let mut marked = Vec::new();
        while let Some(page) = self.http.next_page::<Lenient<Listed>>(&mut cursor).await? {
            let mut is_past_start = false;
            for listed in page {
                let comment = Comment::from(listed.comment);
                is_past_start = comment.updated_at < since;
                if let Some(issue) = number_in_link(&listed.issue_url)
                    && !is_past_start
                    && marker::is_marked(&comment.body)
                {
                    marked.push(Marked { issue, comment });
                }
            }
            if is_past_start {
                break;
            }
        }
        Ok(marked)
    }
}
