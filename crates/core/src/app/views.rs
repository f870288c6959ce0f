//! The read-only views that `/issues` and the command line share.

use rules::settings::{Queue, WorkerKind};
use rules::text;
use serde::Serialize;

use crate::api::render::{self, Style};
use crate::engine::{Worker, ledger};
use crate::env::Env;
use crate::error::{Error, Result};
use crate::forge::Patience;
use crate::views::claims::{ClaimView, claim_views};
use crate::views::queue::{Entry, Overview};
use crate::views::usage::{self, IssueUsage};
use crate::workers::copilot::{Line, Mode, Pipeline};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    List,
    Claimed,
    Usage,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum View {
    /// A queue that cannot be read does not hide the claims, nor the other queues.
    List {
        claims: Vec<ClaimView>,
        queues: Vec<Overview>,
        #[serde(flatten)]
        failure: Option<Error>,
    },
    Claimed {
        claims: Vec<ClaimView>,
    },
    Usage {
        issues: Vec<IssueUsage>,
    },
}

impl View {
    /// With no queue named, all of them.
    pub async fn gather(env: &Env<'_>, kind: Kind, queue: Option<&str>) -> Result<Self> {
        let settings = env.settings()?;
        let only = queue.map(|name| settings.queue(Some(name))).transpose()?;
        if kind == Kind::Usage {
            let mut issues = env.write(|tx| ledger::tidy(tx).and_then(|()| usage::report(tx)))?;
            issues.retain(|issue| only.is_none_or(|queue| queue.name == issue.queue));
            return Ok(Self::Usage { issues });
        }
        let claims = env.read(|tx| claim_views(tx, settings, only))?;
        if kind == Kind::Claimed {
            return Ok(Self::Claimed { claims });
        }
        let worker = Worker::new(env, settings, Patience::Tool)?;
        let (mut queues, mut failure) = (Vec::new(), None);
        for queue in settings.queues.iter().filter(|queue| only.is_none_or(|only| only.name == queue.name)) {
            match overview(&worker, queue).await {
                Ok(overview) => queues.push(overview),
                Err(error) if error.code.is_transient() => {
                    return Ok(Self::List { claims, queues, failure: Some(error) });
                }
                Err(error) => failure = Some(error),
            }
        }
        Ok(Self::List { claims, queues, failure })
    }

    pub fn failure(&self) -> Option<&Error> {
        if let Self::List { failure, .. } = self { failure.as_ref() } else { None }
    }

    pub fn render(&self, style: Style) -> String {
        match self {
            Self::List { claims, queues, .. } => render::list(claims, queues, style),
            Self::Claimed { claims } => render::claimed(claims, style),
            Self::Usage { issues } => render::usage(issues, style),
        }
    }
}

async fn overview(worker: &Worker<'_>, queue: &Queue) -> Result<Overview> {
    if queue.worker == WorkerKind::Hermes {
        return crate::views::queue::overview(worker.lookup(queue), worker.settings).await;
    }
    let entry = |line: Line| {
        let state = if line.is_skipped { "skipped" } else { line.state };
        let pr = line.pr.map(|pr| format!(" {pr}")).unwrap_or_default();
        let reason = if line.state == "queued" {
            line.reason
        } else {
            format!("{}{pr}: {}", state.replace('_', " "), line.reason)
        };
        Entry {
            number: line.number,
            title: text::title(&line.title),
            state,
            reason: Some(reason),
            needs_person: line.needs_person,
        }
    };
    let lines = Pipeline { worker, queue }.tick(Mode::StateOnly).await?.lines;
    Ok(Overview { queue: queue.name.clone(), repo: queue.repo.clone(), issues: lines.into_iter().map(entry).collect() })
}
