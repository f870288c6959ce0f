//! An erratic agent, and the verify command.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use hermes_issues_core::workshop::{Launch, ProcessEnd, ProcessEvent, ProcessResult, Program, RunningProcess};
use rules::conversation::command::Verb;
use rules::model::Spend;
use rules::runner::AgentTask;
use tokio::time::{Instant, sleep_until};

use super::machine::{Folder, Machine};
use super::repository::{BROKEN, Files, MARKERS, passes_verify};
use super::{Simulation, people};

pub const JUNK: &str = "left by verify";

pub struct SimulatedProcess {
    machine: Rc<Machine>,
    /// Of an agent.
    issue: Option<u32>,
    /// Of an agent that writes: what it leaves, if it gets to its end.
    work: RefCell<Option<FinishedWork>>,
    /// Of an agent that writes.
    prompt: String,
    ends_at: Instant,
    /// Of an agent that calls a model.
    next_call_at: Cell<Option<Instant>>,
    ending: RefCell<Option<ProcessEnd>>,
    is_over: Cell<bool>,
}

/// An agent has done what it was asked.
pub struct FinishedWork {
    /// How many times the runner had published by then.
    times_published: usize,
    /// Otherwise it lies on a dead machine, or has been overtaken.
    is_put_away: Rc<Cell<bool>>,
}

/// The pull requests, and each answer on them.
fn times_published(simulation: &Simulation, issue: u32) -> usize {
    simulation.network.world(|world| {
        let pulls = world.pulls_for(issue);
        let answers =
            |pull| world.issue(pull).comments.iter().filter(|comment| comment.marker()["act"] == "answered").count();
        pulls.len() + pulls.into_iter().map(answers).sum::<usize>()
    })
}

fn check_is_not_finished_already(simulation: &Simulation, issue: u32, prompt: &str) {
    let Some(work) = simulation.finished.borrow_mut().remove(&issue) else { return };
    let is_told_so = prompt.contains("The work on the issue is finished") || prompt.contains("Your changes so far");
    let is_asked_for = simulation.talk.has_news(issue) || simulation.talk.count(issue, Verb::Redo) > 0;
    if work.times_published == times_published(simulation, issue) && !is_told_so && !is_asked_for {
        assert!(!work.is_put_away.get(), "an agent runs again for the finished work on #{issue}");
        simulation.network.count("finished work out of reach");
    }
}

fn failed(how: &str) -> ProcessEnd {
    ProcessEnd::Failed { how: how.into(), output: String::new() }
}

impl SimulatedProcess {
    /// It edits at once, so that whatever stops it leaves work behind.
    pub fn start(machine: &Rc<Machine>, folder: &Folder, launch: &Launch<'_>) -> Self {
        let simulation = &*machine.simulation;
        let (network, files) = (&simulation.network, &mut *folder.files.borrow_mut());
        assert!(!machine.is_disk_full.get(), "something was started on a full disk");
        let mut seconds = 1 + network.below(200);
        let mut work = None;
        let mut writers_prompt = String::new();
        let (issue, ending) = match &launch.program {
            Program::Command(_) => {
                let ending =
                    if passes_verify(files) { ProcessEnd::Done(String::new()) } else { failed("exited with 1") };
                if !passes_verify(files)
                    && let Some(issue) = launch.subject.issue()
                {
                    simulation.finished.borrow_mut().remove(&issue.number.0);
                }
                files.insert(JUNK.into(), String::new());
                (None, ending)
            }
            Program::Agent { task, prompt, .. } => {
                let number = launch.subject.issue().expect("an agent has an issue").number.0;
                assert!(simulation.at_work.borrow_mut().insert(number), "two agents work on #{number}");
                assert!(!files.contains_key(JUNK), "an agent was given what a verify had left");
                if prompt.contains("Its base has moved") {
                    network.count("fails with the base");
                }
                people::check_prompt(prompt);
                if *task != AgentTask::Review {
                    writers_prompt = prompt.to_string();
                    check_is_not_finished_already(simulation, number, prompt);
                }
                let message = if *task == AgentTask::Review {
                    review(simulation, files)
                } else if prompt.contains("marked NEW") && network.chance(0.2) {
                    network.count("words answered with no change");
                    // An answer alone is no work that could be saved, so a crash costs another.
                    "No change is needed."
                } else if simulation.is_proving {
                    super::proof::edit(network, files, number)
                } else {
                    edit(simulation, files, number)
                };
                let ending = match network.below(40) {
                    0..=2 => {
                        network.count("agents killed");
                        failed("was killed by signal 9")
                    }
                    3..=4 => ProcessEnd::TryLater("the provider is down".into()),
                    5 => ProcessEnd::Done("BLOCKED: Which?".into()),
                    6 => {
                        seconds = 100_000;
                        failed("hung")
                    }
                    _ => ProcessEnd::Done(message.into()),
                };
                if ending == ProcessEnd::Done("Done.".into()) && files.values().all(|text| text != MARKERS) {
                    let is_put_away = Rc::clone(&folder.is_put_away);
                    work = Some(FinishedWork { times_published: times_published(simulation, number), is_put_away });
                }
                (Some(number), ending)
            }
        };
        machine.processes.set(machine.processes.get() + 1);
        let ends_at = Instant::now() + Duration::from_secs(seconds);
        let next_call_at = Cell::new((issue.is_some() && simulation.calls.is_some()).then(Instant::now));
        Self {
            machine: Rc::clone(machine),
            issue,
            work: work.into(),
            prompt: writers_prompt,
            ends_at,
            next_call_at,
            ending: Some(ending).into(),
            is_over: Cell::new(false),
        }
    }
}

