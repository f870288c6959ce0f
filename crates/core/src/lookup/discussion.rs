//! Reads an issue's comments, and finds out whose claims among them count.

use rules::lease::discussion::{Discussion, Thread, claim_authors};
use rules::model::IssueKey;

use crate::error::Result;
use crate::forge::Forge;

pub async fn read_discussion(forge: &dyn Forge, issue: &IssueKey) -> Result<Discussion> {
    let me = forge.me().await?;
    let comments = forge.comments(issue).await?;
    let read_at = forge.pace().now();
    let mut writers = Vec::new();
    for author in claim_authors(&comments) {
        if author == me || forge.may_claim(&issue.repo, author).await? {
            writers.push(author.clone());
        }
    }
    Ok(Discussion::new(comments, me.clone(), &writers, read_at))
}

pub async fn read_thread(forge: &dyn Forge, key: &IssueKey) -> Result<Thread> {
    let discussion = read_discussion(forge, key).await?;
    let issue = forge.issue(key).await?;
    Ok(Thread { key: key.clone(), issue, discussion })
}
