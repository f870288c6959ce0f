//! The stand-in for GitHub with real git. Other tests prove nothing unless it refuses what GitHub refuses.

use std::process::Command;

use hermes_issues_sandbox::{BOT, BranchRule, MergeMethod, OWNER, SandboxSite, Site};

struct Clone {
    site: SandboxSite,
    folder: tempfile::TempDir,
}

impl Clone {
    /// `origin` is a person's way in, and `bot` the plugin's.
    fn new() -> Self {
        let clone = Self { site: SandboxSite::default(), folder: tempfile::tempdir().unwrap() };
        let url = |login| clone.site.clone_url().replace("://", &format!("://x:{}@", clone.site.token_of(login)));
        clone.run(&format!("git clone -q {} .; git remote add bot {}", url("ann"), url(BOT)));
        clone
    }

    /// Gives all that it printed. `save FILE TEXT` commits a file.
    #[track_caller]
    fn run(&self, script: &str) -> String {
        let save = r#"save() { mkdir -p "$(dirname $1)"; echo $2 >$1; git add -A; git commit -qm "Write $1"; }"#;
        let mut shell = Command::new("sh");
        shell.args(["-ec", &format!("exec 2>&1; {save}; {script}")]).current_dir(&self.folder);
        shell.env("GIT_CONFIG_GLOBAL", "/dev/null");
        for role in ["AUTHOR", "COMMITTER"] {
            shell.env(format!("GIT_{role}_NAME"), "ann").env(format!("GIT_{role}_EMAIL"), "ann@example.invalid");
        }
        let output = shell.output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        assert!(output.status.success(), "{script}: {printed}");
        printed
    }

    /// A pull request that adds the file `a`, and a base that has gained the file `b` since.
    fn with_pull() -> Self {
        let clone = Self::new();
        clone.run("git checkout -qb work; save a 1; git push -q origin work");
        clone.site.propose("work", "");
        clone.run("git checkout -q main; save b 1; git push -q origin main; git checkout -q work");
        clone
    }

    fn files_of_pull(&self) -> Vec<String> {
        self.site.world(|world| world.pull(1).files.iter().map(|(name, _)| name.clone()).collect())
    }
}

#[test]
fn only_a_rebase_drops_what_a_merge_commit_changed() {
    for (method, files, commits) in [
        (MergeMethod::Squash, "a\nb\nc", "3"),
        (MergeMethod::Merge, "a\nb\nc", "5"),
        (MergeMethod::Rebase, "a\nb", "3"),
    ] {
        let clone = Clone::with_pull();
        clone.run("git merge -q --no-commit main; save c 1; git push -q origin work");
        clone.site.world(|world| world.merge_by(1, OWNER, method, None)).unwrap();
        assert_eq!(clone.run("git fetch -q; git ls-tree --name-only origin/main"), files, "{method:?}");
        assert_eq!(clone.run("git rev-list --count origin/main"), commits, "{method:?}");
    }
}

#[test]
fn a_rebase_meets_the_conflict_that_a_merge_commit_resolved() {
    let clone = Clone::with_pull();
    clone.run("save b 2; git merge -q -X ours main; git push -q origin work");
    assert!(clone.site.world(|world| world.merge_by(1, OWNER, MergeMethod::Rebase, None)).is_err());
    assert!(!clone.site.is_merged(1));
}

#[test]
fn a_pull_request_follows_force_pushes_unless_it_trails() {
    let clone = Clone::with_pull();
    clone.site.set_rule(BranchRule::UpToDate);
    assert!(clone.site.world(|world| world.pull(1).behind));

    clone.site.world(|world| world.let_pulls_trail(true));
    clone.run("git reset -q --hard main; save c 1; git push -qf origin work");
    assert_eq!(clone.files_of_pull(), ["a"]);
    clone.site.world(|world| world.let_pulls_trail(false));
    assert_eq!(clone.files_of_pull(), ["c"]);
    assert_eq!(clone.site.world(|world| world.pull(1).commits.len()), 1);
    assert!(!clone.site.world(|world| world.pull(1).behind));

    clone.run("git push -qf origin main~:main");
    assert_eq!(clone.files_of_pull(), ["b", "c"]);
}

#[test]
fn a_branch_with_older_workflows_is_refused_in_githubs_words() {
    let clone = Clone::new();
    clone.site.set_rule(BranchRule::NoWorkflowChange);
    clone.run("git branch old; save .github/workflows/ci.yml 1; git push -q origin main");
    let said = clone.run("! git push --porcelain bot old");
    assert!(
        said.contains("[remote rejected] (refusing to allow a Personal Access Token to create or update"),
        "{said}"
    );
    assert!(!said.contains("remote:"), "{said}");

    clone.run("git push -q --atomic bot old:refs/saved/old main:refs/heads/new; git push -q bot :new");
    clone.site.lift_rule();
    clone.run("git push -q bot old");
}

#[test]
fn a_push_over_the_limit_gets_413() {
    let clone = Clone::new();
    clone.site.world(|world| world.push_limit = Some(2000));
    clone.run("save a 1; git push -q origin main");
    let said = clone.run("head -c 4000 /dev/urandom >big; save a 2; ! git push origin main");
    assert!(said.contains("413"), "{said}");
}
