//! A running agent or command.
//!
//! Its output is read on the runner's one thread, which also renews every lease. So it is read one chunk at a time, and
//! other jobs run between chunks.

use std::time::Duration;

use async_trait::async_trait;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, ChildStdout};
use tokio::time::{Instant, sleep_until, timeout};

use super::agents::{Adapter, Stream, how_it_ended};
use super::sandbox::{Enclosure, SpawnedProcess};
use super::transcript::TranscriptWriter;
use crate::workshop::{ProcessEnd, ProcessEvent, ProcessResult, RunningProcess};

const CHUNK_SIZE: usize = 1 << 16;
/// The most bytes of one line that are held. A longer line is passed on in pieces.
const LONGEST_LINE: usize = 1 << 20;
/// How often output and spending are reported. An adapter may find spending with no new output, as in Codex's files.
const REPORT_EVERY: Duration = Duration::from_millis(100);
/// How long an agent that has given its result may take to exit.
const LONGEST_LINGERING: Duration = Duration::from_secs(5);
/// How long to wait for the pipes to close. A process that has shed its marker and its group can hold one for ever.
const LONGEST_DRAIN: Duration = Duration::from_secs(2);

pub struct LocalProcess {
    enclosure: Enclosure,
    child: Child,
    output: OutputReader,
    next_report: Instant,
}

/// Passes what a process prints to its adapter and its transcript.
struct OutputReader {
    stdout: LineReader<ChildStdout>,
    stderr: LineReader<ChildStderr>,
    adapter: Box<dyn Adapter>,
    transcript: TranscriptWriter,
    /// Whether the process has shown a sign of life since the last [`ProcessEvent::Alive`].
    has_new_output: bool,
    /// When the agent gave its result, unless it has gone back to work since.
    result_at: Option<Instant>,
}

/// Cuts what comes from a pipe at the ends of lines.
struct LineReader<P> {
    pipe: P,
    is_open: bool,
    unfinished: Vec<u8>,
}

impl<P: AsyncRead + Unpin> LineReader<P> {
    fn new(pipe: Option<P>) -> Self {
        Self { pipe: pipe.expect("it is piped"), is_open: true, unfinished: Vec::new() }
    }

    /// Reads one chunk, and returns the lines that it completes, if any. This is cancel-safe.
    async fn read_chunk(&mut self) -> String {
        let start = self.unfinished.len();
        self.unfinished.reserve(CHUNK_SIZE);
        let count = (&mut self.pipe).take(CHUNK_SIZE as u64).read_buf(&mut self.unfinished).await.unwrap_or(0);
        self.is_open = count > 0;
        let end = if !self.is_open || self.unfinished.len() > LONGEST_LINE {
            self.unfinished.len()
        } else {
            self.unfinished[start..].iter().rposition(|&byte| byte == b'\n').map_or(0, |last| start + last + 1)
        };
        String::from_utf8_lossy(self.unfinished.drain(..end).as_slice()).into_owned()
    }
}

impl OutputReader {
    /// Reads until both pipes have closed. This is cancel-safe.
    async fn read_to_end(&mut self) {
        loop {
            // This is not biased, so that a flood on one pipe does not block the other.
            let (stream, lines) = tokio::select! {
                lines = self.stdout.read_chunk(), if self.stdout.is_open => (Stream::Output, lines),
                lines = self.stderr.read_chunk(), if self.stderr.is_open => (Stream::Errors, lines),
                else => return,
            };
            self.has_new_output |= self.adapter.is_sign_of_life(&lines);
            self.transcript.add(&self.adapter.read(stream, &lines));
            self.result_at = self.adapter.has_result().then(|| self.result_at.unwrap_or_else(Instant::now));
            tokio::task::yield_now().await;
        }
    }

    /// Reads until `other` is done, so that the process never blocks on a full pipe. Returns the result of `other`.
    async fn read_during<T>(&mut self, other: impl Future<Output = T>) -> T {
        let read_for_ever = async {
            self.read_to_end().await;
            std::future::pending().await
        };
        tokio::select! {
            biased;
            result = other => result,
            never = read_for_ever => never,
        }
    }
}

impl LocalProcess {
    /// Sends the prompt to a process whose three streams are pipes, and takes charge of it.
    pub fn watch(
        process: SpawnedProcess,
        prompt: String,
        adapter: Box<dyn Adapter>,
        transcript: TranscriptWriter,
    ) -> Self {
        let SpawnedProcess { mut child, enclosure } = process;
        let mut stdin = child.stdin.take().expect("it is piped");
        // Nothing waits for this, since an agent may never read its prompt.
        tokio::spawn(async move { stdin.write_all(prompt.as_bytes()).await });
        let output = OutputReader {
            stdout: LineReader::new(child.stdout.take()),
            stderr: LineReader::new(child.stderr.take()),
            adapter,
            transcript,
            has_new_output: false,
            result_at: None,
        };
        Self { enclosure, child, output, next_report: Instant::now() + REPORT_EVERY }
    }
}

