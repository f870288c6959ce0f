//! The part of `hermes issues setup` that leads from a repository and a token to a working runner.
//!
//! It asks for no setting that is set, and stores `worker` last. So it can be broken off and run again.

mod commands;
mod dialogue;

use rules::first_day;
use rules::gate::ci;
use rules::model::{Caller, Login};
use rules::settings::{AgentKind, Queue, Settings, editing, typed};
use rules::text::code_span;

pub use self::commands::Trial;
pub use self::dialogue::Answers;
use self::dialogue::Dialogue;
use super::doctor;
use crate::edges::Question;
use crate::engine::ForgeSession;
use crate::env::Env;
use crate::error::{Code, Error, Result};
use crate::forge::Patience;
use crate::workers::runner::origin_of;
use crate::workshop::{self, Sample, ThisMachine};

const PROPOSED_LABEL: &str = "agent";
const PROPOSED_DOLLARS: &str = "$10";
const PROPOSED_TOKENS: &str = "5,000,000";
const OTHER_AGENTS: [&str; 3] = ["claude", "codex", "opencode"];
/// How many open pull requests are looked at for checks.
const PULLS_SAMPLED: usize = 3;

/// Where the setup has ended.
pub struct Finished {
    pub doctor: doctor::Report,
    pub trial: Trial,
    pub who_merges: String,
    /// Whether CI is required, although nothing shows that there is any.
    pub waits_for_unseen_ci: bool,
    pub labels: Vec<String>,
}

impl Finished {
    pub fn is_ready(&self) -> bool {
        self.doctor.is_healthy() && self.trial != Trial::Failed
    }
}

struct Guide<'g> {
    dialogue: Dialogue<'g>,
    machine: &'g dyn ThisMachine,
}

pub async fn set_up_runner(env: &Env<'_>, answers: Answers) -> Result<Finished> {
    let dialogue = Dialogue { env, answers };
    if dialogue.stored("queues")?.is_some() {
        return Err(Error::new(
            Code::InvalidArgument,
            "this profile has named queues, and setup would change them all",
        )
        .hint("Run `hermes issues config --queue NAME worker runner` for the one that you mean."));
    }
    let me = check_access(env).await?;
    let machine = workshop::of_this_machine(env)?;
    let guide = Guide { dialogue, machine: &*machine };
    guide.settle_label().await?;
    guide.settle_agent()?;
    let sample = guide.sample_of_base().await?;
    let trial = Box::pin(guide.settle_commands(&sample)).await?;
    let has_seen_ci = guide.settle_ci(&sample).await?;
    guide.settle_budget()?;
    dialogue.check_not_interrupted()?;
    dialogue.store("worker", "runner")?;

    let env = &env.afresh();
    let queue = env.settings()?.queue(None)?;
    Ok(Finished {
        doctor: Box::pin(doctor::examine(env, None)).await,
        trial,
        who_merges: doctor::who_merges(queue, &me),
        waits_for_unseen_ci: queue.gate.require_ci && !has_seen_ci,
        labels: queue.filter.labels.iter().map(|label| label.as_str().to_owned()).collect(),
    })
}

/// Fails unless the token may write to the repository's issues, and gives whose it is.
async fn check_access(env: &Env<'_>) -> Result<Login> {
    let session = ForgeSession::open(env, Patience::Tool)?;
    let repo = &session.settings.queue(None)?.repo;
    let me = session.forge().ask_who_i_am().await?;
    session.forge().repository(repo).await?;
    session.forge().check_may_write(repo).await?;
    env.say(&format!("Signed in as {me}, for {repo}."));
    Ok(me)
}

/// The settings as they will be once the runner is the worker, with these further values.
fn runner_settings(env: &Env<'_>, values: &[(&str, &str)]) -> Result<Settings> {
    editing::with_values(&env.host.ask(&Question::Settings)?, &[values, &[("worker", "runner")]].concat())
}

