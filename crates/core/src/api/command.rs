//! `hermes issues …`, but for `setup`, which has to run before the library exists.

use clap::{Parser, Subcommand};
use rules::model::IssueRef;
use rules::settings::cron_job_name;
use rules::text;
use serde::Serialize;
use serde_json::{Value, json};

use super::render::{Style, Terminal};
use super::{arguments, outcome, tools};
use crate::app::views::{Kind, View};
use crate::app::{cron, doctor, tick};
use crate::engine::Worker;
use crate::env::Env;
use crate::error::{Code, Error, Result};
use crate::forge::Patience;
use crate::workers::hermes::release::Whose;
use crate::workers::hermes::unattended::Runner;

#[derive(Parser)]
#[command(name = "hermes issues", bin_name = "hermes issues", no_binary_name = true, disable_help_subcommand = true)]
pub struct CommandLine {
    #[command(subcommand)]
    command: Command,
    /// A named queue
    #[arg(long, global = true, value_name = "NAME")]
    queue: Option<String>,
    /// Print one JSON object
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Check the library, settings, credential, repository and cron jobs
    Doctor,
    /// Show this profile's claims, and each queue in pick order
    List,
    /// Show this profile's claims, without asking GitHub
    Claimed,
    /// Claim an issue: the next one, or the one given
    Claim {
        /// A number or URL
        issue: Option<String>,
        /// Pick only issues with this label
        #[arg(long)]
        label: Option<String>,
        /// Pick only issues assigned to this login, or `none`
        #[arg(long)]
        assignee: Option<String>,
        /// Take it from a session of this profile that is still at work
        #[arg(long)]
        take_over: bool,
    },
    /// Post a progress note
    #[command(allow_missing_positional = true)]
    Note {
        /// A number or URL [default: the issue claimed]
        issue: Option<String>,
        /// In Markdown. Put -- before a note that starts with a dash
        note: String,
    },
    /// Close an issue or pass it on
    #[command(allow_missing_positional = true)]
    Handoff {
        /// close, release, reassign, review or block
        action: String,
        /// A number or URL [default: the issue claimed]
        issue: Option<String>,
        /// What was done and what is left
        summary: String,
        /// For reassign: who takes it
        #[arg(long, value_name = "LOGIN")]
        assignee: Option<String>,
        /// For review: its number or URL
        #[arg(long, visible_alias = "pr", value_name = "PR")]
        pull_request: Option<String>,
    },
    /// Free a claim of this profile, whichever session has it
    Release {
        /// A number or URL
        issue: String,
        /// Free anyone's claim, or an in-progress label with no claim behind it
        #[arg(long)]
        force: bool,
    },
    /// Show tokens by issue and model, and time held
    Usage,
    /// Take one step of a queue, as its cron job does
    Tick {
        /// Only say what would be done
        #[arg(long)]
        state_only: bool,
    },
    /// Create, update or remove a queue's cron job
    Schedule(cron::Options),
}

#[derive(Default, Serialize)]
pub struct Output {
    stdout: String,
    stderr: String,
    exit_code: u8,
}

/// A command's result, for a program and for a person.
struct Done {
    json: Value,
    text: String,
    succeeded: bool,
    complaint: Option<Error>,
}

impl Done {
    fn new(data: impl Serialize, text: String) -> Self {
        Self { json: outcome(Ok(data)), text, succeeded: true, complaint: None }
    }

    fn succeeded_if(mut self, succeeded: bool) -> Self {
        self.json["ok"] = succeeded.into();
        Self { succeeded, ..self }
    }
}

pub async fn run(env: &Env<'_>, argv: Vec<String>, terminal: Option<Terminal>) -> Output {
    let CommandLine { command, queue, json } = match CommandLine::try_parse_from(argv) {
        Ok(line) => line,
        Err(refusal) if refusal.use_stderr() => {
            return Output { stderr: text::clean(&refusal.to_string()), exit_code: 2, ..Output::default() };
        }
        Err(help) => return Output { stdout: help.to_string(), ..Output::default() },
    };
    let done = execute(env, command, queue.as_deref(), terminal.map_or(Style::Piped, Style::Terminal)).await;
    let done = done.unwrap_or_else(|error| Done {
        json: outcome(Err::<(), _>(error.clone())),
        text: String::new(),
        succeeded: false,
        complaint: Some(error),
    });
    let exit_code = (!done.succeeded).into();
    if json {
        return Output { stdout: done.json.to_string(), stderr: String::new(), exit_code };
    }
    Output {
        stdout: done.text,
        stderr: done.complaint.map(|error| format!("error: {}", for_people(&error))).unwrap_or_default(),
        exit_code,
    }
}

