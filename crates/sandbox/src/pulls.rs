//! What GitHub stores about pull requests and their checks, and what people do to them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use crate::git::{Conflict, MergeMethod};
use crate::world::{COPILOT, World};

pub const MAIN: &str = "main";
/// The app behind every workflow's checks.
pub const ACTIONS: &str = "github-actions";

#[derive(Clone, Debug, Serialize)]
pub struct Commit {
    pub sha: String,
    pub parents: Vec<String>,
    pub author: String,
    pub by_github: bool,
    pub at: Timestamp,
}

#[derive(Clone, Debug, Serialize)]
pub struct Thread {
    /// Of each comment in it.
    pub authors: Vec<String>,
    pub resolved: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Review {
    pub author: String,
    pub approves: bool,
    pub sha: String,
    pub at: Timestamp,
}

/// A review's words, with any on a line of the file `a`.
#[derive(Clone, Debug, Serialize)]
pub struct WrittenReview {
    pub id: u64,
    pub author: String,
    pub at: Timestamp,
    pub body: String,
    pub on_line: Option<String>,
    pub approves: bool,
    pub edited_at: Option<Timestamp>,
    pub is_dismissed: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Pull {
    /// The issue that it was really written for, which GitHub does not know.
    pub written_for: u32,
    pub branch: String,
    pub base: String,
    pub from_fork: bool,
    pub draft: bool,
    pub commits: Vec<Commit>,
    /// Name and patch; a binary file has none.
    pub files: Vec<(String, Option<String>)>,
    pub closes: Vec<u32>,
    pub mentions: Vec<u32>,
    pub connected: Vec<u32>,
    pub conflicts: bool,
    pub behind: bool,
    pub mergeability_unknown: bool,
    pub queue_place: crate::QueuePlace,
    pub threads: Vec<Thread>,
    pub reviews: Vec<Review>,
    pub written_reviews: Vec<WrittenReview>,
    /// With git: when its head was last pushed, if that was after its opening.
    pub pushed_at: Option<Timestamp>,
    /// By whom, and at which commit.
    pub merged: Option<(String, String)>,
    /// The commit that its merge has put on the base.
    pub merge_commit: Option<String>,
    /// With git: the base's commit and the head, from which `commits` and `files` were worked out.
    #[serde(skip)]
    pub followed: Option<(String, String)>,
}

impl Pull {
    pub fn head(&self) -> String {
        // A head that the base already has is not among the commits.
        let last = self.commits.last().map(|commit| &commit.sha);
        last.or(self.followed.as_ref().map(|(_, head)| head)).cloned().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Fixes,
    Connected,
    Mention,
    None,
}

#[derive(Clone, Debug)]
pub struct Run {
    /// Also the id of its check suite.
    pub id: u64,
    pub workflow: u64,
    /// What started it, such as `pull_request` or `push`.
    pub event: String,
    pub path: String,
    /// `None` while it runs.
    pub conclusion: Option<String>,
    pub attempt: u32,
}

#[derive(Clone, Debug)]
pub struct Check {
    pub id: u64,
    pub suite: u64,
    pub app: String,
    pub name: String,
    pub conclusion: Option<String>,
}

/// All that reports on one commit.
#[derive(Clone, Debug, Default)]
pub struct Ci {
    pub runs: Vec<Run>,
    pub checks: Vec<Check>,
    /// Context and state.
    pub statuses: Vec<(String, String)>,
    /// Of the statuses, by context.
    pub descriptions: BTreeMap<String, String>,
    /// Of the checks, by name: title, summary and text.
    pub outputs: BTreeMap<String, [String; 3]>,
}

/// The numbers that follow `words` in a text.
pub(crate) fn issues_named(text: &str, words: &str) -> Vec<u32> {
    let number_at = |rest: &str| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    text.split(words).skip(1).filter_map(number_at).collect()
}

impl World {
    pub fn pull(&mut self, number: u32) -> &mut Pull {
        self.issue(number).pull.as_mut().unwrap_or_else(|| panic!("#{number} is no pull request"))
    }

    /// Oldest first.
    pub fn pulls_for(&mut self, issue: u32) -> Vec<u32> {
        let pulls =
            self.repo().issues.values().filter(|pr| pr.pull.as_ref().is_some_and(|pull| pull.written_for == issue));
        pulls.map(|pr| pr.number).collect()
    }

