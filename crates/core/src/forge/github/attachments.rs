//! Attachments, for which GitHub has no route. The HTML of a text has a signed address for each image, which needs no
//! token. Other files can be had only from a public repository.

use async_trait::async_trait;
use rules::model::{Attachment, Download, IssueKey, TextId};
use url::Url;

use super::GitHub;
use crate::error::Result;
use crate::forge::Attachments;
use crate::forge::http::SignIn;

#[async_trait(?Send)]
impl Attachments for GitHub<'_> {
    async fn attached_files(&self, _: &IssueKey) -> Result<Vec<Attachment>> {
        Ok(Vec::new())
    }

    async fn download(&self, place: &IssueKey, attachment: &Attachment) -> Result<Download> {
        let Ok(url) = Url::parse(&attachment.url) else { return Ok(Download::Missing) };
        if !self.is_githubs(place, &url)? {
            return Ok(Download::OnAnotherHost);
        }
        let signed = self.signed_address(place, attachment.to, &url).await?;
        self.http.download_attachment(signed.unwrap_or(url), SignIn::Anonymous).await
    }
}

impl GitHub<'_> {
    fn is_githubs(&self, place: &IssueKey, url: &Url) -> Result<bool> {
        let page = self.http.env.settings()?.site.link_to(place);
        let is_on_site = Url::parse(&page).is_ok_and(|page| page.origin() == url.origin());
        let is_image_host = url.host_str().is_some_and(|host| host.ends_with("user-images.githubusercontent.com"));
        Ok(is_on_site || is_image_host && url.scheme() == "https")
    }

    /// The two addresses of one image share its UUID, with which the plain one ends.
    async fn signed_address(&self, place: &IssueKey, text: TextId, plain: &Url) -> Result<Option<Url>> {
        let route = match text {
            TextId::Body => format!("/issues/{}", place.number.0),
            TextId::Comment(id) => format!("/issues/comments/{}", id.0),
            TextId::Review(id) => format!("/pulls/{}/reviews/{id}", place.number.0),
            TextId::LineComment(id) => format!("/pulls/comments/{id}"),
        };
        let answer = self.http.get_as(self.repo_url(&place.repo, &route), "application/vnd.github.full+json").await?;
        let uuid = plain.path().rsplit('/').next().unwrap_or_default();
        for source in answer["body_html"].as_str().unwrap_or_default().split(" src=\"").skip(1) {
            let address = source.split('"').next().unwrap_or_default().replace("&amp;", "&");
            if let Ok(signed) = Url::parse(&address)
                && signed.path().contains(uuid)
                && signed.query_pairs().any(|(name, _)| name == "jwt")
                && self.is_githubs(place, &signed)?
            {
                return Ok(Some(signed));
            }
        }
        Ok(None)
    }
}
