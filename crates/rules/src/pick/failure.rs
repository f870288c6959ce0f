//! What auto-pick does when a look at one issue, or the claim of it, fails.

use super::skip::Skip;
use crate::error::{Code, Error};
use crate::model::{Claim, Stage};

#[derive(Debug, PartialEq)]
pub enum AfterFailure {
    /// The issue was deleted or moved, and any half-made claim goes with it.
    Forget,
    LeaveOut(Skip),
    /// REST and GraphQL have separate limits, so the next issue may not meet this one. If none is free, it is the
    /// result.
    TryPastRateLimit,
    /// It counts among the call's [`Failures`](crate::setback::Failures), which may end the call.
    SetAside,
}

/// `ours` is this profile's claim on the issue, if it has one.
pub fn after_failure(error: &Error, ours: Option<&Claim>) -> AfterFailure {
    let is_half_made = ours.is_some_and(|claim| claim.stage == Stage::Claiming);
    match error.code {
        Code::Gone | Code::NotFound => AfterFailure::Forget,
        Code::Locked => AfterFailure::LeaveOut(Skip::Locked),
        // A half-made claim must be completed or withdrawn before another is begun.
        Code::RateLimited if !is_half_made => AfterFailure::TryPastRateLimit,
        _ => match Skip::for_error(error) {
            Some(skip) => AfterFailure::LeaveOut(skip),
            None => AfterFailure::SetAside,
        },
    }
}

#[cfg(test)]
mod tests {
    use super::AfterFailure::*;
    use super::*;
    use crate::samples::*;

    #[test]
    fn a_failure_that_is_not_understood_sets_the_issue_aside() {
        for (name, code, stage, expected) in [
            ("deleted", Code::Gone, Some(Stage::Claiming), Forget),
            ("moved", Code::NotFound, None, Forget),
            ("closed to comments", Code::Locked, None, LeaveOut(Skip::Locked)),
            ("too many comments", Code::TooLong, None, LeaveOut(Skip::Unreadable)),
            ("a rate limit", Code::RateLimited, None, TryPastRateLimit),
            ("a rate limit, and an expired claim", Code::RateLimited, Some(Stage::Held), TryPastRateLimit),
            ("a rate limit in the middle of a claim", Code::RateLimited, Some(Stage::Claiming), SetAside),
            ("a server error", Code::Unavailable, None, SetAside),
        ] {
            let ours = stage.map(|stage| Claim { stage, ..claim(1, "chat") });
            assert_eq!(after_failure(&Error::new(code, "no"), ours.as_ref()), expected, "{name}");
        }
    }
}
