//! The ways to sign a request: with a token that Hermes hands us, as a GitHub App, or by handing Hermes the request.

use std::collections::HashMap;

use http::header::AUTHORIZATION;
use http::{HeaderName, HeaderValue, StatusCode};
use rules::model::{APP_KEY_VARIABLE, PLUGIN, digest};
use rules::settings::{AuthMethod, Settings};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::app::App;
use crate::edges::{HttpRequest, HttpResponse, Question};
use crate::env::Env;
use crate::error::{Code, Error, Result};

pub enum Credential {
    Token(SecretString),
    App(App),
    Oauth,
}

impl Credential {
    pub fn fetch(env: &Env<'_>, settings: &Settings) -> Result<Self> {
        match settings.sign_in.method {
            AuthMethod::Pat => Self::fetch_token(env, settings),
            AuthMethod::Oauth => Ok(Self::Oauth),
            AuthMethod::App => {
                let key: Option<String> = env.host.ask(&Question::Secret { name: APP_KEY_VARIABLE })?;
                App::new(settings, &key.unwrap_or_default()).map(Self::App)
            }
        }
    }

    fn fetch_token(env: &Env<'_>, settings: &Settings) -> Result<Self> {
        let forge = settings.site.forge;
        let name = forge.token_variable();
        let secret: Option<String> = env.host.ask(&Question::Secret { name })?;
        let token = secret.as_deref().unwrap_or_default().trim().trim_matches(['"', '\'']);
        let token = token.strip_prefix("Bearer ").or(token.strip_prefix("token ")).unwrap_or(token);
        let problem = match token {
            "" => "is not set",
            _ if !token.chars().all(|c| c.is_ascii_graphic()) => "holds spaces or other characters that no token has",
            _ => return Ok(Self::Token(token.into())),
        };
        let hint = format!(
            "Run `hermes issues setup` in a terminal, or `hermes config set {name} TOKEN`. \
             If the repository is not on {forge}, change the setting `forge`."
        );
        Err(Error::new(Code::MissingToken, format!("the {forge} token ({name}) {problem}")).hint(hint))
    }

    /// A token that lasts. An App's are known by their form.
    pub fn token(&self) -> Option<&SecretString> {
        match self {
            Self::Token(token) => Some(token),
            Self::App(_) | Self::Oauth => None,
        }
    }

    pub async fn token_for_git(&self, env: &Env<'_>) -> Result<SecretString> {
        match self {
            Self::Token(token) => Ok(token.clone()),
            Self::App(app) => app.token(env).await,
            Self::Oauth => Err(Error::new(Code::InvalidSetting, "git needs a token, and OAuth gives none")),
        }
    }

    /// Tells credentials apart without revealing one.
    pub fn fingerprint(&self) -> Option<String> {
        match self {
            Self::App(app) => Some(app.fingerprint()),
            _ => self.token().map(|token| digest(&[token.expose_secret()])),
        }
    }

    pub fn how_to_renew(&self) -> String {
        match self {
            Self::Token(_) => "Make a new token, and store it with `hermes issues setup --new-token`.".into(),
            Self::App(_) => "Check the App's installation on GitHub.".into(),
            Self::Oauth => format!("Sign in again: `hermes auth add {PLUGIN}:github`."),
        }
    }

    pub async fn send(&self, env: &Env<'_>, request: HttpRequest) -> Result<HttpResponse> {
        match self {
            Self::Token(token) => send_with_token(env, request, token).await,
            Self::App(app) => Box::pin(app.send(env, request)).await,
            Self::Oauth => through_hermes(env, &request),
        }
    }
}

/// `token` must be printable ASCII.
pub(super) async fn send_with_token(
    env: &Env<'_>,
    mut request: HttpRequest,
    token: &SecretString,
) -> Result<HttpResponse> {
    let mut bearer = HeaderValue::try_from(format!("Bearer {}", token.expose_secret())).expect("it was checked");
    bearer.set_sensitive(true);
    request.headers.insert(AUTHORIZATION, bearer);
    env.transport.send(request).await
}

fn through_hermes(env: &Env<'_>, request: &HttpRequest) -> Result<HttpResponse> {
    #[derive(Deserialize)]
    struct Answer {
        status: u16,
        headers: HashMap<String, String>,
        body: String,
    }
    let headers = request.headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap_or_default()));
    let question = Question::OauthRequest {
        method: request.method.as_str(),
        url: request.url.as_str(),
        headers: headers.collect(),
        json: request.body.as_ref(),
        timeout: request.timeout.as_secs_f64(),
    };
    let unanswered = |error: Error| if error.code == Code::Unavailable { error.uncertain() } else { error };
    let answer: Answer = env.host.ask(&question).map_err(unanswered)?;
    let headers = answer.headers.into_iter();
    Ok(HttpResponse {
        status: StatusCode::from_u16(answer.status).unwrap_or(StatusCode::BAD_GATEWAY),
        headers: headers
            .filter_map(|(name, value)| HeaderName::try_from(name).ok().zip(value.try_into().ok()))
            .collect(),
        body: answer.body.into_bytes(),
    })
}