async fn execute(env: &Env<'_>, command: Command, queue: Option<&str>, style: Style) -> Result<Done> {
    let tool = async |name, mut args: Value| {
        args["queue"] = queue.into();
        tools::run(env, name, args, None).await
    };
    let view = async |kind| {
        let view = View::gather(env, kind, queue).await?;
        let done = Done::new(&view, view.render(style)).succeeded_if(view.failure().is_none());
        Ok(Done { complaint: view.failure().cloned(), ..done })
    };
    match command {
        Command::Doctor => {
            let report = doctor::examine(env, queue).await;
            Ok(Done::new(&report, report.render(style)).succeeded_if(report.is_healthy()))
        }
        Command::List => view(Kind::List).await,
        Command::Claimed => view(Kind::Claimed).await,
        Command::Usage => view(Kind::Usage).await,
        Command::Claim { issue, label, assignee, take_over } => {
            let args = json!({"issue_number": issue, "label": label, "assignee": assignee, "take_over": take_over});
            Ok(acted(tool(tools::CLAIM, args).await?))
        }
        Command::Note { issue, note } => {
            refuse_bare_number(issue.as_deref(), &note)?;
            Ok(acted(tool(tools::NOTE, json!({"issue_number": issue, "note": note})).await?))
        }
        Command::Handoff { action, issue, summary, assignee, pull_request } => {
            refuse_bare_number(issue.as_deref(), &summary)?;
            let args = json!({
                "action": action, "issue_number": issue, "summary": summary, "assignee": assignee,
                "pull_request": pull_request,
            });
            Ok(acted(tool(tools::HANDOFF, args).await?))
        }
        Command::Release { issue, force } => {
            let (settings, target) = (env.settings()?, arguments::target(&Some(issue.into()), &queue.map(Into::into))?);
            let whose = if force { Whose::Anyones } else { Whose::Ours };
            Ok(acted(json!(Worker::new(env, settings, Patience::Tool)?.release(&target, whose).await?)))
        }
        Command::Tick { state_only } => {
            let (settings, runner) = (env.settings()?, if state_only { Runner::Onlooker } else { Runner::Person });
            let tick = tick::run(env, settings, settings.queue(queue)?, &runner).await?;
            let heading =
                if state_only { "Dry run: nothing is written. [Brackets] show what a tick would do.\n" } else { "" };
            Ok(Done {
                json: json!(tick),
                text: format!("{heading}{}", tick.text()),
                succeeded: tick.failure.is_none(),
                complaint: tick.failure,
            })
        }
        Command::Schedule(options) if options.remove => {
            let known = env.settings().and_then(|settings| settings.queue(queue).map(|queue| queue.cron_job_name()));
            let name = known.or_else(|error| queue.map(cron_job_name).ok_or(error))?;
            let removed = cron::remove(env, &name)?;
            let text =
                if removed { format!("Removed the cron job {name}.") } else { format!("There is no cron job {name}.") };
            Ok(Done::new(json!({"name": name, "removed": removed}), text))
        }
        Command::Schedule(options) => {
            let plan = cron::schedule(env, env.settings()?.queue(queue)?, options)?;
            let place = plan.workdir.as_ref().map(|folder| format!(", in {folder}")).unwrap_or_default();
            let warning: String = plan.warnings.iter().flat_map(|warning| ["\n", warning]).collect();
            let text = format!(
                "The cron job {} runs {}{place}, and delivers to: {}.{warning}\n\
                 It needs Hermes's gateway; `hermes issues doctor` checks that.",
                plan.name,
                plan.schedule,
                text::line(&plan.deliver, 100)
            );
            Ok(Done::new(plan, text))
        }
    }
}

/// `hermes issues note 12` has forgotten its text, and should not post "12".
fn refuse_bare_number(issue: Option<&str>, text: &str) -> Result<()> {
    if issue.is_some() || IssueRef::parse(text).is_none_or(|named| named.repo.is_some()) {
        return Ok(());
    }
    Err(Error::new(Code::InvalidArgument, format!("there is an issue ({}) but no text", text.trim()))
        .hint("Add the text after it, in quotes."))
}

/// A tool's result in a line or two.
fn acted(result: Value) -> Done {
    let field = |name: &str| result[name].as_str();
    let state = field("state").unwrap_or("noted").replace('_', " ");
    let what = if result["taken_over"] == true {
        "moved here from another session".to_owned()
    } else if result["deduped"] == true {
        format!("already {state}")
    } else {
        state
    };
    let title = field("title").map(|title| format!(": {title}")).unwrap_or_default();
    let headline = format!("{}#{} {what}{title}", field("repo").unwrap_or_default(), result["issue_number"]);
    let details =
        ["url", "assignee_warning", "warning"].into_iter().filter_map(field).map(|detail| text::line(detail, 300));
    let text = [headline].into_iter().chain(details).collect::<Vec<_>>().join("\n");
    Done::new(result, text)
}

/// Hints are written for a model, in the tools' words.
fn for_people(error: &Error) -> String {
    let advice = match error.code {
        Code::QueueEmpty => "`hermes issues list` shows why each issue is skipped.",
        Code::NotClaimable | Code::ClaimLost => "`hermes issues claim` takes the next free issue.",
        Code::ClaimHeld => "`hermes issues claim N --take-over` takes it; `hermes issues release N` frees it.",
        Code::NoClaim if error.hint.as_ref().is_some_and(|hint| hint.contains(tools::CLAIM)) => {
            "Name the issue. If this profile does not hold it, claim it first with `hermes issues claim N`."
        }
        Code::InvalidArgument => {
            let flags = [("pull_request", "pr"), ("assignee", "assignee"), ("label", "label"), ("queue", "queue")];
            let rename = |text: String, (name, flag)| text.replace(&format!("`{name}`"), &format!("--{flag}"));
            return flags.into_iter().fold(error.explained(), rename);
        }
        _ => return error.explained(),
    };
    format!("{error}\n{advice}")
}
