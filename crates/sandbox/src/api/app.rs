//! A GitHub App's sign-in. A JWT's claims are checked here, and its signature by a test with another library.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{Answer, Request, Response};
use crate::world::{APP, APP_ID, World, owner_of};

const INSTALLATION: &str = "77";
const TOKEN_START: &str = "ghs_sandboxsandboxsandbox";
const TOKEN_LASTS: SignedDuration = SignedDuration::from_hours(1);

impl World {
    /// Whose token it is. An App's ends in the second at which it expires.
    pub(crate) fn user_of<'t>(&self, token: &'t str) -> Option<&'t str> {
        match token.strip_prefix(TOKEN_START) {
            Some(end) => end.parse().is_ok_and(|end: i64| self.now().as_second() < end).then_some(APP),
            None => owner_of(token),
        }
    }

    /// `None` for a request that is not one of the App's own.
    pub(super) fn app_api(&mut self, request: &Request, route: &[&str]) -> Option<Answer> {
        let answer = match route {
            ["app"] => Response::json(200, self.app_json(APP.trim_end_matches("[bot]"))),
            ["repos", _, _, "installation"] if !self.repo().has_app => Response::not_found(),
            ["repos", _, _, "installation"] => Response::json(200, self.installation_json(INSTALLATION)),
            ["app", "installations", INSTALLATION, "access_tokens"] => {
                let end: Timestamp = self.stamp() + TOKEN_LASTS;
                Response::json(201, json!({"token": format!("{TOKEN_START}{}", end.as_second()), "expires_at": end}))
            }
            _ => return None,
        };
        Some(self.check_jwt(request.token()).map(|()| answer))
    }

    fn check_jwt(&mut self, jwt: &str) -> Result<(), Response> {
        let claims = jwt.split('.').nth(1).and_then(|part| BASE64_URL_SAFE_NO_PAD.decode(part).ok());
        let claims: Value = claims.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
        let from_now = |claim: &str| claims[claim].as_i64().unwrap_or(0) - self.now().as_second();
        let problem = if claims["iss"] != APP_ID {
            "A JSON web token could not be decoded"
        } else if from_now("iat") > 0 {
            "'Issued at' claim ('iat') must be an Integer representing the time that the assertion was issued"
        } else if !(1..=600).contains(&from_now("exp")) {
            "'Expiration time' claim ('exp') must be a numeric value representing the future time at which the assertion expires"
        } else {
            self.last_jwt = jwt.into();
            return Ok(());
        };
        Err(Response::error(401, problem))
    }
}
