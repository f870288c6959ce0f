//! What reviewers have written on a pull request.

use jiff::Timestamp;
use rules::model::{PullKey, Remark};
use serde::{Deserialize, Serialize};

use super::{GitHub, wire};
use crate::error::Result;

#[derive(Serialize, Deserialize)]
struct Review {
    id: u64,
    user: Option<wire::User>,
    state: String,
    body: String,
    /// Missing while it is a draft.
    submitted_at: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
struct LineComment {
    pull_request_review_id: Option<u64>,
    user: Option<wire::User>,
    body: String,
    path: String,
    line: Option<u64>,
    created_at: Timestamp,
}

impl GitHub<'_> {
    pub(super) async fn read_remarks(&self, pull: &PullKey) -> Result<Vec<Remark>> {
        let mut reviews = self.http.all_pages::<Vec<Review>>(self.pull_url(pull, "/reviews")).await?;
        reviews.retain(|review| review.state != "DISMISSED");
        let mut remarks = Vec::new();
        for comment in self.http.all_pages::<Vec<LineComment>>(self.pull_url(pull, "/comments")).await? {
            let review = reviews.iter().find(|review| Some(review.id) == comment.pull_request_review_id);
            // A comment is written while its review is a draft, and shows when that is submitted.
            let Some(submitted_at) = review.and_then(|review| review.submitted_at) else { continue };
            let said = Remark::by(comment.user.map(Into::into), submitted_at.max(comment.created_at), comment.body);
            remarks.extend(said.map(|said| Remark { file: Some(comment.path), line: comment.line, ..said }));
        }
        for review in reviews.into_iter().filter(|review| review.state != "APPROVED") {
            if let Some(at) = review.submitted_at {
                remarks.extend(Remark::by(review.user.map(Into::into), at, review.body));
            }
        }
        Ok(remarks)
    }
}
