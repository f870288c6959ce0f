//! One agent or command of a job: starting it, and cutting it off when it runs too long or falls silent.

use jiff::{SignedDuration, Timestamp};
use rules::model::Spend;
use rules::runner::scheduler::Progress;
use rules::text;

use super::job::Job;
use super::stop::Flow;
use crate::workshop::{Launch, ProcessEnd, ProcessEvent, ProcessResult, Program, RunningProcess, Workspace};

/// The shortest time between two reports of activity to `status`.
const REPORT_INTERVAL: SignedDuration = SignedDuration::from_secs(2);
/// Time at work is counted in steps of at most this length. One that takes far longer was spent asleep.
const STEP: SignedDuration = SignedDuration::from_secs(30);
const LONGEST_STEP: SignedDuration = SignedDuration::from_secs(60);

/// An agent or a command that a job has started.
pub struct Process<'p> {
    job: &'p Job<'p>,
    pub running: Box<dyn RunningProcess>,
    /// How it was cut off, such as "ran out of time after 1h 30m", once it has been.
    cut_off: Option<String>,
    reported_at: Timestamp,
}

impl<'p> Process<'p> {
    pub async fn start(job: &'p Job<'p>, workspace: &dyn Workspace, program: Program<'_>) -> Flow<Self> {
        job.stop.check()?;
        let launch = Launch {
            program,
            subject: &job.subject,
            settings: &job.queue.runner,
            secrets: &job.secrets(),
            starts_transcript: job.starts_transcript.take(),
        };
        let running = job.stop.run(workspace.start(launch)).await?;
        Ok(Self { job, running, cut_off: None, reported_at: job.env.now() })
    }

    /// Waits until the process is over, has reached the queue's timeout, or has been silent for `longest_silence`. Time
    /// in which the machine sleeps does not count. `charge` gets its usage as it comes, and can end the wait.
    pub async fn watch(
        &mut self,
        longest_silence: SignedDuration,
        charge: impl Fn(Vec<Spend>) -> Flow<()>,
    ) -> Flow<()> {
        let env = &self.job.env;
        let timeout = self.job.queue.gate.timeout;
        let mut time_at_work = SignedDuration::ZERO;
        let mut silence = SignedDuration::ZERO;
        while time_at_work < timeout && silence < longest_silence {
            let began_at = env.now();
            let event = tokio::select! {
                biased;
                () = env.clock.sleep(STEP.min(timeout - time_at_work).min(longest_silence - silence)) => None,
                event = self.running.next_event() => Some(event),
            };
            let passed = env.now().duration_since(began_at).clamp(SignedDuration::ZERO, LONGEST_STEP);
            time_at_work += passed;
            match event {
                None => {
                    silence += passed;
                    continue;
                }
                Some(ProcessEvent::Over) => return Ok(()),
                Some(ProcessEvent::Spent(spent)) => charge(spent)?,
                Some(ProcessEvent::Alive) => {}
            }
            silence = SignedDuration::ZERO;
            if env.now() >= self.reported_at + REPORT_INTERVAL {
                self.reported_at = env.now();
                self.job.report(Progress::Active);
            }
        }
        self.cut_off = Some(if time_at_work >= timeout {
            format!("ran out of time after {}", text::duration(timeout.as_secs()))
        } else {
            format!("stalled, with no sign of life for {}", text::duration(longest_silence.as_secs()))
        });
        Ok(())
    }

    pub fn is_cut_off(&self) -> bool {
        self.cut_off.is_some()
    }

    /// Ends whatever still runs, and gives the result, with its text fit to be posted.
    pub async fn finish(mut self) -> ProcessResult {
        let ProcessResult { ending, spent, outage } = self.running.finish().await;
        let ending = match (self.cut_off, ending) {
            (Some(how), ProcessEnd::Failed { output, .. }) => ProcessEnd::Failed { how, output },
            // If it was cut off and says to try later, its provider's outage is why it hung.
            (_, ending) => ending,
        };
        ProcessResult { ending: ending.map_text(|text| self.job.public(text)), spent, outage }
    }
}

/// The ending to act on, given that `watched` may have halted the job. A process that had just finished by then still
/// counts as done, so that its work is not paid for twice.
pub fn unless_halted(watched: Flow<()>, ending: ProcessEnd) -> Flow<ProcessEnd> {
    match (watched, ending) {
        (Err(halt), done @ ProcessEnd::Done(_)) if halt.leaves_finished_work_standing() => Ok(done),
        (watched, ending) => watched.map(|()| ending),
    }
}
