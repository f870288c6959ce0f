//! Goes on to the next issue when one fails.

use rules::model::IssueKey;
use rules::setback::Failures;

use crate::env::Env;
use crate::error::{Error, Result};

/// Records a failure on one issue of several. It fails itself if the call should give up.
pub fn set_aside(env: &Env<'_>, failures: &mut Failures, issue: &IssueKey, error: Error) -> Result<()> {
    let earlier = env.write(|tx| {
        let earlier = tx.setback(issue)?;
        // The courier has counted the failure of a write that it keeps.
        if !error.queued {
            tx.add_setback(issue, &error)?;
        }
        Ok(earlier)
    })?;
    let warning = format!("{issue} is set aside for now: {error}");
    failures.add(Error { queued: false, ..error }, earlier.as_ref())?;
    env.warn(warning);
    Ok(())
}
