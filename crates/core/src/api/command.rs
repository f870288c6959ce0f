//! `hermes issues …`, but for `setup`, which has to run before the library exists.

use clap::{Parser, Subcommand};
use jiff::Timestamp;
use rules::model::{Caller, IssueRef};
use rules::text;
use rules::window;
use serde::Serialize;
use serde_json::{Value, json};

use super::arguments::{self, ClaimArguments, HandoffArguments, NoteArguments};
use super::render::{self, Style, Terminal};
use super::{outcome, tools};
use crate::app::log::Log;
use crate::app::runner::RunRequest;
use crate::app::schedule::Options;
use crate::app::steer::Request;
use crate::app::{self, Mode, Whose};
use crate::env::Env;
use crate::error::{Code, Error, Result};

/// With neither an issue nor `--since`.
const LOG_LINES: usize = 100;
const NO_ENTRY: &str = "This profile's journal has no such entry. Another machine's may have, and `hermes issues list` \
                        shows where each issue stands.";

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
    Doctor {
        /// Also send a test to each place where news goes
        #[arg(long)]
        notify: bool,
    },
    /// List the settings that differ from their defaults, show one, or change one
    Config {
        /// A setting [default: all that differ from their defaults]
        key: Option<String>,
        /// Its new value. Put quotes around one with spaces
        #[arg(allow_hyphen_values = true)]
        value: Option<String>,
        /// Remove the setting, so that it has its default
        #[arg(long, requires = "key", conflicts_with = "value")]
        unset: bool,
    },
    /// Take issues to merged pull requests with this machine's agents, until stopped
    Run {
        /// As --once, for this issue alone: a number or URL
        issue: Option<String>,
        /// Stop when nothing can move without a person, CI or a wait before the next attempt
        #[arg(long)]
        once: bool,
        #[arg(long, hide = true)]
        scheduled: bool,
    },
    /// Show the runner, its agents, and what waits for whom. It exits with 1 if the runner is dead or stuck
    Status,
    /// Pause an issue: its agent stops, and its work is saved
    Stop {
        /// A number or URL
        issue: String,
    },
    /// Lift an issue's pause, with fresh attempts, rounds and budget
    Resume {
        /// A number or URL
        issue: String,
        /// An answer or an instruction, which is posted on the issue for the next agent
        text: Vec<String>,
    },
    /// Close an issue's pull request, put the work aside, and start again from the base
    Redo {
        /// A number or URL
        issue: String,
        /// What to do differently, which is posted on the issue for the next agent
        text: Vec<String>,
    },
    /// Show an issue's last transcript
    Logs {
        /// A number or URL
        issue: String,
        /// Go on showing it as it grows
        #[arg(long, short)]
        follow: bool,
    },
    /// Open a shell, or run a command, in a fresh workspace exactly as verify_command runs
    Shell {
        /// A shell line in quotes, or a program with its arguments [default: a shell]
        #[arg(trailing_var_arg = true)]
        command: Vec<String>,
    },
    /// Log Claude Code, Codex or OpenCode in, for the runner alone
    Login {
        /// claude, codex or opencode
        agent: String,
        /// For that program's own login, such as --device-auth
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Show what waits for you, what was done, and the bill, for all machines
    Report {
        /// Such as 12h, "7 days" or 2026-12-01 [default: 24h]
        #[arg(long, value_name = "WHEN")]
        since: Option<String>,
    },
    /// Show this profile's decisions and writes, each with its reason
    Log {
        /// A number or URL [default: all issues]
        issue: Option<String>,
        /// Such as 12h, "7 days" or 2026-12-01
        #[arg(long, value_name = "WHEN")]
        since: Option<String>,
        /// Go on showing new entries; with --json, one object on each line
        #[arg(long, short)]
        follow: bool,
    },
    /// Show this profile's claims, and each queue in pick order
    List,
    /// Show this profile's claims, with no request to the forge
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
    /// Show tokens and dollars by issue and model, and time held
    Usage {
        /// Only what was used since then: such as 12h, "7 days" or 2026-12-01
        #[arg(long, value_name = "WHEN")]
        since: Option<String>,
        /// Of all machines, as the forge has it
        #[arg(long)]
        fleet: bool,
        /// Print one row for each issue, for a spreadsheet
        #[arg(long, conflicts_with = "json")]
        csv: bool,
    },
    /// Take one step of a queue, as its cron job does
    Tick {
        /// Only say what would be done
        #[arg(long)]
        state_only: bool,
    },
    /// Create, update or remove a queue's cron job
    Schedule {
        /// How often to tick, such as 3m or 1h [default: 3m]
        #[arg(long, value_name = "INTERVAL")]
        every: Option<String>,
        /// The checkout that a Hermes worker works in
        #[arg(long, value_name = "FOLDER")]
        workdir: Option<String>,
        /// Where reports go, as for `hermes cron create` [default: local]
        #[arg(long, value_name = "TARGET")]
        deliver: Option<String>,
        /// Let a queue with no queue_label work on every open issue
        #[arg(long)]
        all: bool,
        /// Have the report delivered at these times, such as "0 8 * * *" or 8:00. With --remove, end that
        #[arg(long, value_name = "WHEN", num_args = 0..=1, default_missing_value = "")]
        report: Option<String>,
        /// Remove the job and its launcher
        #[arg(long, conflicts_with_all = ["every", "workdir", "deliver", "all"])]
        remove: bool,
    },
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
    exit_code: u8,
    complaint: Option<Error>,
}

