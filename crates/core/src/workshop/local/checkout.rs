//! Makes a workspace: an ordinary clone, with the branches, tags, submodules and LFS files. It has no login.

use std::path::Path;
use std::rc::Rc;

use super::git::{GitCommand, GitResult, WITHOUT_USERS_FILES};
use super::lfs;
use super::mirror::LocalMirror;
use super::workspace::{LocalWorkspace, Place};
use crate::workshop::{Checkout, Gap, Workspace, ref_of};

/// Settings for each clone. An agent's own git must write files as ours reads them, whatever the user's configuration
/// says.
const CLONES_CONFIG: [(&str, &str); 4] =
    [("remote.origin.pushurl", "/dev/null"), ("core.autocrlf", "false"), ("core.eol", "lf"), ("core.symlinks", "true")];

impl LocalMirror {
    pub(super) async fn new_workspace(&self, checkout: Checkout<'_>) -> GitResult<LocalWorkspace> {
        self.new_workspace_at(self.new_place(), checkout).await
    }

    pub(super) async fn new_workspace_at(&self, place: Rc<Place>, checkout: Checkout<'_>) -> GitResult<LocalWorkspace> {
        let mut workspace = LocalWorkspace::new(self.clone(), place);
        match self.clone_to(&workspace.work_tree(), checkout, 0).await {
            Ok(gaps) => workspace.gaps = gaps,
            Err(failure) => {
                workspace.remove().await?;
                return Err(failure);
            }
        }
        workspace.copy_index()?;
        Ok(workspace)
    }

    /// Clones the mirror to `work`, and returns what the clone lacks. `depth` is 0 for a workspace, and one more for
    /// each level of submodule. A submodule is on no branch.
    pub(super) async fn clone_to(&self, work: &Path, checkout: Checkout<'_>, depth: usize) -> GitResult<Vec<Gap>> {
        // With copies, since an agent could write through a hard link and a sandbox would not see a shared folder.
        let mut clone = GitCommand::new(&self.machine, None, "clone");
        clone = clone.args(["--quiet", "--no-hardlinks", "--no-checkout", "--template="]);
        for (key, value) in CLONES_CONFIG.iter().chain(&WITHOUT_USERS_FILES).chain(lfs::filter_config(&self.machine)) {
            clone = clone.args([format!("--config={key}={value}")]);
        }
        let guard = self.lock.lock().await;
        if depth == 0 {
            // The clone then has the base as a branch of its own, and as `origin/HEAD`. Git replaces the file in one
            // step. While it is written in place, the mirror is no repository to a git that runs meanwhile.
            self.git("symbolic-ref").args(["HEAD", &ref_of(&self.origin.base)]).run().await?;
        }
        clone.args([&self.git_dir, work]).run().await?;
        drop(guard);

        self.git_in_new_clone(work, "config").args(["remote.origin.url", self.origin.url.as_str()]).run().await?;
        let place = if depth == 0 { vec!["-B", checkout.branch] } else { vec!["--detach"] };
        let options = ["--quiet", "--force"];
        self.git_in_new_clone(work, "checkout")
            .args(options)
            .args(place)
            .args([checkout.commit.as_str()])
            .run()
            .await?;
        let mut gaps = self.add_lfs_files(work, checkout).await?;
        gaps.extend(Box::pin(self.add_submodules(work, checkout, depth)).await?);
        Ok(gaps)
    }

    /// Prepares a git command in a clone that nothing but git has touched yet. Afterwards its `.git` is the agent's,
    /// and cannot be trusted.
    pub(super) fn git_in_new_clone(&self, work: &Path, name: &'static str) -> GitCommand {
        GitCommand::new(&self.machine, Some(&work.join(".git")), name).in_work_tree(work)
    }
}
