//! The writes that are the same request on every forge.

use http::Method;
use rules::change::{Applied, PullEdit};
use rules::settings::HumanReviewer;
use serde::de::IgnoredAny;
use serde_json::json;
use url::Url;

use super::client::{Client, Repeat};
use crate::error::Result;

impl Client<'_> {
    pub async fn edit_pull(&self, pull: Url, edit: PullEdit<'_>) -> Result<Applied> {
        let mut fields = json!({});
        if let Some(title) = edit.title {
            fields["title"] = title.into();
        }
        if let Some((text, marker)) = edit.description {
            fields["body"] = (text.with_marker(marker) + edit.added_below).into();
        }
        self.request::<IgnoredAny>(Method::PATCH, pull, fields, Repeat::Harmless).await?;
        Ok(Applied::Done)
    }

    pub async fn request_review(&self, mut pull: Url, from: &HumanReviewer) -> Result<Applied> {
        pull.set_path(&format!("{}/requested_reviewers", pull.path()));
        let body = match from {
            HumanReviewer::Person(login) => json!({"reviewers": [login]}),
            HumanReviewer::Team(name) => json!({"team_reviewers": [name]}),
        };
        self.request::<IgnoredAny>(Method::POST, pull, body, Repeat::Harmless).await?;
        Ok(Applied::Done)
    }

    /// An account has each kind of reaction once, however often it is sent.
    pub async fn acknowledge(&self, mut comment: Url) -> Result<Applied> {
        comment.set_path(&format!("{}/reactions", comment.path()));
        self.request::<IgnoredAny>(Method::POST, comment, json!({"content": "+1"}), Repeat::Harmless).await?;
        Ok(Applied::Done)
    }
}