    /// A draft with one empty commit, as Copilot opens them.
    pub fn open_pull(&mut self, author: &str, issue: u32, link: Link) -> u32 {
        let base = self.copilot.base_of(issue).unwrap_or(MAIN).to_owned();
        let number = self.open_by(author, &format!("[WIP] Work for issue {issue}"), &[]);
        let only = |kinds: &[Link]| if kinds.contains(&link) { vec![issue] } else { Vec::new() };
        self.issue(number).body = match link {
            Link::Fixes => format!("Fixes #{issue}"),
            Link::Mention => format!("See #{issue}"),
            Link::Connected | Link::None => String::new(),
        };
        self.issue(number).pull = Some(Pull {
            written_for: issue,
            branch: format!("{}/work-{number}", if author == COPILOT { "copilot" } else { author }),
            draft: true,
            // A closing keyword links only into the default branch.
            closes: if base == MAIN { only(&[Link::Fixes, Link::Connected]) } else { Vec::new() },
            mentions: only(&[Link::Fixes, Link::Mention]),
            connected: only(&[Link::Connected]),
            base,
            ..Pull::default()
        });
        self.commit(number, author, false);
        if link != Link::None {
            let kind = if link == Link::Connected { "connected" } else { "cross-referenced" };
            self.event(issue, author, kind, json!({}));
        }
        number
    }

    /// A pull request that is ready, with one commit. `Fixes #12` in its body links it to that issue.
    pub fn propose(&mut self, author: &str, branch: &str, title: &str, body: &str) -> u32 {
        self.propose_into(MAIN, author, branch, title, body)
    }

    pub(crate) fn propose_into(&mut self, base: &str, author: &str, branch: &str, title: &str, body: &str) -> u32 {
        let closes = issues_named(body, "Fixes #");
        let pr = self.open_by(author, title, &[]);
        for &issue in &closes {
            self.event(issue, author, "cross-referenced", json!({"source": pr}));
        }
        self.issue(pr).body = body.into();
        self.issue(pr).pull = Some(Pull {
            written_for: closes.first().or(issues_named(body, "Part of #").first()).copied().unwrap_or(0),
            branch: branch.into(),
            base: base.into(),
            mentions: closes.clone(),
            closes,
            ..Pull::default()
        });
        if self.repo().git.is_none() {
            self.push(pr, author);
        }
        self.follow_git();
        pr
    }

    pub fn open_pull_from(&self, branch: &str) -> Option<u32> {
        let is_from_branch = |pull: &Pull| pull.branch == branch && !pull.from_fork;
        let mut open = self.repos[self.current].issues.values().filter(|pr| pr.is_open());
        open.find(|pr| pr.pull.as_ref().is_some_and(is_from_branch)).map(|pr| pr.number)
    }

    /// A commit with changes; gives its SHA. No CI starts.
    pub fn push(&mut self, pr: u32, author: &str) -> String {
        let files = &mut self.pull(pr).files;
        files.push((format!("src/part{}.rs", files.len() + 1), Some("@@ -1 +1 @@\n-let a = 1;\n+let a = 2;".into())));
        self.commit(pr, author, false)
    }

    pub(crate) fn commit(&mut self, pr: u32, author: &str, merges_base: bool) -> String {
        let (id, at) = (self.next_id(), self.stamp());
        let sha = format!("{:016x}{id:024x}", id.wrapping_mul(0x9E37_79B9_7F4A_7C15));
        let pull = self.pull(pr);
        let parents =
            pull.commits.last().map(|last| last.sha.clone()).into_iter().chain(merges_base.then(|| "b".repeat(40)));
        pull.commits.push(Commit {
            sha: sha.clone(),
            parents: parents.collect(),
            author: author.into(),
            by_github: merges_base,
            at,
        });
        self.event(pr, author, "committed", json!({"sha": sha, "message": "Change a part"}));
        sha
    }

    /// Of the head commit.
    pub fn ci(&mut self, pr: u32) -> &mut Ci {
        let head = self.pull(pr).head();
        self.repo().ci.entry(head).or_default()
    }

    /// A run of a workflow with one job, on the head commit. A held run has no job.
    pub fn run_workflow(&mut self, pr: u32, workflow: u64, job: &str, conclusion: Option<&str>) -> u64 {
        let jobs = if conclusion == Some("action_required") { Vec::new() } else { vec![(job, conclusion)] };
        self.run_jobs(pr, workflow, &jobs, conclusion)
    }

    /// A run of a workflow on the head commit, with each job's name and conclusion. Workflow 0 is Copilot's own.
    pub fn run_jobs(&mut self, pr: u32, workflow: u64, jobs: &[(&str, Option<&str>)], conclusion: Option<&str>) -> u64 {
        let id = self.next_id();
        let path =
            if workflow == 0 { "dynamic/agents/copilot-pull-request-reviewer" } else { ".github/workflows/ci.yml" };
        let (event, conclusion) = ("pull_request".into(), conclusion.map(str::to_owned));
        self.ci(pr).runs.push(Run { id, workflow, event, path: path.into(), conclusion, attempt: 1 });
        for (name, conclusion) in jobs {
            self.report_check(pr, id, ACTIONS, name, *conclusion);
        }
        id
    }

    /// A check run on the head commit. A job that is run again is a new check in the same suite.
    pub fn report_check(&mut self, pr: u32, suite: u64, app: &str, name: &str, conclusion: Option<&str>) {
        let id = self.next_id();
        let check = Check { id, suite, app: app.into(), name: name.into(), conclusion: conclusion.map(str::to_owned) };
        self.ci(pr).checks.push(check);
    }

