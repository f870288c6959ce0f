//! One agent or command at work. Threads feed its prompt and drain both of its pipes, so that it never waits for us and
//! we never wait for it.

use std::io::{Read, Write};
use std::process::ExitStatus;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tokio::sync::Notify;

use super::agents::{Adapter, Stream, how_it_ended};
use super::sandbox::{Enclosure, Process};
use super::transcript::Transcript;
use crate::workshop::{ProcessEnd, ProcessEvent, ProcessResult, RunningProcess};

/// A longer line is passed on in pieces.
const LONGEST_LINE: usize = 1 << 20;
const SIGN_EVERY: Duration = Duration::from_millis(100);
/// For an agent that has given its result and does not exit.
const LINGERING: Duration = Duration::from_secs(5);
/// A process that has shed its marker and its group can keep a pipe open for ever.
const LAST_OUTPUT: Duration = Duration::from_secs(2);

pub struct LocalProcess {
    enclosure: Enclosure,
    shared: Arc<Shared>,
}

struct Shared {
    heard: Mutex<Heard>,
    /// The process has exited, or a pipe has closed.
    ended: Notify,
}

struct Heard {
    adapter: Box<dyn Adapter>,
    transcript: Transcript,
    has_new_output: bool,
    result_at: Option<Instant>,
    exit: Option<ExitStatus>,
    open_pipes: u8,
}

impl Shared {
    fn heard(&self) -> MutexGuard<'_, Heard> {
        self.heard.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn drain(&self, mut pipe: impl Read, stream: Stream) {
        let (mut chunk, mut unfinished) = (vec![0; 1 << 16], Vec::new());
        loop {
            let count = match pipe.read(&mut chunk) {
                Err(cause) if cause.kind() == std::io::ErrorKind::Interrupted => continue,
                read => read.unwrap_or(0),
            };
            let last_line_end =
                chunk[..count].iter().rposition(|&byte| byte == b'\n').map(|end| unfinished.len() + end + 1);
            unfinished.extend_from_slice(&chunk[..count]);
            let takes_all = count == 0 || unfinished.len() > LONGEST_LINE;
            let taken = if takes_all { unfinished.len() } else { last_line_end.unwrap_or(0) };
            self.heard().hear(stream, &String::from_utf8_lossy(&unfinished[..taken]));
            unfinished.drain(..taken);
            if count == 0 {
                break;
            }
        }
        self.heard().open_pipes -= 1;
        self.ended.notify_one();
    }
}

impl Heard {
    fn hear(&mut self, stream: Stream, lines: &str) {
        self.has_new_output |= self.adapter.is_sign_of_life(lines);
        let for_people = self.adapter.read(stream, lines);
        self.transcript.add(&for_people);
        // An agent can take its work up again.
        self.result_at = self.adapter.has_result().then(|| self.result_at.unwrap_or_else(Instant::now));
    }
}

impl LocalProcess {
    /// Its three streams are pipes.
    pub fn watch(process: Process, prompt: String, adapter: Box<dyn Adapter>, transcript: Transcript) -> Self {
        let Process { mut child, enclosure } = process;
        let heard = Heard { adapter, transcript, has_new_output: false, result_at: None, exit: None, open_pipes: 2 };
        let shared = Arc::new(Shared { heard: Mutex::new(heard), ended: Notify::new() });
        let process = Self { enclosure, shared };
        let (Some(mut stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three are piped")
        };
        std::thread::spawn(move || stdin.write_all(prompt.as_bytes()));
        process.on_thread(|shared| shared.drain(stdout, Stream::Output));
        process.on_thread(|shared| shared.drain(stderr, Stream::Errors));
        process.on_thread(move |shared| {
            let exit = child.wait().ok();
            shared.heard().exit = exit;
            shared.ended.notify_one();
        });
        process
    }

    fn on_thread(&self, work: impl FnOnce(&Shared) + Send + 'static) {
        let shared = Arc::clone(&self.shared);
        std::thread::spawn(move || work(&shared));
    }

    fn take_event(&self) -> Option<ProcessEvent> {
        let mut heard = self.shared.heard();
        let spent = heard.adapter.take_spent();
        if !spent.is_empty() {
            Some(ProcessEvent::Spent(spent))
        } else if heard.exit.is_some() || heard.result_at.is_some_and(|at| at.elapsed() > LINGERING) {
            Some(ProcessEvent::Over)
        } else if std::mem::take(&mut heard.has_new_output) {
            Some(ProcessEvent::Alive)
        } else {
            None
        }
    }
}

#[async_trait(?Send)]
impl RunningProcess for LocalProcess {
    async fn next_event(&mut self) -> ProcessEvent {
        loop {
            let _ = tokio::time::timeout(SIGN_EVERY, self.shared.ended.notified()).await;
            if let Some(sign) = self.take_event() {
                return sign;
            }
        }
    }

