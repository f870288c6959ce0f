//! The real network: one pooled client for the process.

use std::error::Error as _;
use std::time::Duration;

use once_cell::sync::OnceCell;

use crate::edges::{HttpRequest, HttpResponse, LocalFuture, Transport};
use crate::error::{Code, Error, Result};

/// Shorter than any server's, so that a write rarely meets a connection just as it closes.
const IDLE_CONNECTION: Duration = Duration::from_secs(25);

/// Above the largest real answer: a page of a hundred comments of the greatest length.
const BODY_LIMIT_MIB: usize = 32;

#[derive(Default)]
pub struct HttpTransport {
    secure: OnceCell<reqwest::Client>,
    /// Plain HTTP carries the token in the clear. It is for loopback or a home network, so it must not meet a proxy.
    plain: OnceCell<reqwest::Client>,
}

impl HttpTransport {
    fn client(&self, scheme: &str) -> reqwest::Result<&reqwest::Client> {
        let builder = || {
            // Fails only if it is installed already.
            #[expect(
                deprecated,
                reason = "ring has no post-quantum key exchange, but users compile it sooner than aws-lc"
            )]
            let _ = rustls::crypto::ring::default_provider().install_default();
            reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).pool_idle_timeout(IDLE_CONNECTION)
        };
        match scheme {
            "http" => self.plain.get_or_try_init(|| builder().no_proxy().tls_certs_only([]).build()),
            _ => self.secure.get_or_try_init(|| builder().build()),
        }
    }

    /// `None` if the body is past the limit.
    async fn exchange(&self, request: HttpRequest) -> reqwest::Result<Option<HttpResponse>> {
        let client = self.client(request.url.scheme())?;
        let mut builder = client.request(request.method, request.url).headers(request.headers).timeout(request.timeout);
        if let Some(body) = request.body {
            builder = builder.header("content-type", "application/json").body(body.to_string());
        }
        let mut response = builder.send().await?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            if body.len() + chunk.len() > BODY_LIMIT_MIB << 20 {
                return Ok(None);
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Some(HttpResponse { status: response.status(), headers: response.headers().clone(), body }))
    }
}

impl Transport for HttpTransport {
    fn send(&self, request: HttpRequest) -> LocalFuture<'_, Result<HttpResponse>> {
        let (origin, timeout) = (request.url.origin().ascii_serialization(), request.timeout);
        Box::pin(async move {
            match self.exchange(request).await {
                Ok(Some(response)) => Ok(response),
                Ok(None) => Err(Error::unreadable(format!("the answer from {origin} is over {BODY_LIMIT_MIB} MiB"))),
                Err(failure) => Err(unreachable_host(&origin, timeout, &failure)),
            }
        })
    }
}

fn unreachable_host(origin: &str, timeout: Duration, failure: &reqwest::Error) -> Error {
    let cause = std::iter::successors(failure.source(), |&cause| cause.source()).last();
    let message = match cause {
        _ if failure.is_timeout() => format!("{origin} did not answer in {:.0} s", timeout.as_secs_f32()),
        Some(cause) => format!("cannot reach {origin}: {cause}"),
        None => format!("cannot reach {origin}"),
    };
    let error = Error::new(Code::Unavailable, message)
        .hint("Try again in a few minutes. If it lasts, check the network and the setting `api_url`.");
    if failure.is_connect() || failure.is_builder() { error } else { error.uncertain() }
}