impl Done {
    fn new(data: impl Serialize, text: String) -> Self {
        Self { json: outcome(Ok(data)), text, exit_code: 0, complaint: None }
    }

    fn succeeded_if(mut self, succeeded: bool) -> Self {
        self.json["ok"] = succeeded.into();
        Self { exit_code: (!succeeded).into(), ..self }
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
    let done = execute(env, command, queue.as_deref(), terminal.map_or(Style::Piped, Style::Terminal), json).await;
    let done = done.unwrap_or_else(|error| Done {
        json: outcome(Err::<(), _>(error.clone())),
        text: String::new(),
        exit_code: 1,
        complaint: Some(error),
    });
    let exit_code = done.exit_code;
    if json {
        return Output { stdout: done.json.to_string(), stderr: String::new(), exit_code };
    }
    Output {
        stdout: done.text,
        stderr: done.complaint.map(|error| format!("error: {}", for_people(&error))).unwrap_or_default(),
        exit_code,
    }
}

async fn execute(env: &Env<'_>, command: Command, queue: Option<&str>, style: Style, json: bool) -> Result<Done> {
    match command {
        Command::Run { issue, once, scheduled } => {
            let issue = issue.map(|issue| arguments::target(&Some(issue.into()), &typed(queue))).transpose()?;
            let request = RunRequest { queue, issue, once, is_scheduled: scheduled, is_quiet: json };
            let summary = Box::pin(app::runner::run(env, &request)).await?;
            let done = Done::new(&summary, render::summary(&summary, env.now(), style));
            Ok(Done { complaint: summary.failure.clone(), ..done.succeeded_if(summary.failure.is_none()) })
        }
        Command::Config { key: None, .. } => {
            let settings = app::config::list(env, queue)?;
            Ok(Done::new(json!({"settings": settings}), render::settings(&settings)))
        }
        Command::Config { key: Some(key), value, unset } => {
            let setting = if value.is_some() || unset {
                app::config::change(env, queue, &key, value.as_deref())?
            } else {
                app::config::show(env, queue, &key)?
            };
            Ok(Done::new(&setting, render::setting(&setting)))
        }
        Command::Status => {
            let status = app::runner::status(env)?;
            Ok(Done::new(&status, render::status(&status, env.now(), style))
                .succeeded_if(status.running && !status.stuck))
        }
        Command::Stop { issue } => steer(env, issue, queue, Request::Stop, &[]).await,
        Command::Resume { issue, text } => steer(env, issue, queue, Request::Resume, &text).await,
        Command::Redo { issue, text } => steer(env, issue, queue, Request::Redo, &text).await,
        Command::Logs { issue, follow } => {
            let target = arguments::target(&Some(issue.into()), &typed(queue))?;
            let transcript = app::runner::transcript(env, &target, follow && !json).await?;
            Ok(Done::new(json!({"transcript": transcript}), transcript))
        }
        Command::Shell { command } => {
            let ran = Box::pin(app::by_hand::shell(env, queue, &command)).await?;
            let done = Done::new(&ran, ran.notes.join("\n")).succeeded_if(ran.exit_code == 0);
            Ok(Done { exit_code: ran.exit_code, ..done })
        }
        Command::Login { agent, arguments } => {
            let folder = app::by_hand::log_in(env, &agent, arguments).await?;
            let text =
                format!("The runner's agents now use this login, and no key. To log out, delete {}", folder.display());
            Ok(Done::new(json!({"folder": folder}), text))
        }
        Command::Log { issue, since, follow } => {
            let most = if issue.is_some() || since.is_some() { usize::MAX } else { LOG_LINES };
            let target = arguments::target(&typed(issue), &typed(queue))?;
            let log = Log::new(env, &target, start_of_window(env, since)?)?;
            if follow {
                log.follow(|entries| match json {
                    true => entries.iter().for_each(|entry| env.say(&json!(entry).to_string())),
                    false => env.say(&render::log(entries, most, style)),
                })
                .await?;
                return Ok(Done::new(json!({}), String::new()));
            }
            let entries = log.entries()?;
            let text = if entries.is_empty() { NO_ENTRY.into() } else { render::log(&entries, most, style) };
            Ok(Done::new(json!({"entries": entries}), text))
        }
        Command::Doctor { notify } => {
            let mut report = app::doctor::examine(env, queue).await;
            if notify {
                report.send_tests(env, queue).await;
            }
            Ok(Done::new(&report, render::doctor(&report, style)).succeeded_if(report.is_healthy()))
        }
        Command::List => {
            let listing = app::views::list(env, queue).await?;
            let done = Done::new(&listing, render::list(&listing.claims, &listing.queues, style));
            Ok(Done { complaint: listing.failure.clone(), ..done.succeeded_if(listing.failure.is_none()) })
        }
        Command::Claimed => {
            let claims = app::views::claimed(env, queue)?;
            Ok(Done::new(json!({"claims": claims}), render::claimed(&claims, style)))
        }
        Command::Report { since } => {
            let report = Box::pin(app::report::report(env, queue, start_of_window(env, since)?)).await?;
            let done = Done::new(&report, render::report(&report, env.now(), style));
            Ok(Done { complaint: report.failure.clone(), ..done.succeeded_if(report.failure.is_none()) })
        }
        Command::Usage { since, fleet, csv } => {
            let since = start_of_window(env, since)?;
            let usage = if fleet {
                app::views::usage_of_fleet(env, queue, since).await?
            } else {
                app::views::usage(env, queue, since)?
            };
            Ok(Done::new(&usage, if csv { render::usage_as_csv(&usage) } else { render::usage(&usage, style) }))
        }
        Command::Claim { issue, label, assignee, take_over } => {
            let arguments = ClaimArguments {
                issue_number: typed(issue),
                label: typed(label),
                assignee: typed(assignee),
                take_over: Some(take_over.into()),
                queue: typed(queue),
            };
            let claimed = app::tools::claim(env, &Caller::Person, &arguments.request()?).await?;
            Ok(Done::new(&claimed, render::claim(&claimed)))
        }
        Command::Note { issue, note } => {
            refuse_bare_number(issue.as_deref(), &note)?;
            let arguments = NoteArguments { note: Some(note.into()), issue_number: typed(issue), queue: typed(queue) };
            let (target, note) = arguments.request()?;
            let noted = app::tools::note(env, &Caller::Person, &target, &note).await?;
            Ok(Done::new(&noted, render::note(&noted)))
        }
        Command::Handoff { action, issue, summary, assignee, pull_request } => {
            refuse_bare_number(issue.as_deref(), &summary)?;
            let arguments = HandoffArguments {
                action: Some(action.into()),
                summary: Some(summary.into()),
                assignee: typed(assignee),
                pull_request: typed(pull_request),
                issue_number: typed(issue),
                queue: typed(queue),
            };
            let handed_off = app::tools::hand_off(env, &Caller::Person, &arguments.request()?).await?;
            Ok(Done::new(&handed_off, render::handoff(&handed_off)))
        }
        Command::Release { issue, force } => {
            let target = arguments::target(&Some(issue.into()), &typed(queue))?;
            let released = app::tools::release(env, &target, if force { Whose::Anyones } else { Whose::Ours }).await?;
            Ok(Done::new(&released, render::handoff(&released)))
        }
        Command::Tick { state_only } => tick(env, queue, if state_only { Mode::DryRun } else { Mode::Act }).await,
        Command::Schedule { remove: true, report, .. } => {
            let job =
                if report.is_some() { app::schedule::remove_report(env)? } else { app::schedule::remove(env, queue)? };
            Ok(Done::new(&job, render::removal(&job)))
        }
        Command::Schedule { every, workdir, deliver, all, report, remove: false } => {
            schedule(env, queue, Options { every, workdir, deliver, all }, report)
        }
    }
}

async fn steer(env: &Env<'_>, issue: String, queue: Option<&str>, request: Request, words: &[String]) -> Result<Done> {
    let target = arguments::target(&Some(issue.into()), &typed(queue))?;
    let done = Box::pin(app::steer::steer(env, &target, request, &words.join(" "))).await?;
    Ok(Done::new(&done, done.result.clone()))
}

fn start_of_window(env: &Env<'_>, since: Option<String>) -> Result<Option<Timestamp>> {
    since.map(|typed| window::start(&typed, env.now())).transpose()
}

/// What a person types is read as leniently as what a model sends, and with the same messages.
fn typed(text: Option<impl Into<Value>>) -> Option<Value> {
    text.map(Into::into)
}

/// `--report` alone leaves the queue's own job as it is.
fn schedule(env: &Env<'_>, queue: Option<&str>, options: Options, report: Option<String>) -> Result<Done> {
    let is_about_queue = report.is_none() || options.every.is_some() || options.workdir.is_some() || options.all;
    let report = report.map(|when| app::schedule::schedule_report(env, &when, options.deliver.clone())).transpose()?;
    if let (Some(plan), false) = (&report, is_about_queue) {
        return Ok(Done::new(plan, render::plan(plan)));
    }
    let plan = app::schedule::schedule(env, queue, options)?;
    let mut done = Done::new(&plan, render::plan(&plan));
    if let Some(report) = report {
        done.text += &format!("\n\n{}", render::plan(&report));
        done.json["report"] = json!(report);
    }
    Ok(done)
}

async fn tick(env: &Env<'_>, queue: Option<&str>, mode: Mode) -> Result<Done> {
    let report = app::tick::run(env, env.settings()?.queue(queue)?, &Caller::Person, mode).await?;
    if mode == Mode::Act {
        app::news::deliver(env).await;
    }
    let heading = match mode {
        Mode::DryRun => "Dry run: nothing is written. [Brackets] show what a tick would do.\n",
        Mode::Act => "",
    };
    Ok(Done {
        json: json!(report),
        text: format!("{heading}{}", report.text()),
        exit_code: report.failure.is_some().into(),
        complaint: report.failure,
    })
}

/// `hermes issues note 12` has forgotten its text, and should not post "12".
fn refuse_bare_number(issue: Option<&str>, text: &str) -> Result<()> {
    if issue.is_some() || IssueRef::parse(text).is_none_or(|named| named.repo.is_some()) {
        return Ok(());
    }
    Err(Error::new(Code::InvalidArgument, format!("there is an issue ({}) but no text", text.trim()))
        .hint("Add the text after it, in quotes."))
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