    async fn finish(&mut self) -> ProcessResult {
        // How it exits once we have signalled it says nothing about its work.
        let own_exit = self.shared.heard().exit.map(|exit| self.enclosure.exit_of(exit));
        self.enclosure.end().await;
        let all_read = async {
            while self.shared.heard().open_pipes > 0 {
                self.shared.ended.notified().await;
            }
        };
        let _ = tokio::time::timeout(LAST_OUTPUT, all_read).await;
        let mut heard = self.shared.heard();
        let refusals = self.enclosure.refusals();
        refusals.iter().for_each(|refusal| heard.transcript.add(&format!("{refusal}\n")));
        heard.transcript.add(&format!("--- it {}\n", how_it_ended(own_exit)));
        let spent = heard.adapter.take_last_spent();
        ProcessResult { spent, ending: with_refusals(heard.adapter.ending(own_exit), &refusals) }
    }
}

/// They go last, where even a short excerpt of the output has them.
fn with_refusals(ending: ProcessEnd, refusals: &[String]) -> ProcessEnd {
    match (ending, refusals.last()) {
        (ProcessEnd::Failed { how, output }, Some(_)) => {
            ProcessEnd::Failed { how, output: format!("{}\n{}\n", output.trim_end(), refusals.join("\n")) }
        }
        (ProcessEnd::TryLater(reason), Some(last)) => {
            ProcessEnd::TryLater(format!("{}. {last}", reason.trim_end_matches('.')))
        }
        (ending, _) => ending,
    }
}

/// An agent that could not be started, with the reason.
pub struct NotStarted(pub String);

#[async_trait(?Send)]
impl RunningProcess for NotStarted {
    async fn next_event(&mut self) -> ProcessEvent {
        ProcessEvent::Over
    }

    async fn finish(&mut self) -> ProcessResult {
        ProcessResult { ending: ProcessEnd::TryLater(self.0.clone()), spent: Vec::new() }
    }
}

#[cfg(test)]
mod tests {
    use std::borrow::Cow;

    use super::*;
    use crate::workshop::local::invocation::Invocation;
    use crate::workshop::local::sandbox::{Role, Room, Sandbox, Streams};

    /// Ends with the size of the largest piece that it was given.
    struct Measure(usize);

    impl Adapter for Measure {
        fn read<'t>(&mut self, _: Stream, lines: &'t str) -> Cow<'t, str> {
            self.0 = self.0.max(lines.len());
            "".into()
        }

        fn ending(&self, _: Option<ExitStatus>) -> ProcessEnd {
            ProcessEnd::Done(self.0.to_string())
        }
    }

    #[tokio::test]
    async fn a_line_without_end_is_never_held_whole() {
        let folder = tempfile::tempdir().unwrap();
        let transcript = Transcript::open(folder.path().join("log"), true, Default::default()).unwrap();
        let room = Room::new(folder.path(), Role::Command);
        std::fs::create_dir(&room.work).unwrap();
        let head = Invocation::of_shell(&format!("head -c {} /dev/zero", 3 * LONGEST_LINE), "", Default::default());
        let process = Sandbox::for_test(None, folder.path()).spawn(head, &room, None, Streams::Piped).unwrap();
        let mut process = LocalProcess::watch(process, String::new(), Box::new(Measure(0)), transcript);
        while !matches!(process.next_event().await, ProcessEvent::Over) {}
        let ProcessEnd::Done(largest) = process.finish().await.ending else { panic!("it always ends so") };
        assert!((LONGEST_LINE..2 * LONGEST_LINE).contains(&largest.parse().unwrap()), "{largest}");
    }
}