#[async_trait(?Send)]
impl RunningProcess for LocalProcess {
    async fn next_event(&mut self) -> ProcessEvent {
        loop {
            let has_exited = tokio::select! {
                biased;
                _ = self.child.wait() => true,
                () = self.output.read_during(sleep_until(self.next_report)) => false,
            };
            self.next_report = Instant::now() + REPORT_EVERY;
            let spent = self.output.adapter.take_spent();
            if !spent.is_empty() {
                return ProcessEvent::Spent(spent);
            } else if has_exited || self.output.result_at.is_some_and(|at| at.elapsed() > LONGEST_LINGERING) {
                return ProcessEvent::Over;
            } else if std::mem::take(&mut self.output.has_new_output) {
                return ProcessEvent::Alive;
            }
        }
    }

    async fn finish(&mut self) -> ProcessResult {
        // How it exits once we have signalled it says nothing about its work.
        let own_exit = self.child.try_wait().ok().flatten().map(|exit| self.enclosure.exit_of(exit));
        self.output.read_during(self.enclosure.end()).await;
        let _ = timeout(LONGEST_DRAIN, self.output.read_to_end()).await;
        let OutputReader { adapter, transcript, .. } = &mut self.output;
        let refusals = self.enclosure.refusals();
        refusals.iter().for_each(|refusal| transcript.add(&format!("{refusal}\n")));
        transcript.add(&format!("--- it {}\n", how_it_ended(own_exit)));
        let spent = adapter.take_last_spent();
        ProcessResult {
            spent,
            outage: adapter.outage(own_exit),
            ending: with_refusals(adapter.ending(own_exit), &refusals),
        }
    }
}

/// Adds the sandbox's refusals to a failure. They go last, where even a short excerpt of the output has them.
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
        ProcessResult { ending: ProcessEnd::TryLater(self.0.clone()), spent: Vec::new(), outage: None }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::workshop::local::agents::Plain;
    use crate::workshop::local::invocation::Invocation;
    use crate::workshop::local::sandbox::{Role, RoleFolders, Sandbox, Streams};

    fn start(folder: &Path, script: &str, prompt: String) -> LocalProcess {
        let transcript = TranscriptWriter::open(folder.join("log"), true, Default::default()).unwrap();
        let folders = RoleFolders::new(folder, Role::Command);
        std::fs::create_dir(&folders.work).unwrap();
        let shell = Invocation::of_shell(script, "", Default::default());
        let process = Sandbox::for_test(None, folder).spawn(shell, &folders, None, Streams::Piped).unwrap();
        LocalProcess::watch(process, prompt, Box::<Plain>::default(), transcript)
    }

    #[tokio::test]
    async fn a_line_without_end_is_never_held_whole() {
        let mut reader = LineReader::new(Some(tokio::io::repeat(b'x').take(3 * LONGEST_LINE as u64)));
        let mut sizes = Vec::new();
        while reader.is_open {
            sizes.push(reader.read_chunk().await.len());
        }
        assert_eq!(sizes.iter().sum::<usize>(), 3 * LONGEST_LINE);
        assert_eq!(sizes.into_iter().max(), Some(LONGEST_LINE + CHUNK_SIZE));
    }

    #[tokio::test]
    async fn a_flood_and_an_unread_prompt_block_neither_us_nor_the_other_pipe() {
        let folder = tempfile::tempdir().unwrap();
        let script = "yes & head -c 1000000 /dev/zero >&2";
        let mut process = start(folder.path(), script, "x".repeat(1_000_000));
        while !matches!(process.next_event().await, ProcessEvent::Over) {}
        assert_eq!(process.finish().await.ending, ProcessEnd::Done(String::new()));
    }

    #[tokio::test]
    async fn what_a_process_prints_as_it_is_stopped_is_read() {
        let folder = tempfile::tempdir().unwrap();
        let script = "trap 'yes | head -c 1000000; echo Saved.; exit' TERM; echo Ready.; while :; do :; done";
        let mut process = start(folder.path(), script, String::new());
        process.next_event().await;
        let ProcessEnd::Failed { output, .. } = process.finish().await.ending else { panic!("it was stopped") };
        assert_eq!(output.lines().last(), Some("Saved."));
    }
}
