//! The scheduler's edge: it gives the scheduler the time, and carries out the effects of what it decides.

use std::cell::RefCell;

use jiff::{SignedDuration, Timestamp};
use rules::model::Caller;
use rules::news::{Event, News};
use rules::runner::reset_time::LONGEST_LIMIT;
use rules::runner::rest::{Cause, Fault, Rest};
use rules::runner::scheduler::{Conditions, DayReading, Effect, RunMode, Scheduler};
use rules::runner::status;
use rules::settings::Queue;
use tokio::sync::watch;

use super::fallback::limit_ends_at;
use super::machine::Machine;
use crate::engine::Mode;
use crate::engine::day::check_day;
use crate::env::Env;
use crate::error::Result;
use crate::lookup::Lookup;

const REMEMBER: SignedDuration = SignedDuration::from_hours(7 * 24);

/// The one [`Scheduler`], for the supervisor and its polls. It is reached only inside a closure that cannot wait, so no
/// two uses overlap.
///
/// A full disk is one of the faults that it reports, so it goes on when the database cannot be written.
pub struct Scheduling<'s> {
    env: &'s Env<'s>,
    machine: Machine<'s>,
    scheduler: RefCell<Scheduler>,
    conditions: watch::Sender<Conditions>,
}

impl<'s> Scheduling<'s> {
    pub fn new(env: &'s Env<'s>, machine: Machine<'s>, mode: RunMode) -> Self {
        let scheduler = RefCell::new(Scheduler::new(mode, env.now()));
        Self { env, machine, scheduler, conditions: watch::Sender::default() }
    }

    /// Asks the scheduler something, at the present time.
    pub fn ask<T>(&self, question: impl FnOnce(&Scheduler, Timestamp) -> T) -> T {
        question(&self.scheduler.borrow(), self.env.now())
    }

    /// Changes the scheduler at the present time, and carries out the effects.
    pub fn update<T>(&self, change: impl FnOnce(&mut Scheduler, Timestamp) -> T) -> T {
        let mut scheduler = self.scheduler.borrow_mut();
        let result = change(&mut scheduler, self.env.now());
        for (queue, effect) in scheduler.take_effects() {
            self.carry_out(&queue, effect);
        }
        let conditions = scheduler.conditions();
        if *self.conditions.borrow() != conditions {
            self.conditions.send_replace(conditions);
        }
        result
    }

    /// Sets the queues to work on, with the rests that the database has for them.
    pub fn set_queues(&self, queues: &[&Queue]) {
        let saved_rests = |queue: &Queue| -> Vec<Rest> {
            let saved: Vec<Rest> = self.env.read(|tx| tx.cached(&rests_key(queue))).ok().flatten().unwrap_or_default();
            // The settings may now name an agent that is at no limit.
            let as_of_now = |rest: Rest| Rest { resets_at: rest.resets_at.and(limit_ends_at(self.env, queue)), ..rest };
            saved.into_iter().map(as_of_now).collect()
        };
        self.update(|scheduler, now| scheduler.set_queues(queues, saved_rests, now));
    }

    /// A job's view of the scheduler, which stays current.
    pub fn conditions(&self) -> watch::Receiver<Conditions> {
        self.conditions.subscribe()
    }

    /// Stores what `hermes issues status` shows.
    pub fn publish_status(&self) {
        let status = self.ask(Scheduler::status);
        let _ = self.env.write(|tx| tx.cache(status::CACHE_KEY, &status, tx.now + REMEMBER));
    }

    fn carry_out(&self, queue: &Queue, effect: Effect) {
        let say = |what: &str| self.machine.say(self.env, &format!("The queue {} {what}", queue.name));
        match effect {
            Effect::RestBegan(fault) => {
                say(&format!("rests: {}", fault.reason));
                // Reading the day's total has recorded that one, for every kind of worker.
                if fault.cause != Cause::Day {
                    self.note_in_journal(queue, "rests", &fault.reason);
                    self.add_news_of_rest(queue, &fault);
                }
            }
            Effect::RestEnded(Cause::Day) => say("goes on: the daily budget has room again."),
            Effect::RestEnded(Cause::RedBase) => {
                say("goes on: the base is green again.");
                self.note_in_journal(queue, "goes on", "the base is green again");
            }
            Effect::RestEnded(_) => {
                say("has got over a fault.");
                self.note_in_journal(queue, "goes on", "the cause of its rest is over");
            }
            Effect::SaveRests(rests) => {
                let _ = self.env.write(|tx| tx.cache(&rests_key(queue), &rests, tx.now + LONGEST_LIMIT));
            }
        }
    }

    fn note_in_journal(&self, queue: &Queue, what: &str, reason: &str) {
        let _ = self.env.write(|tx| tx.note_decision(queue.subject(), &Caller::Runner, what, reason));
    }

    fn add_news_of_rest(&self, queue: &Queue, fault: &Fault) {
        if !queue.notify.is_empty()
            && let Ok(settings) = self.env.settings()
        {
            let what = format!("The queue {} rests, and tries again by itself: {}", queue.name, fault.reason);
            let _ = self.env.write(|tx| tx.add_news(&News::of_queue(Event::Resting, queue, &settings.site, &what)));
        }
    }
}

fn rests_key(queue: &Queue) -> String {
    format!("rests of {} {}", queue.repo, queue.name)
}

/// Reads how much of the queue's daily budget all workers have used.
pub async fn read_day(lookup: Lookup<'_>) -> Result<DayReading> {
    Ok(check_day(lookup, &Caller::Runner, Mode::Act).await?.map_or(DayReading::NoBudget, DayReading::Read))
}