    /// Sets a status on any commit, such as one of the base.
    pub fn report_status(&mut self, commit: &str, check: &str, state: &str) {
        let statuses = &mut self.repo().ci.entry(commit.into()).or_default().statuses;
        statuses.retain(|(name, _)| name != check);
        statuses.push((check.into(), state.into()));
    }

    /// Rules and CODEOWNERS do this too, in the name of whoever set them off.
    pub fn request_review(&mut self, pr: u32, actor: &str, reviewer: &str) {
        self.event(pr, actor, "review_requested", json!({"reviewer": reviewer}));
    }

    pub fn review(&mut self, pr: u32, author: &str, approves: bool) {
        let at = self.stamp();
        let pull = self.pull(pr);
        pull.reviews.retain(|earlier| earlier.author != author);
        pull.reviews.push(Review { author: author.into(), approves, sha: pull.head(), at });
        self.issue(pr).updated_at = self.stamp();
    }

    pub fn write_review(&mut self, pr: u32, author: &str, approves: bool, body: &str, on_line: Option<&str>) {
        self.review(pr, author, approves);
        let (id, at) = (self.next_id(), self.stamp());
        let on_line = on_line.map(Into::into);
        self.pull(pr).written_reviews.push(WrittenReview {
            id,
            author: author.into(),
            at,
            body: body.into(),
            on_line,
            approves,
            edited_at: None,
            is_dismissed: false,
        });
    }

    pub fn start_thread(&mut self, pr: u32, authors: &[&str]) {
        self.pull(pr)
            .threads
            .push(Thread { authors: authors.iter().map(ToString::to_string).collect(), resolved: false });
        self.issue(pr).updated_at = self.stamp();
    }

    pub fn merge(&mut self, pr: u32, actor: &str) {
        self.merge_by(pr, actor, MergeMethod::Squash, None).expect("it has no conflict");
    }

    /// With no `message`, the commit has the pull request's title alone.
    pub fn merge_by(
        &mut self,
        pr: u32,
        actor: &str,
        method: MergeMethod,
        message: Option<String>,
    ) -> Result<(), Conflict> {
        let pull = self.pull(pr).clone();
        let message = message.unwrap_or_else(|| format!("{} (#{pr})", self.issue(pr).title));
        if let Some(git) = &self.repo().git {
            git.merge(&pull.base, &pull.head(), method, &message)?;
        }
        self.pull(pr).merged = Some((actor.into(), pull.head()));
        let on_base = self.repo().git.as_ref().and_then(|git| git.head_of(&pull.base));
        self.pull(pr).merge_commit = Some(on_base.unwrap_or("c".repeat(40)));
        self.event(pr, actor, "merged", json!({}));
        [pr].into_iter().chain(pull.closes).for_each(|number| self.close(number, actor));
        self.follow_git();
        Ok(())
    }

    pub(crate) fn review_decision(&mut self, pr: u32) -> Option<&'static str> {
        let (writers, required) = (self.repo().writers.clone(), self.repo().requires_approval);
        let reviews = &self.pull(pr).reviews;
        let any =
            |approves| reviews.iter().any(|review| review.approves == approves && writers.contains(&review.author));
        required.then(|| {
            if any(false) {
                "CHANGES_REQUESTED"
            } else if any(true) {
                "APPROVED"
            } else {
                "REVIEW_REQUIRED"
            }
        })
    }

    pub(crate) fn merge_state(&mut self, pr: u32) -> &'static str {
        let (pull, ci, unapproved) =
            (self.pull(pr).clone(), self.ci(pr).clone(), self.review_decision(pr).is_some_and(|d| d != "APPROVED"));
        let good = |check: &Check| matches!(check.conclusion.as_deref(), Some("success" | "skipped" | "neutral"));
        let passed = |name: &String| {
            ci.checks.iter().rfind(|check| check.name == *name).is_some_and(good)
                || ci.statuses.contains(&(name.clone(), "success".into()))
        };
        // To GitHub, a job that was skipped takes the place of its earlier failure.
        let counts_against = |check: &Check| {
            let is_skipped_later = ci.checks.iter().any(|later| {
                later.id > check.id && later.name == check.name && later.conclusion.as_deref() == Some("skipped")
            });
            !good(check) && !is_skipped_later
        };
        let repo = self.repo();
        let open_threads = repo.requires_resolved_threads && pull.threads.iter().any(|thread| !thread.resolved);
        match () {
            () if pull.mergeability_unknown => "UNKNOWN",
            () if pull.conflicts => "DIRTY",
            () if pull.behind => "BEHIND",
            () if unapproved || open_threads || !repo.required_checks.iter().all(passed) => "BLOCKED",
            () if ci.checks.iter().any(counts_against) || ci.statuses.iter().any(|(_, state)| state != "success") => {
                "UNSTABLE"
            }
            () => "CLEAN",
        }
    }
}
