//! Reads a workspace's files. The agent can write its `.git`, hooks and configuration included, so they are read with
//! the mirror as git directory and with an index of our own.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rules::runner::objection::{LARGEST_CHANGE, LARGEST_FILE, Objection};

use super::agents_git::{AgentsGit, Index};
use super::git::{self, GitCommand};
use super::inspection::named_filters;
use super::workspace::{INDEX, LocalWorkspace};
use super::{entries, in_background, remove_folder};
use crate::error::Result;
use crate::workshop::Tree;

/// A path in the work tree, as git spells it.
pub type GitPath = Vec<u8>;

impl LocalWorkspace {
    fn git(&self, name: &'static str) -> GitCommand {
        self.mirror.git(name).in_work_tree(&self.work_tree()).with_index(&self.folder.join(INDEX))
    }

    /// Returns where a path of the work tree is on the disk.
    pub(super) fn file(&self, path: &[u8]) -> PathBuf {
        self.work_tree().join(OsStr::from_bytes(path))
    }

    /// Resets our index to `tree`, so that from now on the files are compared with it. Returns that index.
    pub(super) async fn compare_with(&self, tree: &Tree) -> Result<Index> {
        self.git("read-tree").args(["--reset", &tree.0]).run().await?;
        Ok(Index::read(&self.git("ls-files").args(Index::LISTING).bytes().await?))
    }

    /// Returns the paths that `git ls-files` lists with the options `kinds`.
    pub(super) async fn list(&self, kinds: &[&str]) -> Result<Vec<GitPath>> {
        let mut list = self.git("ls-files").env("GIT_LITERAL_PATHSPECS", "1").args(["-z", "--exclude-standard"]);
        let clones_own_rules = self.file(b".git/info/exclude");
        if clones_own_rules.is_file() {
            list = list.args(["--exclude-from"]).args([clones_own_rules]);
        }
        let listed = list.args(kinds).bytes().await?;
        Ok(git::fields(&listed).map(Into::into).collect())
    }

    /// Returns the untracked paths that git ignores. A folder stands for all that is in it.
    pub(super) async fn ignored(&self) -> Result<Vec<GitPath>> {
        let mut listed = self.list(&["--others", "--ignored", "--directory"]).await?;
        listed.sort();
        listed.dedup_by(|inner, outer| outer.ends_with(b"/") && inner.starts_with(outer));
        Ok(listed)
    }

    /// Returns the tracked files that differ from the index. A file that is just as a checkout writes it does not
    /// count, even if git would store it otherwise, as when it was committed with the wrong line ends.
    pub(super) async fn modified(&self, index: &Index) -> Result<Vec<GitPath>> {
        let mut modified = self.list(&["--modified"]).await?;
        let is_file = |path: &&GitPath| {
            index.entries.get(*path).is_some_and(|entry| entry.is_file()) && self.file(path).is_file()
        };
        let files: Vec<_> = modified.iter().filter(is_file).cloned().collect();
        if files.is_empty() {
            return Ok(modified);
        }
        let fresh = self.folder.join("fresh/");
        let work = self.work_tree();
        let check_out = self.git("checkout-index").args(["--force", "-z", "--stdin", "--prefix"]).args([&fresh]);
        check_out.input_fields(&files).run().await?;
        let compare = move || {
            let is_same = |path: &GitPath| {
                let path = OsStr::from_bytes(path);
                is_same_file(&fresh.join(path), &work.join(path)).unwrap_or(false)
            };
            files.into_iter().filter(is_same).collect::<HashSet<_>>()
        };
        let unchanged = in_background(compare).await;
        remove_folder(self.folder.join("fresh")).await?;
        modified.retain(|path| !unchanged.contains(path));
        Ok(modified)
    }

