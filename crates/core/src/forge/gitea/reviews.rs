//! Reviews and their threads. Anybody who can see a pull request can approve it, so Gitea's word "approved" is not
//! enough.

use jiff::{SignedDuration, Timestamp};
use rules::model::{
    self, CommitSha, FileLine, Opinion, PullKey, Remark, ReviewDemand, ReviewKind, ReviewThread, TextId, ThreadComment,
    ThreadId,
};
use serde::Deserialize;

use super::Gitea;
use super::wire::User;
use crate::error::Result;

/// Each review with line comments costs a request.
const MOST_REVIEWS_WITH_THREADS: usize = 100;
/// Submitting a review touches its comments, perhaps in the next second.
const SUBMITTING: SignedDuration = SignedDuration::from_secs(1);

#[derive(Deserialize)]
struct Review {
    id: i64,
    user: Option<User>,
    state: String,
    commit_id: CommitSha,
    /// It is a writer's latest verdict, and no new review has been asked of them since.
    official: bool,
    /// By a person, or by its author's next verdict.
    dismissed: bool,
    comments_count: u32,
    body: String,
    /// `submitted_at` is when its draft was begun.
    updated_at: Timestamp,
    submitted_at: Timestamp,
}

#[derive(Deserialize)]
struct LineComment {
    id: i64,
    user: Option<User>,
    body: String,
    path: String,
    position: u64,
    original_position: u64,
    created_at: Timestamp,
    updated_at: Timestamp,
    /// Set on the first comment of a thread that is resolved.
    resolver: Option<User>,
}

impl Review {
    fn shown_at(&self) -> Timestamp {
        self.updated_at.max(self.submitted_at)
    }
}

pub struct Reviews {
    pub verdicts: Vec<model::Review>,
    pub threads: Vec<ReviewThread>,
    pub demand: ReviewDemand,
    pub has_more: bool,
}

impl Gitea<'_> {
    pub(super) async fn reviews(&self, pull: &PullKey, required_approvals: usize) -> Result<Reviews> {
        let mut reviews: Vec<Review> = self.all_pages(self.pull_url(pull, "/reviews")).await?;
        reviews.retain(|review| review.state != "PENDING");
        let mut verdicts = Vec::new();
        for review in reviews.iter().filter(|review| !review.dismissed) {
            verdicts.extend(self.verdict_in(pull, review).await?);
        }

        reviews.retain(|review| review.comments_count > 0);
        let mut threads = Vec::new();
        for review in reviews.iter().take(MOST_REVIEWS_WITH_THREADS) {
            let url = self.pull_url(pull, &format!("/reviews/{}/comments", review.id));
            threads.extend(threads_in(self.all_pages(url).await?));
        }
        let demand = demand(&verdicts, required_approvals);
        Ok(Reviews { verdicts, threads, demand, has_more: reviews.len() > MOST_REVIEWS_WITH_THREADS })
    }

    pub(super) async fn read_remarks(&self, pull: &PullKey) -> Result<Vec<Remark>> {
        let mut reviews: Vec<Review> = self.all_pages(self.pull_url(pull, "/reviews")).await?;
        reviews.retain(|review| review.state != "PENDING");
        let events = if reviews.is_empty() { Vec::new() } else { self.events(&pull.among_issues()).await? };
        let mut remarks = Vec::new();
        for review in reviews.into_iter().rev().take(MOST_REVIEWS_WITH_THREADS) {
            let shown_at = review.shown_at();
            // An approval does not cover what was written into it afterwards.
            let kind =
                if review.state == "APPROVED" && !review.dismissed { ReviewKind::Approval } else { ReviewKind::Other };
            let url = self.pull_url(pull, &format!("/reviews/{}/comments", review.id));
            let comments: Vec<LineComment> =
                if review.comments_count > 0 { self.all_pages(url).await? } else { Vec::new() };
            for comment in comments {
                // A change request outlasts its resolved threads, and may mean nothing without them.
                let is_settled = comment.resolver.is_some() && review.state != "REQUEST_CHANGES";
                // A reply joins the review that began its thread, and has no part in that one's verdict.
                let is_reply = comment.user != review.user || comment.created_at > shown_at;
                let at = shown_at.max(comment.updated_at);
                let is_edited = at > shown_at + SUBMITTING;
                let line = Some(comment.position.max(comment.original_position));
                remarks.push(Remark {
                    id: TextId::LineComment(comment.id),
                    author: comment.user.and_then(User::into_actor),
                    at,
                    place: Some(FileLine { file: comment.path, line }),
                    text: comment.body,
                    review: match (is_settled, is_reply || is_edited) {
                        (true, _) => ReviewKind::Settled,
                        (false, true) => ReviewKind::Other,
                        (false, false) => kind,
                    },
                });
            }
            // An edit changes only the review's copy in the timeline.
            let copy = events.iter().find_map(|event| event.text_of_review(review.id));
            let (text, written_at) = copy.unwrap_or((&review.body, shown_at));
            let at = shown_at.max(written_at);
            let (id, author) = (TextId::Review(review.id), review.user.clone().and_then(User::into_actor));
            let kind = if text == review.body { kind } else { ReviewKind::Other };
            remarks.push(Remark { id, author, at, place: None, text: text.into(), review: kind });
        }
        Ok(remarks)
    }

    async fn verdict_in(&self, pull: &PullKey, review: &Review) -> Result<Option<model::Review>> {
        let opinion = match review.state.as_str() {
            "APPROVED" => Opinion::Approved,
            "REQUEST_CHANGES" => Opinion::ChangesRequested,
            _ => return Ok(None),
        };
        let author = review.user.clone().and_then(User::into_actor);
        let author_can_write = match &author {
            // A review stays official when its author loses access.
            Some(author) if review.official => self.may_be_writer(&pull.repo, &author.login).await?,
            _ => false,
        };
        Ok(Some(model::Review {
            opinion,
            author,
            author_can_write,
            commit: Some(review.commit_id.clone()),
            at: Some(review.submitted_at),
        }))
    }
}

fn demand(verdicts: &[model::Review], required_approvals: usize) -> ReviewDemand {
    let count = |opinion| verdicts.iter().filter(|review| review.opinion == opinion && review.author_can_write).count();
    if count(Opinion::ChangesRequested) > 0 {
        ReviewDemand::ChangesRequested
    } else if count(Opinion::Approved) < required_approvals {
        ReviewDemand::Approval
    } else {
        ReviewDemand::Nothing
    }
}

/// A thread is the comments of one review on one line. Replies join the review that began it.
fn threads_in(mut comments: Vec<LineComment>) -> Vec<ReviewThread> {
    let line_of = |comment: &LineComment| (comment.path.clone(), comment.position, comment.original_position);
    comments.sort_by_key(|comment| (line_of(comment), comment.id));
    let mut threads = Vec::new();
    for on_one_line in comments.chunk_by(|a, b| line_of(a) == line_of(b)) {
        let said = |comment: &LineComment| ThreadComment {
            author: comment.user.clone().and_then(User::into_actor),
            body: comment.body.clone(),
        };
        let first = &on_one_line[0];
        threads.push(ReviewThread {
            id: ThreadId::new(first.id.to_string()),
            is_resolved: first.resolver.is_some(),
            token_can_resolve: false,
            path: first.path.clone(),
            comments: on_one_line.iter().map(said).collect(),
            has_more_comments: false,
        });
    }
    threads
}
