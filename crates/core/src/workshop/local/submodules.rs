//! Submodules. Each has a mirror of its own. Their addresses come from the base, so the token fetches nothing that an
//! agent has chosen.

use std::collections::BTreeMap;
use std::path::Path;

use rules::model::CommitSha;
use rules::runner::submodules::address;
use rules::text::code_span;

use super::git::{self, GitCause, GitResult};
use super::mirror::LocalMirror;
use crate::error::{Code, Error, Result};
use crate::workshop::{Checkout, Gap, Mirror};

/// The deepest nesting that is checked out, since a repository can be its own submodule.
const DEEPEST: usize = 8;

/// One section of `.gitmodules`.
#[derive(Default)]
struct Submodule {
    path: String,
    url: String,
    /// Whether the section says `update = none`, so that no clone has this submodule.
    is_skipped: bool,
}

/// The result of fetching a submodule's commit.
enum SubmoduleFetch {
    /// The commit is in this mirror.
    Done(Box<LocalMirror>),
    /// The commit cannot be had, for a reason that will last. Another host's outage counts so, since it must not hold
    /// the queue up.
    Unavailable(Error),
}

impl Submodule {
    /// Returns the gap that reports why this submodule cannot be fetched.
    fn gap(&self, error: &Error) -> Gap {
        Gap {
            problem: format!("the submodule {} cannot be fetched: {}", code_span(&self.path), error.message),
            fix: "Let the token read it, or fetch it in setup_command with a login of its own.",
        }
    }
}

impl LocalMirror {
    /// Returns the submodules that the `.gitmodules` of `base` lists, except those that no clone has.
    async fn submodules_of(&self, base: &CommitSha) -> Result<Vec<Submodule>> {
        // It fails where there is no such file.
        let listed =
            self.git("config").args(["-z", "--list", "--blob", &format!("{base}:.gitmodules")]).output().await?;
        let mut by_name = BTreeMap::<String, Submodule>::new();
        for entry in git::fields(&listed.stdout).map(git::lossy_text) {
            let (key, value) = entry.split_once('\n').unwrap_or_default();
            let (name, field) = key.rsplit_once('.').unwrap_or_default();
            let submodule = by_name.entry(name.into()).or_default();
            match field {
                "path" => submodule.path = value.into(),
                "url" => submodule.url = value.into(),
                "update" => submodule.is_skipped = value == "none",
                _ => {}
            }
        }
        Ok(by_name.into_values().filter(|submodule| !submodule.path.is_empty() && !submodule.is_skipped).collect())
    }

    /// Returns the submodule's commit that `commit` points to, if it has that submodule.
    async fn pinned_commit(&self, commit: &CommitSha, submodule: &Submodule) -> Result<Option<CommitSha>> {
        let list = self.git("ls-tree").env("GIT_LITERAL_PATHSPECS", "1").args([commit.as_str(), "--", &submodule.path]);
        let entry = git::lossy_text(&list.output().await?.stdout);
        Ok(entry.strip_prefix("160000 commit ").and_then(|rest| rest.split('\t').next()).map(CommitSha::new))
    }

    fn mirror_of(&self, submodule: &Submodule) -> Result<Self> {
        let url = address(&submodule.url, &self.origin.url);
        let url = url.ok_or_else(|| Error::new(Code::Rejected, "its address is neither HTTP nor on the forge"))?;
        Ok(self.of_submodule(url))
    }

    /// Fetches `commit` into the submodule's mirror, unless it is there already. An outage of the forge is an error.
    async fn fetch_submodule(&self, submodule: &Submodule, commit: &CommitSha) -> GitResult<SubmoduleFetch> {
        let mirror = match self.mirror_of(submodule) {
            Ok(mirror) => mirror,
            Err(error) => return Ok(SubmoduleFetch::Unavailable(error)),
        };
        let fetching = async {
            if !mirror.has(commit).await? {
                mirror.fetch_and_list().await?;
            }
            // It may be on no branch, as when it was made for a pull request.
            if !mirror.has(commit).await? {
                mirror
                    .git_at_origin("fetch", &["--quiet", "--no-tags"])
                    .args([commit.as_str()])
                    .holding(&mirror.lock)
                    .run()
                    .await?;
            }
            GitResult::Ok(())
        };
        match fetching.await {
            Ok(()) => Ok(SubmoduleFetch::Done(Box::new(mirror))),
            Err(failure) if failure.cause == GitCause::Outage && self.is_on_forge(&mirror.origin.url) => Err(failure),
            Err(failure) => Ok(SubmoduleFetch::Unavailable(failure.error)),
        }
    }

    /// Checks out the submodules in a new clone. Returns a gap for each that cannot be fetched, which stays an empty
    /// folder.
    pub(super) async fn add_submodules(
        &self,
        work: &Path,
        checkout: Checkout<'_>,
        depth: usize,
    ) -> GitResult<Vec<Gap>> {
        let mut gaps = Vec::new();
        if depth >= DEEPEST || !work.join(".gitmodules").exists() {
            return Ok(gaps);
        }
        for submodule in self.submodules_of(checkout.base).await? {
            let Some(commit) = self.pinned_commit(checkout.commit, &submodule).await? else { continue };
            let base = self.pinned_commit(checkout.base, &submodule).await?.unwrap_or(commit.clone());
            // Its own submodules' addresses are read from the base's commit.
            self.fetch_submodule(&submodule, &base).await?;
            match self.fetch_submodule(&submodule, &commit).await? {
                SubmoduleFetch::Done(mirror) => {
                    let folder = work.join(&submodule.path);
                    let inner = Checkout { commit: &commit, base: &base, ..checkout };
                    let clone = async || {
                        super::remove_folder(folder.clone()).await?;
                        mirror.clone_to(&folder, inner, depth + 1).await
                    };
                    gaps.extend(mirror.retry_after_repair(clone).await?);
                    let register = self.git_in_new_clone(work, "submodule").env("GIT_LITERAL_PATHSPECS", "1");
                    register.args(["init", "--", &submodule.path]).run().await?;
                }
                SubmoduleFetch::Unavailable(error) => gaps.push(submodule.gap(&error)),
            }
        }
        Ok(gaps)
    }

    /// Whether the repository of the submodule at `path` has that commit.
    pub(super) async fn is_published(&self, base: &CommitSha, path: &str, commit: &CommitSha) -> Result<bool> {
        match self.submodules_of(base).await?.iter().find(|submodule| submodule.path == path) {
            Some(submodule) => Ok(matches!(self.fetch_submodule(submodule, commit).await?, SubmoduleFetch::Done(_))),
            None => Ok(false),
        }
    }

    /// Returns a gap for each submodule that cannot be reached. It only asks each for its branches.
    pub(super) async fn unreachable_submodules(&self, base: &CommitSha) -> Result<Vec<Gap>> {
        let mut gaps = Vec::new();
        for submodule in self.submodules_of(base).await? {
            let ask = async {
                let mirror = self.mirror_of(&submodule)?;
                mirror.git_at_origin("ls-remote", &["--heads"]).env("GIT_DIR", &self.git_dir).run().await
            };
            gaps.extend(ask.await.err().map(|failure| submodule.gap(&failure.error)));
        }
        Ok(gaps)
    }
}
