//! Stands between the profiles and a site. It notes each request, and makes trouble on order.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use hermes_issues_core::HttpTransport;
use hermes_issues_core::edges::{HttpRequest, HttpResponse, LocalFuture, Transport};
use hermes_issues_core::error::{Code, Error};
use jiff::{SignedDuration, Timestamp};

use crate::harness::*;

pub enum Trouble {
    /// The request does not get through.
    Status(u16),
    /// The request is carried out, and then the connection drops.
    LostAnswer,
    /// Something happens just before the request gets through.
    Meanwhile(Box<dyn FnOnce() + Send>),
    /// The real answer is changed.
    Garbled(fn(&mut Value)),
}

pub struct Proxy {
    site: Arc<dyn Site>,
    /// Each with the `METHOD end-of-path` of the one request that it hits.
    troubles: Mutex<Vec<(String, Trouble)>>,
    requests: Mutex<Vec<HttpRequest>>,
    largest_page: Mutex<Option<usize>>,
}

impl Proxy {
    pub fn to(site: Arc<dyn Site>) -> Self {
        Self { site, troubles: Mutex::default(), requests: Mutex::default(), largest_page: Mutex::default() }
    }

    pub fn once(&self, on: &str, trouble: Trouble) {
        self.troubles.lock().unwrap().push((on.into(), trouble));
    }

    pub fn requests_during(&self, act: impl FnOnce()) -> Vec<HttpRequest> {
        self.requests.lock().unwrap().clear();
        act();
        std::mem::take(&mut self.requests.lock().unwrap())
    }

    /// From now on lists come as from Gitea 1.26 or Forgejo, where a request that names no page gets the first.
    /// `largest` is the server's setting `MAX_RESPONSE_ITEMS`.
    pub fn page_every_list(&self, largest: usize) {
        *self.largest_page.lock().unwrap() = Some(largest);
    }

    async fn send_paged(http: &HttpTransport, mut request: HttpRequest, largest: usize) -> Exchange {
        let (paging, others): (Vec<_>, Vec<_>) =
            request.url.query_pairs().into_owned().partition(|(name, _)| name == "page" || name == "limit");
        let asked = |wanted| paging.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.parse().unwrap());
        let page: usize = asked("page").unwrap_or(1);
        let limit: usize = asked("limit").unwrap_or(30).min(largest);
        let paging = [("page", page.to_string()), ("limit", limit.to_string())];
        request.url.query_pairs_mut().clear().extend_pairs(others).extend_pairs(paging);

        // These come whole from every version so far. The next one may page them too.
        let path = request.url.path().to_owned();
        let ends = ["/assignees", "/teams", "/comments"];
        let is_never_paged = ends.iter().any(|end| path.ends_with(end)) && !path.ends_with("/issues/comments")
            || path.contains("/issues/") && path.ends_with("/labels");
        let response = http.send(request).await?;
        match serde_json::from_slice::<Vec<Value>>(&response.body) {
            Ok(whole) if is_never_paged => {
                let entries: Value = whole.into_iter().skip((page - 1) * limit).take(limit).collect();
                Ok(HttpResponse { body: entries.to_string().into_bytes(), ..response })
            }
            _ => Ok(response),
        }
    }

    fn take_trouble(&self, request: &HttpRequest) -> Option<Trouble> {
        let mut troubles = self.troubles.lock().unwrap();
        let place = troubles.iter().position(|(on, _)| {
            let (method, end) = on.split_once(' ').unwrap();
            request.method == method && request.url.path().ends_with(end)
        })?;
        Some(troubles.remove(place).1)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let left: Vec<_> = self.troubles.get_mut().unwrap().iter().map(|(on, _)| on).collect();
        assert!(left.is_empty() || std::thread::panicking(), "no request met the trouble on {left:?}");
    }
}

impl Surroundings for Proxy {
    fn now(&self) -> Timestamp {
        self.site.now()
    }

    fn wait(&self, duration: SignedDuration) {
        self.site.wait(duration);
    }

    fn send<'a>(&'a self, http: &'a HttpTransport, request: HttpRequest) -> LocalFuture<'a, Exchange> {
        assert_eq!(request.url.host_str(), Some("127.0.0.1"), "a request left this machine");
        self.requests.lock().unwrap().push(request.clone());
        let request = HttpRequest { timeout: Duration::from_secs(60), ..request };
        Box::pin(async move {
            let largest_page = self.largest_page.lock().unwrap().filter(|_| request.method == "GET");
            match self.take_trouble(&request) {
                None => match largest_page {
                    Some(largest) => Self::send_paged(http, request, largest).await,
                    None => http.send(request.clone()).await.inspect(|HttpResponse { status, body, .. }| {
                        hermes_issues_sandbox::record_gitea(
                            &request.method,
                            &request.url,
                            request.body.as_ref(),
                            *status,
                            body,
                        );
                    }),
                },
                Some(Trouble::Status(status)) => {
                    let status = status.try_into().unwrap();
                    Ok(HttpResponse { status, headers: Default::default(), body: b"<html>".to_vec() })
                }
                Some(Trouble::LostAnswer) => {
                    http.send(request).await?;
                    Err(Error::new(Code::Unavailable, "the connection dropped").hint("Try again.").uncertain())
                }
                Some(Trouble::Meanwhile(act)) => {
                    std::thread::spawn(act).join().unwrap();
                    http.send(request).await
                }
                Some(Trouble::Garbled(change)) => {
                    let response = http.send(request).await?;
                    let mut answer = serde_json::from_slice(&response.body).unwrap();
                    change(&mut answer);
                    Ok(HttpResponse { body: answer.to_string().into_bytes(), ..response })
                }
            }
        })
    }
}