    /// Returns the files in the submodules of `index` that differ from each one's own `HEAD`.
    pub(super) async fn changed_in_submodules(&self, index: &Index) -> Result<Vec<GitPath>> {
        let submodules_in = |index: &Index, folder: &[u8]| -> Vec<GitPath> {
            let paths = index.entries.iter().filter(|(_, entry)| entry.is_submodule());
            paths.map(|(path, _)| [folder, path, b"/"].concat()).collect()
        };
        let mut changed = Vec::new();
        let mut folders = submodules_in(index, b"");
        while let Some(folder) = folders.pop() {
            let work = self.file(&folder);
            if entries(&work).is_empty() {
                continue;
            }
            let spare = self.mirror.spare_index();
            let own = AgentsGit::of(&self.mirror, &work).head_and_objects().await?;
            let git = |name| {
                let git = self.mirror.git(name).in_work_tree(&work).with_index(&spare.0);
                // In quotes, the path may hold a colon.
                own.iter()
                    .fold(git, |git, (_, objects)| git.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", format!("{objects:?}")))
            };
            if let Some((head, _)) = &own {
                git("read-tree").args([head.as_str()]).run().await?;
                folders
                    .extend(submodules_in(&Index::read(&git("ls-files").args(Index::LISTING).bytes().await?), &folder));
            }
            let listed = git("ls-files").args(["-z", "--exclude-standard", "--modified", "--others"]).bytes().await?;
            changed.extend(git::fields(&listed).map(|path| [&folder, path].concat()));
        }
        Ok(changed)
    }

    /// Removes from `paths` what git should not even read, such as large files and nested repositories. Returns an
    /// objection to each.
    pub(super) async fn exclude_unfit(&self, paths: &mut Vec<GitPath>, index: &Index) -> Result<Vec<Objection>> {
        let mut objections = Vec::new();
        let mut total_size = 0;
        let mut readable = Vec::new();
        for path in paths.drain(..) {
            let file = self.file(&path);
            let name = git::lossy_text(&path);
            let found = file.symlink_metadata().ok();
            let size = found.as_ref().map_or(0, |found| found.len());
            let is_submodule = index.entries.get(&path).is_some_and(|entry| entry.is_submodule());
            if found.as_ref().is_some_and(|found| found.is_dir()) && file.join(".git").exists() && !is_submodule {
                objections.push(Objection::NestedRepository(name));
            } else if found.is_some_and(|found| !found.is_file() && !found.is_dir() && !found.is_symlink()) {
                objections.push(Objection::Unreadable(format!("{name} is no file")));
            } else if size > LARGEST_FILE && self.is_moved(&path, index).await? {
                readable.push(path);
            } else if size > LARGEST_FILE && (size > LARGEST_CHANGE || !self.goes_to_lfs(&path).await?) {
                objections.push(Objection::LargeFile(name));
            } else {
                total_size += size;
                readable.push(path);
            }
        }
        if total_size > LARGEST_CHANGE {
            objections.push(Objection::LargeChange);
        } else {
            *paths = readable;
        }
        Ok(objections)
    }

    /// Whether the index has the file's content under another name.
    async fn is_moved(&self, path: &[u8], index: &Index) -> Result<bool> {
        let hash = self.git("hash-object").args(["--"]).args([OsStr::from_bytes(path)]);
        let id = hash.text().await?;
        Ok(index.entries.values().any(|entry| entry.id == id))
    }

    async fn goes_to_lfs(&self, path: &[u8]) -> Result<bool> {
        let answer = self.git("check-attr").args(["-z", "--stdin", "filter"]).input_fields([path]).bytes().await?;
        Ok(named_filters(&answer).iter().any(|(_, name)| self.mirror.can_run_filter(name)))
    }

    /// Removes the paths from our index, so that git reads those files anew even if they have not changed.
    pub(super) async fn remove_from_index(&self, paths: &[GitPath]) -> Result<()> {
        Ok(self.git("update-index").args(["--force-remove", "-z", "--stdin"]).input_fields(paths).run().await?)
    }

    /// Writes and returns the tree of our index, with `paths` as the work tree has them and without `dropped`.
    pub(super) async fn write_tree(&self, paths: &[GitPath], dropped: &[GitPath]) -> Result<Tree> {
        if !paths.is_empty() {
            let options = ["--add", "--remove", "--replace", "-z", "--stdin"];
            self.git("update-index").args(options).input_fields(paths).holding(&self.mirror.lock).run().await?;
        }
        if !dropped.is_empty() {
            self.remove_from_index(dropped).await?;
        }
        Ok(Tree(self.git("write-tree").holding(&self.mirror.lock).text().await?))
    }
}

fn is_same_file(one: &Path, other: &Path) -> std::io::Result<bool> {
    let traits = |file: &Path| file.symlink_metadata().map(|file| (file.is_file(), file.len(), file.mode() & 0o100));
    Ok(traits(one)? == traits(other)? && fs::read(one)? == fs::read(other)?)
}
