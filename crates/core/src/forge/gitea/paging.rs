//! Reads. Gitea has no ETags, and only some of its lists have links or a true count.

use std::collections::HashSet;
use std::num::NonZeroU64;

use http::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;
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

pub fn page_url(list: &Url, number: usize) -> Url {
    let mut url = list.clone();
    url.query_pairs_mut().append_pair("limit", &PAGE_SIZE.to_string()).append_pair("page", &number.to_string());
    url
}

impl Gitea<'_> {
    pub(super) async fn fetch(&self, url: &Url) -> Result<HttpResponse> {
        if let Some(answer) = self.shared.get(url) {
            return Ok(answer);
        }
        let call = Call { method: Method::GET, url: url.clone(), body: None, etag: None, repeat: Repeat::Harmless };
        self.http.send(&call).await.inspect(|answer| self.shared.add(url, answer))
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, url: Url) -> Result<T> {
        serde_json::from_slice(&self.fetch(&url).await?.body).map_err(|_| self.http.unreadable(&url))
    }

    /// The first is 1.
    pub(super) async fn page<T: DeserializeOwned>(&self, list: &Url, number: usize) -> Result<Page<T>> {
        if number > MOST_PAGES {
            let problem = format!("{} has over {} entries", list.path(), MOST_PAGES * PAGE_SIZE);
            return Err(Error::new(Code::TooLong, problem).hint("Narrow the queue with the setting `queue_label`."));
        }
        let url = page_url(list, number);
        let response = self.fetch(&url).await?;
        let items: Option<Vec<T>> = serde_json::from_slice(&response.body).map_err(|_| self.http.unreadable(&url))?;
        let total = response.header("x-total-count").and_then(|total| total.parse().ok());
        Ok(Page { items: items.unwrap_or_default(), total })
    }

    /// Any list but a timeline or a combined status, whose counts are those of one page. Which lists a server pages
    /// depends on its version. One that it does not page comes whole each time, and so ends on its second page.
    pub(super) async fn all_pages<T: DeserializeOwned>(&self, list: Url) -> Result<Vec<T>> {
        let mut entries = Entries::default();
        let mut page_size = 1;
        for number in 1.. {
            let Page { items, total } = self.page(&list, number).await?;
            page_size = page_size.max(items.len());
            let is_last = if items.is_empty() {
                // Gitea drops what we may not see after it has cut the page, so an empty one may have a successor.
                total.is_none_or(|total| number * page_size >= total)
            } else {
                entries.add_page(items) == 0 || total.is_some_and(|total| entries.list.len() >= total)
            };
            if is_last {
                break;
            }
        }
        entries.read().map_err(|_| self.http.unreadable(&list))
    }

    /// Asks once in a call. `None` if the token may not ask, or there is no such thing.
    pub(super) async fn ask_once<T: DeserializeOwned>(&self, url: Url, shape: Shape) -> Result<Option<T>> {
        if !self.answers.borrow().contains_key(&url) {
            let asked = match shape {
                Shape::Object => self.get(url.clone()).await,
                Shape::List => self.all_pages::<Value>(url.clone()).await.map(Value::from),
            };
            let answer = match asked {
                Ok(answer) => Some(answer),
                Err(error) if matches!(error.status(), Some(403 | 404)) => None,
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
        match self.ask_once(url.clone(), Shape::Object).await? {
            Some(answer) => Ok(answer),
            // Asked again for the sake of Gitea's own error.
            None => self.get(url).await,
        }
    }

    /// As [`Self::get_once`], for a list.
    pub(super) async fn list_once<T: DeserializeOwned>(&self, url: Url) -> Result<Vec<T>> {
        match self.ask_once(url.clone(), Shape::List).await? {
            Some(list) => Ok(list),
            None => self.all_pages(url).await,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Shape {
    Object,
    List,
}

/// The entries of a list's pages so far, without those that a later page repeats.
#[derive(Default)]
pub struct Entries {
    list: Vec<Box<RawValue>>,
    seen: HashSet<Identity>,
}

#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Id(NonZeroU64),
    /// Of a commit, or of the stand-in that Gitea lists for an issue that we may not see.
    Text(String),
}

impl Identity {
    fn of(entry: &RawValue) -> Self {
        #[derive(Deserialize)]
        struct WithId {
            id: NonZeroU64,
        }
        match serde_json::from_str(entry.get()) {
            Ok(WithId { id }) => Self::Id(id),
            Err(_) => Self::Text(entry.get().to_owned()),
        }
    }
}

impl Entries {
    /// Gives how many were new.
    pub fn add_page(&mut self, page: Vec<Box<RawValue>>) -> usize {
        let before = self.list.len();
        self.list.extend(page.into_iter().filter(|entry| self.seen.insert(Identity::of(entry))));
        self.list.len() - before
    }

    pub fn has(&self, entry: &RawValue) -> bool {
        self.seen.contains(&Identity::of(entry))
    }

    pub fn read<T: DeserializeOwned>(&self) -> serde_json::Result<Vec<T>> {
        self.list.iter().map(|entry| serde_json::from_str(entry.get())).collect()
    }
}
