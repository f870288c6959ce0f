//! The Copilot pipeline. Every tick here runs on a new machine with an empty database, and is run twice: the second
//! time it must find nothing new to say.

mod accounts;
mod attempts;
mod checks;
mod closing_words;
mod failed_starts;
mod finding;
mod finishing;
mod holds;
mod merging;
mod people;
mod permissions;
mod proof;
mod reviews;
mod ticks;
mod what_is_reviewed;

use crate::harness::*;

const MERGED: &str = "Hermes: closed — #2 is merged.";
const RULESET: &str = "status: ruleset-blocked";

/// A Copilot queue with the issue #1.
struct Line {
    github: Scenario,
    settings: Value,
}

impl std::ops::Deref for Line {
    type Target = Scenario;

    fn deref(&self) -> &Scenario {
        &self.github
    }
}

impl Line {
    fn new(overrides: Value) -> Self {
        let mut settings = json!({"worker": "copilot", "queue_label": "Jeeves", "review": "none"});
        overrides.as_object().unwrap().iter().for_each(|(key, value)| settings[key] = value.clone());
        let github = Scenario::with_issues(0);
        github.world(|world| world.open("Task", &["Jeeves"]));
        Self { github, settings }
    }

    fn scripted(overrides: Value, attempts: &[Attempt], fixes: &[Fix]) -> Self {
        let line = Self::new(overrides);
        line.world(|world| world.script_copilot(1, attempts, fixes));
        line
    }

    /// #2 is finished and out of draft. No CI has reported.
    fn finished(overrides: Value) -> Self {
        let line = Self::new(overrides);
        line.world(|world| world.repo().has_ci = false);
        assert_eq!([line.step(0), line.step(10)], ["queued assign", "waiting_ci mark_ready"]);
        line.world(|world| world.repo().has_ci = true);
        line
    }

    /// As [`Self::finished`], with CI passed.
    fn green(overrides: Value) -> Self {
        let line = Self::finished(overrides);
        line.world(|world| world.run_workflow(2, 1, "test", Some("success")));
        line
    }

    fn profile(&self) -> Profile {
        self.profile_with(self.settings.clone())
    }

    fn tick(&self) -> Value {
        self.profile().run_json(&["tick"])
    }

    /// Lets some minutes pass, ticks, and gives each issue's state and action.
    #[track_caller]
    fn step(&self, minutes: i64) -> String {
        self.pass(60 * minutes);
        let tick = self.tick();
        let lines = tick["issues"].as_array().unwrap_or_else(|| panic!("{tick}"));
        if lines.iter().all(|line| {
            line["state"] != "unknown"
                && matches!(line["action"].as_str(), None | Some("ask_human" | "ask_fix" | "review" | "pause"))
        }) && self.world(|world| world.faults.is_empty())
        {
            let again = self.traffic(|| assert_eq!(self.tick()["wakeAgent"], false));
            assert!(
                again.writes.iter().all(|write| !write.ends_with("comments")),
                "a repeated tick wrote {:?}",
                again.writes
            );
        }
        let describe = |line: &Value| {
            [&line["state"], &line["action"]].iter().filter_map(|word| word.as_str()).collect::<Vec<_>>().join(" ")
        };
        lines.iter().map(describe).collect::<Vec<_>>().join(", ")
    }

    #[track_caller]
    fn steps(&self, script: &[(i64, &str)]) {
        let seen: Vec<_> = script.iter().map(|&(minutes, _)| (minutes, self.step(minutes))).collect();
        assert_eq!(seen, script.iter().map(|&(minutes, step)| (minutes, step.to_owned())).collect::<Vec<_>>());
    }

    /// What the next tick says of its first issue.
    fn reason(&self) -> String {
        self.tick()["issues"][0]["reason"].as_str().unwrap().to_owned()
    }

    fn assignments(&self) -> usize {
        self.world(|world| world.copilot.assignments.len())
    }

    fn is_merged(&self, pr: u32) -> bool {
        self.issue(pr).pull.unwrap().merged.is_some()
    }

    fn head(&self, pr: u32) -> String {
        self.issue(pr).pull.unwrap().head()
    }

    fn review(&self, mut args: Value) -> Value {
        args["issue_number"] = 1.into();
        self.profile().agent().tool("issue_review", args)
    }

    fn approve(&self) {
        self.review(json!({"action": "approve", "head_sha": self.head(2)})).ok();
    }
}

fn needs(words: &str) -> String {
    format!("Hermes: needs a human — {words}…")
}
