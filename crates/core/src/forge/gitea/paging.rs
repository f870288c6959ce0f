//! Reads. Gitea has no ETags, and only some of its lists have links or a true count.

use http::Method;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::Gitea;
use crate::edges::HttpResponse;
use crate::error::{Code, Error, Result};
use crate::forge::http::{Call, Repeat};

/// What we ask for. A server may be set to give fewer, so a short page is not always the last.
pub const PAGE_SIZE: usize = 50;
pub const MOST_PAGES: usize = 2000;

pub struct Page<T> {
    pub items: Vec<T>,
    /// Of the whole list, with entries that the token may not see.
    pub total: Option<usize>,
}

impl Gitea<'_> {
    pub(super) async fn fetch(&self, url: &Url) -> Result<HttpResponse> {
        let call = Call { method: Method::GET, url: url.clone(), body: None, etag: None, repeat: Repeat::Harmless };
        self.http.send(&call).await
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, url: Url) -> Result<T> {
        serde_json::from_slice(&self.fetch(&url).await?.body).map_err(|_| self.http.unreadable(&url))
    }

    /// For a list that comes whole when no page is named: comments, a timeline, labels, assignees and teams.
    pub(super) async fn whole_list<T: DeserializeOwned>(&self, url: Url) -> Result<Vec<T>> {
        Ok(self.get::<Option<Vec<T>>>(url).await?.unwrap_or_default())
    }

    /// The first is 1.
    pub(super) async fn page<T: DeserializeOwned>(&self, list: &Url, number: usize) -> Result<Page<T>> {
        if number > MOST_PAGES {
            let problem = format!("{} has over {} entries", list.path(), MOST_PAGES * PAGE_SIZE);
            return Err(Error::new(Code::TooLong, problem).hint("Narrow the queue with the setting `queue_label`."));
        }
        let mut url = list.clone();
        url.query_pairs_mut().append_pair("limit", &PAGE_SIZE.to_string()).append_pair("page", &number.to_string());
        let response = self.fetch(&url).await?;
        let items: Option<Vec<T>> = serde_json::from_slice(&response.body).map_err(|_| self.http.unreadable(&url))?;
        let total = response.header("x-total-count").and_then(|total| total.parse().ok());
        Ok(Page { items: items.unwrap_or_default(), total })
    }

    /// Not for a timeline or a combined status, whose counts are those of one page.
    pub(super) async fn all_pages<T: DeserializeOwned>(&self, list: Url) -> Result<Vec<T>> {
        let mut items = Vec::new();
        for number in 1.. {
            let page = self.page(&list, number).await?;
            // Gitea drops what we may not see after it has cut the page, so even an empty one may have a successor.
            let is_past_end = page.items.is_empty() && page.total.is_none_or(|total| number * PAGE_SIZE >= total);
            items.extend(page.items);
            if is_past_end || page.total.is_some_and(|total| items.len() >= total) {
                break;
            }
        }
        Ok(items)
    }

    /// Asks once in a call. `None` if the token may not ask, or there is no such thing.
    pub(super) async fn ask_once<T: DeserializeOwned>(&self, url: Url, paging: Paging) -> Result<Option<T>> {
        if !self.answers.borrow().contains_key(&url) {
            let asked = match paging {
                Paging::Whole => self.get(url.clone()).await,
                Paging::Paged => self.all_pages::<Value>(url.clone()).await.map(Value::from),
            };
            let answer = match asked {
                Ok(answer) => Some(answer),
                Err(error) if matches!(error.status, Some(403 | 404)) => None,
                Err(error) => return Err(error),
            };
            self.answers.borrow_mut().insert(url.clone(), answer);
        }
        match &self.answers.borrow()[&url] {
            Some(answer) => T::deserialize(answer).map(Some).map_err(|_| self.http.unreadable(&url)),
            None => Ok(None),
        }
    }

    /// Asks once in a call, for something that every token which may see the repository may see.
    pub(super) async fn get_once<T: DeserializeOwned>(&self, url: Url) -> Result<T> {
        match self.ask_once(url.clone(), Paging::Whole).await? {
            Some(answer) => Ok(answer),
            // Asked again for the sake of Gitea's own error.
            None => self.get(url).await,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Paging {
    Whole,
    Paged,
}