impl Guide<'_> {
    async fn settle_label(&self) -> Result<()> {
        let dialogue = self.dialogue;
        if dialogue.stored("queue_label")?.is_none() {
            dialogue.ask_until("Label that gives an issue to the runner", PROPOSED_LABEL, |label| {
                runner_settings(dialogue.env, &[("queue_label", label)])?;
                dialogue.store("queue_label", label)
            })?;
        }
        let env = &dialogue.env.afresh();
        let session = ForgeSession::open(env, Patience::Tool)?;
        let Queue { repo, filter, .. } = session.settings.queue(None)?;
        let existing = session.forge().labels(repo).await?;
        for label in filter.labels.iter().filter(|label| !existing.contains(label)) {
            session.outbox(&Caller::Person).define_label(repo, label).await?;
            env.say(&format!("Created the label {}.", code_span(label.as_str())));
        }
        Ok(())
    }

    fn settle_agent(&self) -> Result<()> {
        let dialogue = self.dialogue;
        if dialogue.stored("agent")?.is_some() {
            return Ok(());
        }
        let mut installed = vec!["hermes"];
        installed.extend(OTHER_AGENTS.iter().filter(|program| self.machine.has_program(program)));
        let list = installed.join(", ");
        dialogue.ask_until(&format!("Agent that writes the code (installed: {list})"), "hermes", |typed| {
            // "Claude Code" is claude, and "Open Code" is opencode.
            let typed = typed.to_lowercase().replace([' ', '-'], "");
            match installed.iter().find(|agent| typed.starts_with(*agent)) {
                Some(agent) => dialogue.store("agent", agent),
                None => Err(Error::new(Code::InvalidArgument, format!("the agents that are installed are: {list}"))),
            }
        })
    }

    async fn sample_of_base(&self) -> Result<Sample> {
        let env = &self.dialogue.env.afresh();
        let session = ForgeSession::open(env, Patience::Tool)?;
        self.machine.sample(origin_of(session.lookup(session.settings.queue(None)?)).await?).await
    }

    /// Gives whether anything shows that there is CI. Only a typed answer switches `require_ci` off, since a pull
    /// request could then merge before checks that we have not seen.
    async fn settle_ci(&self, sample: &Sample) -> Result<bool> {
        let dialogue = self.dialogue;
        let sign = self.sign_of_ci(sample).await?;
        if dialogue.stored("require_ci")?.is_none() {
            dialogue.env.say(&match &sign {
                Some(sign) => format!("The repository seems to have CI: {sign}."),
                None => "No sign of CI was found. If there is none, answer no, or nothing will merge.".into(),
            });
            dialogue.ask_until("Must CI pass before a merge", "yes", |typed| {
                let is_required = !typed.is_empty()
                    && typed::flag(&typed.into()).map_err(|_| Error::new(Code::InvalidArgument, "answer yes or no"))?;
                dialogue.store("require_ci", &is_required.to_string())
            })?;
        }
        Ok(sign.is_some())
    }

    async fn sign_of_ci(&self, sample: &Sample) -> Result<Option<String>> {
        if let Some(file) = first_day::ci::file_among(&sample.paths) {
            return Ok(Some(format!("it has {}", code_span(file))));
        }
        let env = &self.dialogue.env.afresh();
        let session = ForgeSession::open(env, Patience::Tool)?;
        let repo = &session.settings.queue(None)?.repo;
        let pulls = session.forge().open_pulls(repo).await?;
        let heads = pulls.iter().rev().take(PULLS_SAMPLED).map(|pull| &pull.head);
        for commit in sample.commits.iter().chain(heads) {
            if let Some(check) = ci::results(&session.forge().commit_reports(repo, commit).await?).first() {
                return Ok(Some(format!("the check {} has run lately", code_span(&check.name))));
            }
        }
        Ok(None)
    }

    /// A budget in dollars would stop the runner at the first call that has no price, so then it is in tokens.
    fn settle_budget(&self) -> Result<()> {
        let dialogue = self.dialogue;
        if dialogue.stored("daily_cost_budget")?.is_some() || dialogue.stored("daily_token_budget")?.is_some() {
            return Ok(());
        }
        let agent = runner_settings(dialogue.env, &[])?.queue(None)?.runner.writer.kind;
        let has_price = dialogue.stored("prices")?.is_some()
            || match agent {
                AgentKind::Hermes => dialogue.env.host.ask(&Question::OwnModelHasPrice)?,
                AgentKind::Codex => false,
                AgentKind::Claude | AgentKind::Opencode | AgentKind::Command => true,
            };
        let (key, question, proposal) = if has_price {
            ("daily_cost_budget", "Most to spend in a day, or none", PROPOSED_DOLLARS)
        } else {
            dialogue.env.say("The price of this agent's model is not known, so the budget is in tokens.");
            ("daily_token_budget", "Most tokens to use in a day, or none", PROPOSED_TOKENS)
        };
        dialogue.ask_until(question, proposal, |amount| dialogue.store(key, amount))
    }
}
