//! Each adapter against what its real program printed, at the versions in `tests/agent-packages.txt`. Every model call
//! in those runs had 1,000 tokens in, 700 of them cached, and 50 out, or else 100 in and 10 out.
//! Tool results, session ids, the start-up inventory and the conversation in Codex's session files are cut out.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use rules::model::{Bill, Spend};

use super::*;

const RECORDINGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/agent-recordings");

fn recording(name: &str) -> String {
    std::fs::read_to_string(Path::new(RECORDINGS).join(name)).unwrap()
}

struct Replay {
    adapter: Box<dyn Adapter>,
    spent: Vec<Spend>,
}

impl Replay {
    /// Starts a replay for the agent with which `name` begins.
    fn start(name: &str, has_budget: bool, codex_home: &Path) -> Self {
        let adapter: Box<dyn Adapter> = match name.split('-').next() {
            Some("claude") => Box::new(Claude::adapter(has_budget)),
            Some("codex") => Box::new(Codex::adapter("chosen", codex_home.into())),
            _ => Box::new(Opencode::adapter("chosen")),
        };
        Self { adapter, spent: Vec::new() }
    }

    /// Replays a recording, with lines that no adapter knows between its own.
    fn of(name: &str, has_budget: bool) -> Self {
        let mut replay = Self::start(name, has_budget, RECORDINGS.as_ref());
        for line in recording(&format!("{name}.jsonl")).lines() {
            replay.feed(&format!("{line}\n{{\"type\": \"new\", \"usage\": 7}}\n[1]\nno JSON\n"));
        }
        replay
    }

    fn feed(&mut self, lines: &str) {
        self.adapter.read(Stream::Output, lines);
        self.spent.extend(self.adapter.take_spent());
    }

    fn ending(&self) -> String {
        self.ending_with(Some(ExitStatus::from_raw(0)))
    }

    fn ending_with(&self, exit: Option<ExitStatus>) -> String {
        match self.adapter.ending(exit) {
            ProcessEnd::Done(message) => format!("done: {message}"),
            ProcessEnd::TryLater(reason) => format!("later: {reason}"),
            ProcessEnd::Failed { how, .. } => format!("failed: {how}"),
        }
    }

    fn bill(&mut self) -> String {
        self.spent.extend(self.adapter.take_last_spent());
        let bill: Bill = self.spent.iter().map(|spend| spend.bill).sum();
        let cached: i64 = self.spent.iter().map(|spend| spend.cached).sum();
        format!("{} in, {cached} cached, {} out, {} microdollars", bill.tokens.input, bill.tokens.output, bill.cost.0)
    }
}

#[test]
fn each_run_ends_as_the_manual_says() {
    for (name, expected) in [
        ("claude-works", "done: All done."),
        ("claude-refused-key", "later: Claude Code is not logged in, or its key is refused: `Failed to auth"),
        ("claude-no-login", "later: Claude Code is not logged in"),
        ("claude-rate-limit", "later: Claude Code has met a rate limit"),
        ("claude-bad-request", "failed: gave up"),
        ("claude-spend-limit", "later: Claude Code has met a rate limit or used up its quota"),
        ("claude-disabled-organisation", "later: Claude Code has an account that its provider refuses"),
        ("claude-wrong-model", "later: Claude Code gets no answer from its model"),
        ("codex-works", "done: All done."),
        ("codex-no-credits", "later: Codex has met a rate limit or used up its quota"),
        ("codex-spend-cap", "later: Codex has met a rate limit or used up its quota"),
        ("codex-free-plan", "later: Codex has met a rate limit or used up its quota"),
        ("codex-refused-key", "later: Codex is not logged in"),
        ("codex-no-login", "later: Codex is not logged in"),
        ("codex-rate-limit", "later: Codex has met a rate limit"),
        ("codex-bad-request", "failed: gave up"),
        ("opencode-works", "done: All done."),
        ("opencode-refused-key", "later: OpenCode is not logged in"),
        ("opencode-bad-request", "failed: gave up"),
    ] {
        let replay = Replay::of(name, false);
        assert!(replay.ending().starts_with(expected), "{name}: {}", replay.ending());
    }
}

#[test]
fn the_bill_is_what_the_model_charged() {
    for (name, has_budget, expected) in [
        ("claude-works", false, "2000 in, 1400 cached, 100 out, 3720 microdollars"),
        ("claude-subagent", false, "4100 in, 2800 cached, 210 out, 7890 microdollars"),
        ("claude-subagent", true, "4100 in, 2800 cached, 210 out, 0 microdollars"),
        ("claude-rate-limit", false, "1000 in, 700 cached, 50 out, 1860 microdollars"),
        // There are no session files of this one.
        ("codex-works", true, "2000 in, 1400 cached, 100 out, 0 microdollars"),
        ("codex-subagent", true, "4100 in, 2800 cached, 210 out, 0 microdollars"),
        ("codex-rate-limit", true, "1000 in, 700 cached, 50 out, 0 microdollars"),
        ("opencode-works", true, "2000 in, 1400 cached, 100 out, 3720 microdollars"),
    ] {
        assert_eq!(Replay::of(name, has_budget).bill(), expected, "{name}");
    }
}

