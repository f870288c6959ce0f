//! What reviewers have written on a pull request.

use jiff::{SignedDuration, Timestamp};
use rules::model::{FileLine, PullKey, Remark, ReviewKind, TextId};
use serde::{Deserialize, Serialize};

use super::graphql::variables;
use super::{GitHub, wire};
use crate::error::Result;

/// Submitting a review touches its comments, perhaps in the next second.
const SUBMITTING: SignedDuration = SignedDuration::from_secs(1);

#[derive(Serialize, Deserialize)]
struct Review {
    id: i64,
    node_id: String,
    user: Option<wire::User>,
    state: String,
    body: String,
    /// Missing while it is a draft.
    submitted_at: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
struct LineComment {
    id: i64,
    pull_request_review_id: Option<i64>,
    user: Option<wire::User>,
    body: String,
    path: String,
    line: Option<u64>,
    updated_at: Timestamp,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReviewEdit {
    id: String,
    last_edited_at: Option<Timestamp>,
}

impl GitHub<'_> {
    pub(super) async fn read_remarks(&self, pull: &PullKey) -> Result<Vec<Remark>> {
        let reviews = self.http.all_pages::<Vec<Review>>(self.pull_url(pull, "/reviews")).await?;
        let mut remarks = Vec::new();
        for comment in self.http.all_pages::<Vec<LineComment>>(self.pull_url(pull, "/comments")).await? {
            // A comment is written while its review is a draft, and shows when that is submitted.
            let review = reviews.iter().find(|review| Some(review.id) == comment.pull_request_review_id);
            let Some((review, submitted_at)) = review.zip(review.and_then(|it| it.submitted_at)) else { continue };
            let at = submitted_at.max(comment.updated_at);
            remarks.push(Remark {
                id: TextId::LineComment(comment.id),
                author: comment.user.map(Into::into),
                at,
                place: Some(FileLine { file: comment.path, line: comment.line }),
                text: comment.body,
                review: if at > submitted_at + SUBMITTING { ReviewKind::Other } else { review.kind() },
            });
        }
        let edits = self.review_edits(pull, &reviews).await?;
        for review in reviews {
            let Some(submitted_at) = review.submitted_at else { continue };
            let edited_at = edits.iter().find(|edit| edit.id == review.node_id).and_then(|edit| edit.last_edited_at);
            let at = submitted_at.max(edited_at.unwrap_or_default());
            // An approval does not cover what was written into it afterwards.
            let kind = if edited_at >= Some(submitted_at) { ReviewKind::Other } else { review.kind() };
            remarks.push(Remark {
                id: TextId::Review(review.id),
                author: review.user.map(Into::into),
                at,
                place: None,
                text: review.body,
                review: kind,
            });
        }
        Ok(remarks)
    }

    /// Only GraphQL shows when a review was edited. That costs quota, so it is asked only if one has a text.
    async fn review_edits(&self, pull: &PullKey, reviews: &[Review]) -> Result<Vec<ReviewEdit>> {
        if reviews.iter().all(|review| review.body.is_empty()) {
            return Ok(Vec::new());
        }
        let document = include_str!("graphql/review_edits.graphql");
        let nodes = "/repository/pullRequest/reviews/nodes";
        let edits: Vec<Option<ReviewEdit>> = self.graphql(document, variables(&pull.among_issues()), nodes).await?;
        Ok(edits.into_iter().flatten().collect())
    }
}

impl Review {
    fn kind(&self) -> ReviewKind {
        if self.state == "APPROVED" { ReviewKind::Approval } else { ReviewKind::Other }
    }
}
