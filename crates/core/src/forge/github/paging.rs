//! Reads. Each is conditional: GitHub is always asked, and an unchanged answer costs no quota.

use std::collections::HashSet;
use std::marker::PhantomData;

use async_trait::async_trait;
use http::Method;
use jiff::SignedDuration;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::edges::HttpResponse;
use crate::error::{Code, Error, Result};
use crate::forge::http::{Call, Client, Repeat};
use crate::forge::{Pager, Pages, converted};

const PAGE_SIZE: usize = 100;
const MOST_PAGES: usize = 1000;
/// Of a list that is held in memory whole.
const LIST_LIMIT_MIB: usize = 128;
/// Later pages of issues can be reached only by GitHub's own links.
const LAST_NUMBERED_PAGE: usize = 99;
/// Part of each cache key. Raise it when a wire type gains a field, or an old copy would be read without that field.
const CACHE_SHAPE: &str = "5";
const KEEP_UNUSED: SignedDuration = SignedDuration::from_hours(24);

/// Only the fields that we read are kept, not GitHub's whole answer.
#[derive(Serialize, Deserialize)]
struct Answer<T> {
    etag: Option<String>,
    next: Option<String>,
    /// Of the answer as GitHub sent it.
    bytes: usize,
    value: T,
}

/// A place in a paged list.
pub struct Cursor {
    first: Url,
    next: Option<Url>,
    pages_read: HashSet<Url>,
    bytes_read: usize,
}

impl Cursor {
    pub fn new(mut url: Url) -> Self {
        url.query_pairs_mut().append_pair("per_page", &PAGE_SIZE.to_string());
        Self { first: url.clone(), next: Some(url), pages_read: HashSet::new(), bytes_read: 0 }
    }

    fn next_by_number(&self) -> Option<Url> {
        if self.pages_read.len() >= LAST_NUMBERED_PAGE {
            return None;
        }
        let mut url = self.first.clone();
        url.query_pairs_mut().append_pair("page", &(self.pages_read.len() + 1).to_string());
        Some(url)
    }
}

/// A page of a list, bare or in an envelope.
pub trait Page: Serialize + DeserializeOwned {
    type Item;

    fn items(&mut self) -> &mut Vec<Self::Item>;

    /// With those that were dropped on reading.
    fn items_sent(&mut self) -> usize {
        self.items().len()
    }
}

impl<T: Serialize + DeserializeOwned> Page for Vec<T> {
    type Item = T;

    fn items(&mut self) -> &mut Vec<T> {
        self
    }
}

/// A list whose pages are of type `P`.
struct List<'c, P> {
    http: &'c Client<'c>,
    cursor: Cursor,
    page: PhantomData<P>,
}

#[async_trait(?Send)]
impl<P: Page<Item: Into<Model>>, Model> Pager<Model> for List<'_, P> {
    async fn next_page(&mut self) -> Result<Option<Vec<Model>>> {
        Ok(self.http.next_page::<P>(&mut self.cursor).await?.map(converted))
    }
}

pub fn pages<'c, P: Page<Item: Into<Model>> + 'c, Model>(http: &'c Client<'c>, url: Url) -> Pages<'c, Model> {
    Box::new(List::<P> { http, cursor: Cursor::new(url), page: PhantomData })
}

impl Client<'_> {
    pub async fn get<T: Serialize + DeserializeOwned>(&self, url: Url) -> Result<T> {
        Ok(self.conditional(url, |_| true).await?.value)
    }

    pub async fn next_page<P: Page>(&self, cursor: &mut Cursor) -> Result<Option<Vec<P::Item>>> {
        let Some(url) = cursor.next.take() else { return Ok(None) };
        if !cursor.pages_read.insert(url.clone()) {
            return Err(Error::unreadable(format!("the list {} leads back to a page that it has shown", url.path())));
        }
        if cursor.pages_read.len() > MOST_PAGES {
            return Err(Error::new(
                Code::TooLong,
                format!("{} has over {} entries", url.path(), MOST_PAGES * PAGE_SIZE),
            )
            .hint("Narrow the queue with the setting `queue_label`."));
        }
        // A full last page can gain a successor and still be "not modified": ask for that, or else keep no copy.
        let may_grow = |page: &mut Answer<P>| page.next.is_none() && page.value.items_sent() == PAGE_SIZE;
        let successor = cursor.next_by_number();
        let mut page = self.conditional(url.clone(), |page| successor.is_some() || !may_grow(page)).await?;
        cursor.bytes_read += page.bytes;
        cursor.next = match page.next.clone() {
            Some(next) => Some(self.given_url(&url, &next)?),
            None if may_grow(&mut page) => successor,
            None => None,
        };
        Ok(Some(std::mem::take(page.value.items())))
    }

    pub async fn all_pages<P: Page>(&self, url: Url) -> Result<Vec<P::Item>> {
        let (mut cursor, mut items) = (Cursor::new(url), Vec::new());
        while let Some(page) = self.next_page::<P>(&mut cursor).await? {
            if cursor.bytes_read > LIST_LIMIT_MIB << 20 {
                let problem = format!("the list {} is over {LIST_LIMIT_MIB} MiB", cursor.first.path());
                return Err(Error::new(Code::TooLong, problem).hint("Leave that issue to a person."));
            }
            items.extend(page);
        }
        Ok(items)
    }

    async fn conditional<T>(&self, url: Url, keep: impl FnOnce(&mut Answer<T>) -> bool) -> Result<Answer<T>>
    where
        T: Serialize + DeserializeOwned,
    {
        // Two types may read one URL, and another version may keep other fields.
        let key =
            rules::model::digest(&[env!("CARGO_PKG_VERSION"), CACHE_SHAPE, std::any::type_name::<T>(), url.as_str()]);
        let known: Option<Answer<T>> = self.env.read(|tx| tx.cached(&key))?;
        let etag = known.as_ref().and_then(|known| known.etag.as_deref());
        let call = Call { method: Method::GET, url, body: None, etag, repeat: Repeat::Harmless };
        let response = self.send(&call).await?;
        let Call { url, .. } = call;
        if let Some(known) = known
            && response.status == 304
        {
            self.env.write(|tx| tx.keep_cached(&key, tx.now + KEEP_UNUSED, tx.now + KEEP_UNUSED / 2))?;
            return Ok(known);
        }
        let value = serde_json::from_slice(&response.body).map_err(|_| self.unreadable(&url))?;
        let mut answer = Answer {
            etag: response.header("etag").map(str::to_owned),
            next: next_link(&response),
            bytes: response.body.len(),
            value,
        };
        if answer.etag.is_some() && keep(&mut answer) {
            self.env.write(|tx| tx.cache(&key, &answer, tx.now + KEEP_UNUSED))?;
        }
        Ok(answer)
    }
}

fn next_link(response: &HttpResponse) -> Option<String> {
    // Split at `<`, since a URL may hold commas.
    let mut links = response.header("link")?.split('<').filter_map(|link| link.split_once('>'));
    links.find(|(_, relation)| relation.contains("rel=\"next\"")).map(|(url, _)| url.to_owned())
}
