//! Attachments. Gitea lists them beside each text, and gives one out by its UUID to a token that may see the issue.

use async_trait::async_trait;
use rules::model::{Attachment, CommentId, Download, IssueKey, TextId};
use serde::Deserialize;
use url::Url;

use super::Gitea;
use crate::error::Result;
use crate::forge::http::SignIn;
use crate::forge::{Attachments, or_default};

/// An issue or a comment.
#[derive(Deserialize)]
struct Text {
    id: CommentId,
    #[serde(default, deserialize_with = "or_default")]
    assets: Vec<Asset>,
}

#[derive(Deserialize)]
struct Asset {
    name: String,
    uuid: String,
}

#[async_trait(?Send)]
impl Attachments for Gitea<'_> {
    async fn attached_files(&self, place: &IssueKey) -> Result<Vec<Attachment>> {
        let issue: Text = self.get(self.issue_url(place, "")).await?;
        let comments: Vec<Text> = self.list_of_issue(place, "/comments").await?;
        let comments = comments.into_iter().map(|comment| (TextId::Comment(comment.id), comment));
        let mut files = Vec::new();
        for (to, text) in [(TextId::Body, issue)].into_iter().chain(comments) {
            for Asset { name, uuid } in text.assets {
                files.push(Attachment { to, name, url: format!("/attachments/{uuid}") });
            }
        }
        Ok(files)
    }

    /// Only the UUID is taken from the address. The server's own name for itself need not be the one in `api_url`.
    async fn download(&self, _: &IssueKey, attachment: &Attachment) -> Result<Download> {
        let site = self.settings.site.gitea_address();
        let is_elsewhere = Url::parse(&attachment.url).is_ok_and(|url| url.origin() != self.http.base.origin());
        let not_here = if is_elsewhere { Download::OnAnotherHost } else { Download::Missing };
        let is_uuid = |text: &&str| text.len() == 36 && text.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
        let Some(uuid) = attachment.url.rsplit_once("attachments/").map(|(_, rest)| rest).filter(is_uuid) else {
            return Ok(not_here);
        };
        let url = Url::parse(&format!("{site}/attachments/{uuid}")).expect("a URL with a plain path after it is a URL");
        Ok(match self.http.download_attachment(url, SignIn::WithToken).await? {
            Download::Missing => not_here,
            found => found,
        })
    }
}
