//! A model of git, in which a file merges whole or conflicts. The scenarios and the soak have the real one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use hermes_issues_sandbox::{Conflict, Git, GitCommit, MergeMethod};
use jiff::Timestamp;

pub type Files = BTreeMap<String, String>;

pub const MARKERS: &str = "<<<<<<<";
pub const BROKEN: &str = "broken";
/// The text of `tests/N` that fails without `work N`.
pub const REAL_TEST: &str = "real";

/// Two files whose names start with `clash` pass alone, and fail together.
pub fn passes_verify(files: &Files) -> bool {
    let clashes = files.keys().filter(|name| name.starts_with("clash")).count();
    let tested = files.iter().filter(|(_, text)| *text == REAL_TEST).map(|(name, _)| name.replace("tests/", "work "));
    clashes <= 1
        && tested.into_iter().all(|work| files.contains_key(&work))
        && files.values().all(|text| text != BROKEN && text != MARKERS)
}

pub struct Commit {
    pub files: Files,
    pub parents: Vec<String>,
    pub at: Timestamp,
    pub message: String,
}

impl Commit {
    /// One that no runner has made.
    fn plain(files: Files, parents: Vec<String>) -> Self {
        Self { files, parents, at: Timestamp::UNIX_EPOCH, message: String::new() }
    }
}

/// Every machine sees every commit. Only the refs are the origin's own.
#[derive(Default)]
pub struct Objects {
    commits: Vec<Commit>,
    pub refs: BTreeMap<String, String>,
}

#[derive(Clone)]
pub struct Repository(Arc<Mutex<Objects>>);

impl Repository {
    pub fn new() -> Self {
        let mut objects = Objects::default();
        let first = objects.add(Commit::plain(Files::new(), Vec::new()));
        objects.refs.insert("refs/heads/main".into(), first);
        Self(Arc::new(Mutex::new(objects)))
    }

    pub fn objects(&self) -> MutexGuard<'_, Objects> {
        self.0.lock().unwrap()
    }
}

impl Objects {
    /// A later commit has a higher name.
    pub fn add(&mut self, commit: Commit) -> String {
        self.commits.push(commit);
        format!("{:07}{}", self.commits.len() - 1, "a".repeat(33))
    }

    pub fn get(&self, sha: &str) -> &Commit {
        &self.commits[sha[..7].parse::<usize>().unwrap()]
    }

    pub fn branch(&self, name: &str) -> &String {
        &self.refs[&format!("refs/heads/{name}")]
    }

    /// With the commit itself.
    pub fn history(&self, sha: &str) -> BTreeSet<String> {
        let (mut found, mut next) = (BTreeSet::new(), vec![sha.to_owned()]);
        while let Some(sha) = next.pop() {
            if found.insert(sha.clone()) {
                next.extend(self.get(&sha).parents.iter().cloned());
            }
        }
        found
    }

    pub fn merge_base(&self, one: &str, other: &str) -> String {
        self.history(one).intersection(&self.history(other)).max().unwrap().clone()
    }

    /// Also gives the conflicts.
    pub fn merge(&self, ours: &str, theirs: &str) -> (Files, Vec<String>) {
        let [before, ours, theirs] = [&self.merge_base(ours, theirs), ours, theirs].map(|sha| &self.get(sha).files);
        merge_files(before, ours, theirs)
    }

    /// A person changes a file that no agent touches.
    pub fn push_to_base(&mut self, text: String) {
        self.change_base("", |files| _ = files.insert("a person's".into(), text));
    }

    pub fn base_files(&self) -> Files {
        self.get(self.branch("main")).files.clone()
    }

    /// A person pushes a commit.
    pub fn change_base(&mut self, message: &str, change: impl FnOnce(&mut Files)) {
        let mut files = self.base_files();
        change(&mut files);
        let commit =
            self.add(Commit { message: message.into(), ..Commit::plain(files, vec![self.branch("main").clone()]) });
        self.refs.insert("refs/heads/main".into(), commit);
    }
}

/// Also gives the conflicts.
pub fn merge_files(before: &Files, ours: &Files, theirs: &Files) -> (Files, Vec<String>) {
    let (mut merged, mut conflicts) = (Files::new(), Vec::new());
    for name in ours.keys().chain(theirs.keys()).collect::<BTreeSet<_>>() {
        let text = match [before, ours, theirs].map(|files| files.get(name)) {
            [before, ours, theirs] if ours == before => theirs.cloned(),
            [before, ours, theirs] if theirs == before || theirs == ours => ours.cloned(),
            _ => {
                conflicts.push(name.clone());
                Some(MARKERS.into())
            }
        };
        merged.extend(text.map(|text| (name.clone(), text)));
    }
    (merged, conflicts)
}

impl Git for Repository {
    fn head_of(&self, branch: &str) -> Option<String> {
        self.objects().refs.get(&format!("refs/heads/{branch}")).cloned()
    }

    fn commits(&self, base: &str, head: &str) -> Vec<GitCommit> {
        let objects = self.objects();
        let shown = |sha: &String| {
            let Commit { parents, at, .. } = objects.get(sha);
            GitCommit { sha: sha.clone(), parents: parents.clone(), at: *at, message: "Task".into() }
        };
        objects.history(head).difference(&objects.history(objects.branch(base))).map(shown).collect()
    }

    fn files(&self, base: &str, head: &str) -> Vec<(String, Option<String>)> {
        let objects = self.objects();
        let before = &objects.get(&objects.merge_base(objects.branch(base), head)).files;
        let after = &objects.get(head).files;
        let names: BTreeSet<_> = before.keys().chain(after.keys()).collect();
        let changed = names.into_iter().filter(|name| before.get(*name) != after.get(*name));
        changed
            .map(|name| (name.clone(), Some(after.get(name).map_or("-".into(), |text| format!("+{text}")))))
            .collect()
    }

    fn conflicts(&self, base: &str, head: &str) -> bool {
        let objects = self.objects();
        !objects.merge(objects.branch(base), head).1.is_empty()
    }

    /// It always squashes.
    fn merge(&self, base: &str, head: &str, _: MergeMethod, _: &str) -> Result<(), Conflict> {
        let mut objects = self.objects();
        let (files, _) = objects.merge(objects.branch(base), head);
        assert!(passes_verify(&files), "a merge broke the base: {files:?}");
        let parents = vec![objects.branch(base).clone()];
        let merged = objects.add(Commit::plain(files, parents));
        objects.refs.insert(format!("refs/heads/{base}"), merged);
        Ok(())
    }
}
