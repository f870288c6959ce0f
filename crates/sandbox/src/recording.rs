//! Writes exchanges down for `cargo xtask contract`, if a variable names a folder for them.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::Path;

use http::{Method, StatusCode};
use serde_json::{Value, json};
use url::{Position, Url};

use crate::{Request, Response};

const FOLDER_VARIABLE: &str = "SANDBOX_RECORD";

pub(crate) fn record_github(request: &Request, response: &Response) {
    record("github", || {
        json!({
            "method": request.method, "target": request.target, "request": request.body, "status": response.status,
            "response": response.body,
        })
    });
}

/// An exchange of the plugin with a real Gitea. Anything that is not for Gitea's API is left out.
pub fn record_gitea(method: &Method, url: &Url, sent: Option<&Value>, status: StatusCode, answer: &[u8]) {
    let Some((_, target)) = url[Position::BeforePath..].split_once("/api/v1/") else { return };
    record("gitea", || {
        json!({
            "method": method.as_str(), "target": format!("/{target}"), "request": sent, "status": status.as_u16(),
            "response": serde_json::from_slice::<Value>(answer).unwrap_or_default().to_string(),
        })
    });
}

fn record(forge: &str, exchange: impl FnOnce() -> Value) {
    let Some(folder) = std::env::var_os(FOLDER_VARIABLE) else { return };
    let folder = Path::new(&folder).join(forge);
    let file = folder.join(format!("{}-{:?}.jsonl", std::process::id(), std::thread::current().id()));
    fs::create_dir_all(&folder)
        .and_then(|()| OpenOptions::new().create(true).append(true).open(file))
        .and_then(|mut file| file.write_all(format!("{}\n", exchange()).as_bytes()))
        .expect("the folder for recordings is writable");
}