fn edit(simulation: &Simulation, files: &mut Files, issue: u32) -> &'static str {
    let network = &simulation.network;
    let is_first = !files.contains_key(&format!("work {issue}"));
    let text = if network.chance(0.15) { BROKEN.into() } else { network.below(1 << 30).to_string() };
    files.insert(format!("work {issue}"), text);
    match network.below(3) {
        0 if is_first => _ = files.insert("shared".into(), issue.to_string()),
        1 if is_first && files.keys().all(|name| !name.starts_with("clash")) => {
            files.insert(format!("clash {issue}"), String::new());
        }
        _ if files.keys().filter(|name| name.starts_with("clash")).count() > 1 => {
            _ = files.remove(&format!("clash {issue}"))
        }
        _ => {}
    }
    for text in files.values_mut().filter(|text| *text == MARKERS) {
        network.count("conflicts met");
        if network.chance(0.9) {
            *text = network.below(1 << 30).to_string();
        }
    }
    "Done."
}

fn review(simulation: &Simulation, files: &Files) -> &'static str {
    simulation.network.count("reviews");
    match simulation.network.below(10) {
        0 => "Hm.",
        1 | 2 => "No.\nVERDICT: request_changes",
        _ => {
            simulation.approved.borrow_mut().push(files.clone());
            "VERDICT: approve"
        }
    }
}

#[async_trait(?Send)]
impl RunningProcess for SimulatedProcess {
    async fn next_event(&mut self) -> ProcessEvent {
        let Simulation { network, calls, .. } = &*self.machine.simulation;
        if let Some(time) = self.next_call_at.get().filter(|time| *time < self.ends_at) {
            sleep_until(time).await;
            self.next_call_at.set(Some(Instant::now() + Duration::from_secs(5 + network.below(5))));
            calls.iter().for_each(|calls| calls.borrow_mut().push(network.now()));
            return ProcessEvent::Spent(vec![Spend::of(None, &100.into(), &10.into()).costing(&0.01.into())]);
        }
        sleep_until(self.ends_at).await;
        self.is_over.set(true);
        ProcessEvent::Over
    }

    async fn finish(&mut self) -> ProcessResult {
        self.machine.processes.set(self.machine.processes.get() - 1);
        if let (Some(issue), Some(work), true) = (self.issue, self.work.take(), self.is_over.get()) {
            self.machine.simulation.finished.borrow_mut().insert(issue, work);
        }
        let ending = self.ending.take().filter(|_| self.is_over.get()).unwrap_or(failed("was stopped"));
        if let (Some(issue), ProcessEnd::Done(_)) = (self.issue, &ending) {
            self.machine.simulation.talk.hear(issue, &self.prompt);
        }
        ProcessResult { outage: matches!(ending, ProcessEnd::TryLater(_)).then(String::new), ending, spent: Vec::new() }
    }
}

/// An orphan's work is never published, so it is no double work.
impl Drop for SimulatedProcess {
    fn drop(&mut self) {
        self.issue.iter().for_each(|issue| _ = self.machine.simulation.at_work.borrow_mut().remove(issue));
    }
}
