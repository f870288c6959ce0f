//! What reviewers have written on a pull request.

use jiff::{SignedDuration, Timestamp};
use rules::model::{FileLine, PullKey, Remark, ReviewKind, TextId};
use serde::{Deserialize, Serialize};

use super::{GitHub, wire};
use crate::error::Result;

/// Submitting a review touches its comments, perhaps a moment later.
const SUBMITTING: SignedDuration = SignedDuration::from_secs(5);

#[derive(Serialize, Deserialize)]
struct Review {
    id: i64,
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
                // An approval does not cover what was written into it afterwards.
                review: if at > submitted_at + SUBMITTING && review.is_approval() {
                    ReviewKind::Other
                } else {
                    review.kind()
                },
            });
        }
        for review in reviews {
            let Some(at) = review.submitted_at else { continue };
            let (id, kind) = (TextId::Review(review.id), review.kind());
            remarks.push(Remark {
                id,
                author: review.user.map(Into::into),
                at,
                place: None,
                text: review.body,
                review: kind,
            });
        }
        Ok(remarks)
    }
}

impl Review {
    fn is_approval(&self) -> bool {
        self.kind() == ReviewKind::Approval
    }

    fn kind(&self) -> ReviewKind {
        match self.state.as_str() {
            "APPROVED" => ReviewKind::Approval,
            "DISMISSED" => ReviewKind::Settled,
            _ => ReviewKind::Other,
        }
    }
}
