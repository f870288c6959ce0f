//! A GitHub App's private key, and the short-lived JWT that it signs.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use rules::model::{APP_KEY_VARIABLE, digest};
use rules::settings::typed;
use rustls::SignatureScheme;
use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::Signer;
use secrecy::SecretString;
use serde_json::json;

use crate::error::{Code, Error, Result};

/// GitHub allows ten minutes. The rest is for a clock that is a little off, as is the early start.
const JWT_STARTS_EARLY: i64 = 60;
const JWT_LASTS: i64 = 540;

pub struct AppKey {
    signer: Box<dyn Signer>,
    /// Tells keys apart without revealing one.
    pub fingerprint: String,
}

impl AppKey {
    /// `secret` is the PEM, or its file's path. No error repeats it, since it may be a part of the key.
    pub fn read(secret: &str) -> Result<Self> {
        if secret.trim().is_empty() {
            return Err(unusable("is not set"));
        }
        let pem = match file_named_by(secret) {
            Some(file) => std::fs::read_to_string(file)
                .map_err(|cause| unusable(&format!("names a file that cannot be read ({})", cause.kind())))?,
            None => secret.to_owned(),
        };
        // A `.env` has its lines joined, or their ends written as `\n`.
        let body = pem.split("-----").nth(2).ok_or_else(|| unusable("is neither a PEM nor the full path of one"))?;
        let body: String = body.replace("\\n", "").replace("\\r", "").split_whitespace().collect();
        let der = BASE64_STANDARD.decode(&body).ok().and_then(|der| PrivateKeyDer::try_from(der).ok());
        let key = der.and_then(|der| any_supported_type(&der).ok());
        let signer = key.and_then(|key| key.choose_scheme(&[SignatureScheme::RSA_PKCS1_SHA256]));
        let signer = signer.ok_or_else(|| unusable("is not a whole RSA private key with no passphrase"))?;
        Ok(Self { signer, fingerprint: digest(&[&body]) })
    }

    pub fn jwt(&self, app_id: &str, now: Timestamp) -> Result<SecretString> {
        let header = json!({"alg": "RS256", "typ": "JWT"});
        let second = now.as_second();
        let claims = json!({"iat": second - JWT_STARTS_EARLY, "exp": second + JWT_LASTS, "iss": app_id});
        let message = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature = self.signer.sign(message.as_bytes()).map_err(|_| unusable("cannot sign"))?;
        Ok(format!("{message}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)).into())
    }
}

fn file_named_by(secret: &str) -> Option<PathBuf> {
    typed::file(secret, std::env::home_dir().unwrap_or_default())
}

fn unusable(why: &str) -> Error {
    Error::new(Code::MissingToken, format!("the App's key ({APP_KEY_VARIABLE}) {why}")).hint(
        "Generate a private key on the App's page. Give the path of that .pem file to `hermes issues setup --new-token`.",
    )
}
