//! Git LFS. A mirror holds the files in its own `lfs` folder. They are fetched and uploaded there, at the address that
//! the base gives, and a workspace gets copies.

use std::fs;
use std::path::{Path, PathBuf};

use rules::model::CommitSha;
use rules::runner::objection::Added;
use rules::text::code_span;
use url::Url;

use super::git::{self, GitCause, GitCommand, GitError, GitResult};
use super::mirror::LocalMirror;
use super::{Machine, in_background, on_disk};
use crate::error::Result;
use crate::workshop::{Checkout, Gap, ref_of};

pub const FILTER: &str = "lfs";
const FILTER_CONFIG: [(&str, &str); 4] = [
    ("filter.lfs.process", "git-lfs filter-process"),
    ("filter.lfs.clean", "git-lfs clean -- %f"),
    ("filter.lfs.smudge", "git-lfs smudge -- %f"),
    ("filter.lfs.required", "true"),
];

pub fn is_installed() -> bool {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join("git-lfs").is_file())
}

/// Returns the git settings that switch on the LFS filter, if git-lfs is installed.
pub(super) fn filter_config(machine: &Machine) -> &'static [(&'static str, &'static str)] {
    if machine.has_lfs { &FILTER_CONFIG } else { &[] }
}

/// Returns the path at which a git directory keeps the LFS file with that id.
pub fn stored_file(git_dir: &Path, id: &str) -> PathBuf {
    git_dir.join("lfs/objects").join(&id[..2]).join(&id[2..4]).join(id)
}

impl LocalMirror {
    /// Returns the values that the attribute `filter` has in these commits or trees.
    pub(super) async fn filters_in(&self, revisions: &[&str]) -> Result<Vec<String>> {
        let search = self.git("grep").args(["-h", "-a", "filter="]).args(revisions);
        let lines = search.args(["--", ":(glob)**/.gitattributes"]).text_if_yes().await?.unwrap_or_default();
        let words = lines.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace);
        let mut names: Vec<_> = words.filter_map(|word| word.strip_prefix("filter=")).map(String::from).collect();
        names.sort();
        names.dedup();
        Ok(names)
    }

    pub(super) fn can_run_filter(&self, name: &str) -> bool {
        name == FILTER && self.machine.has_lfs
    }

    /// Returns a gap for each filter that the commit uses and the runner cannot run.
    pub(super) async fn missing_filters(&self, commit: &CommitSha) -> Result<Vec<Gap>> {
        let gap = |name: String| Gap {
            problem: format!("the runner cannot run the filter {}, so it pushes no file that has it", code_span(&name)),
            fix: if name == FILTER { "Install git-lfs." } else { "Leave issues about those files to people." },
        };
        let filters = self.filters_in(&[commit.as_str()]).await?;
        Ok(filters.into_iter().filter(|name| !self.can_run_filter(name)).map(gap).collect())
    }

    /// Prepares `git lfs` for the repository's LFS server, which the `.lfsconfig` of the revision `base` may name.
    async fn git_at_lfs_server(&self, base: &str) -> Result<GitCommand> {
        let named = self.git("config").args(["--blob", &format!("{base}:.lfsconfig"), "lfs.url"]).output().await?;
        let named =
            Url::parse(git::lossy_text(&named.stdout).trim()).ok().filter(|url| url.scheme().starts_with("http"));
        let repository = self.origin.url.as_str();
        let usual = format!("{}.git/info/lfs", repository.trim_end_matches('/').trim_end_matches(".git"));
        let is_on_forge = self.is_on_forge(named.as_ref().unwrap_or(&self.origin.url));
        let server = named.map_or(usual, |url| url.as_str().trim_end_matches('/').to_owned());
        let git = self.git("lfs").config("remote.origin.url", repository).config("lfs.locksverify", "false");
        let git = git.config("lfs.url", &server).config("lfs.pushurl", &server);
        // The answer to that request has what each transfer needs, which may go to another host.
        Ok(if is_on_forge {
            git.with_token_for(&format!("{server}/objects/batch"), &self.origin.token.get())
        } else {
            git
        })
    }

    /// Replaces the LFS pointers in a new clone with their files. A file that the server lacks stays a pointer, and a
    /// gap is returned.
    pub(super) async fn add_lfs_files(&self, work: &Path, checkout: Checkout<'_>) -> GitResult<Vec<Gap>> {
        let commit = checkout.commit.as_str();
        if !self.machine.has_lfs || !self.filters_in(&[commit]).await?.iter().any(|name| name == FILTER) {
            return Ok(Vec::new());
        }
        let fetched =
            self.git_at_lfs_server(checkout.base.as_str()).await?.args(["fetch", "origin", commit]).run().await;
        let gap = match fetched {
            Ok(()) => None,
            Err(failure) if failure.cause == GitCause::Outage => return Err(failure),
            Err(GitError { error, .. }) => Some(Gap {
                problem: format!("some LFS files cannot be fetched: {}", error.message),
                fix: "Push them to the repository's LFS server.",
            }),
        };
        let listed = self.git("lfs").args(["ls-files", "--long", commit]).text().await?;
        let mirror = self.git_dir.clone();
        let clone = work.join(".git");
        let copy_all = move || {
            for id in listed.lines().filter_map(|line| line.get(..64)).filter(|id| stored_file(&mirror, id).exists()) {
                let copy = stored_file(&clone, id);
                fs::create_dir_all(copy.parent().expect("it lies in a folder"))?;
                fs::copy(stored_file(&mirror, id), copy)?;
            }
            Ok(())
        };
        in_background(copy_all).await.map_err(on_disk(work))?;
        self.git_in_new_clone(work, "lfs").args(["checkout"]).run().await?;
        Ok(Vec::from_iter(gap))
    }

    /// Uploads the files that `commit` adds to its first parent. The server says which it has already.
    pub(super) async fn upload_lfs_files(&self, commit: &CommitSha) -> Result<()> {
        if !self.git_dir.join("lfs/objects").exists() {
            return Ok(());
        }
        let options = ["-r", "--patch", "--unified=0", "--no-prefix", "-G^oid sha256:"];
        let patch = self.git("diff-tree").args(options).args([format!("{commit}^"), commit.to_string()]).text().await?;
        let added = Added::by_file(&patch);
        let ids: Vec<_> =
            added.iter().filter_map(Added::lfs_id).filter(|id| stored_file(&self.git_dir, id).exists()).collect();
        // So that the command line stays short.
        for some in ids.chunks(500) {
            let git = self.git_at_lfs_server(&ref_of(&self.origin.base)).await?;
            git.args(["push", "--object-id", "origin"]).args(some).run().await?;
        }
        Ok(())
    }
}
