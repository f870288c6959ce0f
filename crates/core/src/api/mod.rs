//! Request in, response out. This is all that the C boundary knows; `docs/internals/architecture.md` gives the JSON.

mod arguments;
mod board;
mod command;
mod hooks;
#[cfg(feature = "schema")]
pub mod manifest;
mod render;
mod slash;
mod tools;

use std::cell::RefCell;
use std::path::PathBuf;

use once_cell::sync::{Lazy, OnceCell};
use rules::model::{Repo, SessionId};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

use crate::app::{guided_setup, launch, setup};
use crate::edges::{Clock, Host, SystemClock, Transport};
use crate::env::Env;
use crate::error::{Code, Error, Result};
use crate::forge::http::HttpTransport;
use crate::store::Store;
pub use crate::store::Stores;

/// Far above any real request, whose largest part is one comment or one reply's opening.
pub const REQUEST_LIMIT: usize = 4 * 1024 * 1024;

struct Request {
    data_dir: PathBuf,
    call: Call,
}

impl Request {
    /// In two passes, since `#[serde(flatten)]` would copy every value once more, and each model call waits on this.
    fn parse(request: &[u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Common {
            data_dir: PathBuf,
        }
        let Common { data_dir } = serde_json::from_slice(request)?;
        Ok(Self { data_dir, call: serde_json::from_slice(request)? })
    }
}

#[derive(Deserialize)]
#[serde(tag = "call", rename_all = "snake_case")]
enum Call {
    Version,
    Tool {
        name: String,
        args: Value,
        session_id: Option<SessionId>,
    },
    IsOffered {
        name: String,
    },
    Hook(Box<hooks::Hook>),
    Slash {
        text: String,
    },
    Command {
        argv: Vec<String>,
        terminal: Option<render::Terminal>,
    },
    Launch {
        queue: String,
    },
    Board(board::Request),
    /// A typed repository on GitHub as `owner/name`, or null.
    ReadRepo {
        text: String,
    },
    SettingsForRepo {
        text: String,
        settings: Value,
    },
    TokenWanted {
        settings: Value,
    },
    SetUpRunner {
        answers: guided_setup::Answers,
        terminal: Option<render::Terminal>,
    },
}

#[derive(Serialize)]
struct Response {
    result: Value,
    logs: Vec<String>,
}

/// What outlives a call. Of all this, only an entry of `stores` belongs to a profile.
pub struct Process<'a> {
    pub clock: &'a dyn Clock,
    pub transport: &'a dyn Transport,
    pub stores: &'a Stores,
}

/// Answers a request on the calling thread, with the real clock and network.
pub fn call(request: &[u8], host: &dyn Host) -> Vec<u8> {
    static RUNTIME: OnceCell<Runtime> = OnceCell::new();
    static TRANSPORT: Lazy<HttpTransport> = Lazy::new(HttpTransport::default);
    static STORES: Lazy<Stores> = Lazy::new(Stores::default);
    // One thread drives the sockets, so a caller that waits on Python or SQLite holds up no other caller's timeout.
    let runtime = RUNTIME.get_or_try_init(|| {
        Builder::new_multi_thread().worker_threads(1).thread_name("hermes-issues").enable_all().build()
    });
    let mut seed = [0; 8];
    match runtime
        .map_err(|cause| cause.to_string())
        .and_then(|runtime| getrandom::getrandom(&mut seed).map(|()| runtime).map_err(|cause| cause.to_string()))
    {
        Ok(runtime) => {
            let process = Process { clock: &SystemClock, transport: &*TRANSPORT, stores: &STORES };
            runtime.block_on(process.respond(request, host, u64::from_le_bytes(seed)))
        }
        Err(cause) => failure(
            Error::new(Code::Internal, format!("the system refused the library a resource: {cause}"))
                .hint("Restart Hermes."),
        ),
    }
}

/// The response to a request that could not be served at all.
pub fn failure(error: Error) -> Vec<u8> {
    json!({"failure": error, "logs": []}).to_string().into_bytes()
}