#[test]
fn claudes_calls_count_once_if_its_result_names_the_model_otherwise() {
    let mut replay = Replay::start("claude", true, "".as_ref());
    let renamed = recording("claude-subagent.jsonl").replace(r#""model":"claude-sonnet-4-5"#, r#""model":"dated"#);
    renamed.lines().for_each(|line| replay.feed(line));
    assert_eq!(replay.bill(), "4100 in, 2800 cached, 210 out, 0 microdollars");
}

#[test]
fn a_run_that_is_cut_off_is_billed_and_is_no_answer() {
    for name in ["claude-works", "opencode-works"] {
        let mut replay = Replay::start(name, false, "".as_ref());
        let events = recording(&format!("{name}.jsonl"));
        replay.feed(&events[..events.trim_end().rfind('\n').unwrap()]);
        assert_eq!(replay.ending(), "failed: exited with 0 with no answer");
        assert!(replay.bill().starts_with(if name == "claude-works" { "2000 in" } else { "1000 in" }));
    }
}

#[test]
fn claude_has_no_result_while_a_subagent_works() {
    let mut replay = Replay::start("claude", false, "".as_ref());
    let events = recording("claude-subagent.jsonl");
    replay.feed(events.lines().find(|line| line.contains("local_agent")).unwrap());
    replay.feed(events.lines().last().unwrap());
    assert!(!replay.adapter.has_result());
}

#[test]
fn claudes_word_that_a_command_still_runs_is_no_sign_of_life() {
    let adapter = Replay::start("claude", false, "".as_ref()).adapter;
    assert!(!adapter.is_sign_of_life("{\"type\":\"tool_progress\"}\n"));
    assert!(adapter.is_sign_of_life(&recording("claude-works.jsonl")));
}

#[test]
fn opencode_may_go_on_after_a_stop_or_an_error_so_only_its_exit_ends_it() {
    for name in ["opencode-works", "opencode-bad-request"] {
        assert!(!Replay::of(name, false).adapter.has_result(), "{name}");
    }
    for exit in [None, Some(ExitStatus::from_raw(9))] {
        assert!(Replay::of("opencode-works", false).ending_with(exit).starts_with("failed"));
    }
}

#[test]
fn words_from_before_a_command_are_not_the_last_message() {
    for (name, said, command) in
        [("codex-works", "agent_message", "item.started"), ("opencode-works", "All done", "step_start")]
    {
        let mut replay = Replay::start(name, false, "".as_ref());
        let events = recording(&format!("{name}.jsonl"));
        for part in [said, command] {
            replay.feed(events.lines().find(|line| line.contains(part)).unwrap());
        }
        replay.feed(events.lines().last().unwrap());
        assert_eq!(replay.ending(), "done: ", "{name}");
    }
}

/// The providers' words are from public bug reports, put into the recorded refusals.
#[test]
fn a_providers_word_that_the_agent_is_too_old_is_no_attempt() {
    for (name, said, expected) in [
        ("codex", "The 'm' model requires a newer version of Codex", "@openai/codex@latest"),
        ("codex", "The 'm' model is not supported when using Codex with a ChatGPT account", "Check the provider"),
        ("claude", "Claude Code 2.1.258 does not support this model; version 2.1.280 or newer is required", "@latest"),
    ] {
        let mut replay = Replay::start(name, false, "".as_ref());
        replay.feed(&recording(&format!("{name}-bad-request.jsonl")).replace("Refused.", said));
        assert!(replay.ending().starts_with("later") && replay.ending().contains(expected), "{}", replay.ending());
    }
}

/// The words are from public bug reports, put into the recorded refusals.
#[test]
fn a_subscriptions_limit_is_no_attempt() {
    for (name, said) in [
        ("codex", "You’ve hit your usage limit. Upgrade, or try again at 9:44 PM."),
        ("codex", "Quota exceeded."),
        ("claude", "You've hit your session limit · resets 11:40pm"),
    ] {
        let mut replay = Replay::start(name, false, "".as_ref());
        replay.feed(&recording(&format!("{name}-bad-request.jsonl")).replace("Refused.", said));
        assert!(replay.ending().starts_with("later") && replay.ending().contains(said), "{}", replay.ending());
    }
}

#[test]
fn an_outage_that_would_last_for_ever_ends_the_run() {
    let mut codex = Replay::start("codex", false, "".as_ref());
    codex.feed(r#"{"type":"error","message":"Reconnecting... waiting for network"}"#);
    let mut opencode = Replay::start("opencode", false, "".as_ref());
    opencode.adapter.read(Stream::Errors, &recording("opencode-outage.log"));
    assert!(opencode.ending().starts_with("later") && !opencode.adapter.has_result());
    opencode.adapter.read(Stream::Errors, &recording("opencode-outage.log").repeat(6));
    for replay in [codex, opencode] {
        assert!(replay.ending().contains("gets no answer from its model") && replay.adapter.has_result());
    }
}

#[test]
fn an_agent_that_knows_no_such_argument_is_told_to_be_updated() {
    let mut replay = Replay::start("codex", false, "".as_ref());
    replay.adapter.read(Stream::Errors, "error: unexpected argument '--json' found\n\nFor more information, try\n");
    let expected = "later: Codex could not start: `error: unexpected argument '--json' found`. Check agent_args; \
        if it is too old, run `npm install -g @openai/codex@latest`.";
    assert_eq!(replay.ending(), expected);
}

/// The words are the providers' and the agents' own, put into the recorded refusals.
#[test]
fn a_fault_of_the_account_is_no_attempt_whichever_agent_meets_it() {
    for (said, expected) in [
        ("You have reached your specified API usage limits. You will regain access on 2027-02-01", "quota"),
        ("Your credit balance is too low to access the API", "quota"),
        ("Your workspace is out of credits. Add credits to continue.", "quota"),
        ("You hit your spend cap set in your workspace.", "quota"),
        ("To use Codex with your ChatGPT plan, upgrade to Plus", "quota"),
        ("This organization has been disabled.", "account"),
        ("Could not load credentials from any providers", "not logged in"),
        ("The model `m` does not exist or you do not have access to it.", "the model"),
        ("The provided model identifier is invalid.", "the model"),
    ] {
        for name in ["claude", "codex", "opencode"] {
            let mut replay = Replay::start(name, false, "".as_ref());
            replay.feed(&recording(&format!("{name}-bad-request.jsonl")).replace("Refused.", said));
            let ending = replay.ending();
            assert!(ending.starts_with("later") && ending.contains(expected), "{name}: {said}: {ending}");
            assert!(replay.bill().starts_with("0 in, 0 cached, 0 out"), "{name}: {said}");
        }
        assert!(hermes_after("format_error", said).starts_with("later"), "{said}");
    }
}

/// Returns how Hermes's run ends when its provider answers 400.
fn hermes_after(reason: &str, said: &str) -> String {
    let mut replay = Replay { adapter: Box::new(Hermes::default()), spent: Vec::new() };
    let error = serde_json::json!({"type": "BadRequestError", "message": said});
    let event = serde_json::json!({"hook": "api_request_error", "status_code": 400, "reason": reason, "error": error});
    replay.feed(&event.to_string());
    replay.ending()
}

#[test]
fn hermess_reason_tells_the_accounts_faults_from_the_issues() {
    for (reason, expected) in [
        ("model_not_found", "later"),
        ("model_entitlement", "later"),
        ("provider_policy_blocked", "later"),
        ("auth_permanent", "later"),
        ("format_error", "failed"),
        ("context_overflow", "failed"),
        ("content_policy_blocked", "failed"),
    ] {
        assert!(hermes_after(reason, "Refused.").starts_with(expected), "{reason}");
    }
}

#[test]
fn a_call_that_broke_off_before_any_answer_is_no_spend() {
    let works = recording("claude-works.jsonl");
    let refused = recording("claude-bad-request.jsonl");
    for has_budget in [false, true] {
        let mut replay = Replay::start("claude", has_budget, "".as_ref());
        replay.feed(works.lines().find(|line| line.contains("message_start")).unwrap());
        refused.lines().for_each(|line| replay.feed(line));
        assert_eq!(replay.bill(), "0 in, 0 cached, 0 out, 0 microdollars");
    }
}

#[test]
fn claude_names_missing_cloud_credentials_with_no_status() {
    let mut replay = Replay::start("claude", false, "".as_ref());
    replay.feed(&recording("claude-no-login.jsonl").replace("authentication_failed", "cloud_credential_error"));
    assert!(replay.ending().starts_with("later: Claude Code is not logged in"), "{}", replay.ending());
}

#[test]
fn the_time_at_which_a_limit_ends_is_not_cut_off() {
    let ending = Replay::of("codex-usage-limit", false).ending();
    assert!(ending.contains("try again at Jan 6th, 2027 1:46 AM"), "{ending}");
}