pub fn bad_request(problem: &str) -> Vec<u8> {
    failure(
        Error::new(Code::BadRequest, format!("the request to the library {problem}"))
            .hint("If it was not simply too large, run `hermes issues setup` and restart Hermes."),
    )
}

impl Process<'_> {
    /// `seed` makes this call's nonces, so it must differ from every other call's.
    pub async fn respond(&self, request: &[u8], host: &dyn Host, seed: u64) -> Vec<u8> {
        let Request { data_dir, call } = match Request::parse(request) {
            Ok(request) => request,
            Err(cause) => {
                return bad_request(&format!("cannot be read: {}", rules::text::line(&cause.to_string(), 200)));
            }
        };
        let store = self.stores.of(&data_dir);
        let logs = RefCell::default();
        let env = self.env(host, &store, &logs, seed);
        // Boxed, so that a hook does not pay for the size of a command's state.
        let result = match call {
            // `setup` sets the variable, which also makes cargo rebuild when file times would not.
            Call::Version => {
                json!({"version": env!("CARGO_PKG_VERSION"), "sources": option_env!("HERMES_ISSUES_SOURCES")})
            }
            Call::ReadRepo { text } => json!(Repo::parse(&text)),
            Call::SettingsForRepo { text, settings } => {
                outcome(Box::pin(setup::settings_for_repo(&env, &text, &settings)).await)
            }
            Call::TokenWanted { settings } => json!(setup::token_wanted(&settings)),
            Call::SetUpRunner { answers, terminal } => {
                let style = terminal.map_or(render::Style::Piped, render::Style::Terminal);
                outcome(Box::pin(guided_setup::set_up_runner(&env, answers)).await.map(
                    |finished| json!({"text": render::guided_setup(&finished, style), "is_ready": finished.is_ready()}),
                ))
            }
            Call::IsOffered { name } => tools::is_offered(&env, &name).into(),
            Call::Hook(hook) => hooks::run(&env, *hook).await,
            Call::Tool { name, args, session_id } => {
                let session = session_id.unwrap_or_default();
                outcome(Box::pin(tools::run(&env, &name, args, &session)).await)
            }
            Call::Slash { text } => Box::pin(slash::run(&env, &text)).await.into(),
            Call::Command { argv, terminal } => json!(Box::pin(command::run(&env, argv, terminal)).await),
            Call::Board(request) => Box::pin(board::run(&env, request)).await,
            Call::Launch { queue } if queue.is_empty() => {
                json!({"output": Box::pin(slash::scheduled_report(&env)).await, "passing": null, "lasting": null})
            }
            Call::Launch { queue } => json!(Box::pin(launch::launch(&env, &queue)).await),
        };
        serde_json::to_vec(&Response { result, logs: logs.take() }).expect("a response is plain data")
    }

    /// Runs the runner as `hermes issues run` does, but with a simulation's git and agents.
    #[cfg(feature = "simulation")]
    pub async fn run_runner_in(
        &self,
        workshop: &dyn crate::workshop::Workshop,
        data_dir: &std::path::Path,
        host: &dyn Host,
        seed: u64,
    ) -> Value {
        let store = self.stores.of(data_dir);
        let logs = RefCell::default();
        outcome(crate::app::runner::run_in(&self.env(host, &store, &logs, seed), workshop).await)
    }

    fn env<'e>(&'e self, host: &'e dyn Host, store: &'e Store, logs: &'e RefCell<Vec<String>>, seed: u64) -> Env<'e> {
        let rng = RefCell::new(fastrand::Rng::with_seed(seed));
        Env { host, clock: self.clock, transport: self.transport, store, rng, logs, settings: Default::default() }
    }
}

/// `{"ok": true, …}` or `{"ok": false, "error", "code", …}`.
fn outcome(result: Result<impl Serialize>) -> Value {
    #[derive(Serialize)]
    struct Outcome<T> {
        ok: bool,
        #[serde(flatten)]
        rest: T,
    }
    match result {
        Ok(rest) => json!(Outcome { ok: true, rest }),
        Err(rest) => json!(Outcome { ok: false, rest }),
    }
}
