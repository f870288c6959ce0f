//! Tries the machine out before an issue is claimed: at the start, after a change of settings, and after a fault. It
//! costs no tokens, and posts nothing.

use rules::runner::outcome::Outcome;
use rules::runner::rest::{Cause, Fault};
use rules::runner::{branches, wording};
use rules::text::code_span;

use super::job::{Fetched, Flow, Git, Job};
use super::saving::{Holder, Note};
use crate::error::{Code, Error, Result};

impl Job<'_> {
    pub async fn probe(&self) {
        let passed = self.try_machine().await;
        self.runner.state.borrow_mut().of(&self.queue).is_probed = passed.is_ok();
        match passed {
            Ok(()) => self.runner.end_rest(&self.queue, Cause::Base),
            Err(_) if self.stop.check().is_err() => {}
            Err(Outcome::Fault(fault @ Fault { cause: Cause::Base, .. })) => _ = self.runner.rest(&self.queue, fault),
            Err(other) => _ = self.runner.rest(&self.queue, Fault { cause: Cause::Machine, reason: other.reason() }),
        }
    }

    async fn try_machine(&self) -> Flow<()> {
        let is_resting_for = |cause| self.runner.state.borrow_mut().of(&self.queue).rest_for(cause).is_some();
        let trying = async {
            self.runner.workshop.check_programs(&self.queue).await?;
            let git = self.git().await?;
            let Fetched { refs, base } = git.fetch().await?;
            if let Some(branch) = refs.branches().find(|branch| branches::is_in_the_way(&self.queue, branch)) {
                let problem = format!("the branch {} is in the way of the runner's own", code_span(branch));
                return Err(Error::new(Code::InvalidSetting, problem).hint("Change the setting branch_prefix."));
            }
            // Before the look at the disk, since it makes room.
            self.save_leftovers(&git).await?;
            self.runner.workshop.check_disk()?;
            git.mirror.check_may_push(&base).await?;
            if is_resting_for(Cause::Machine) {
                git.mirror.check_out(&base, "trial").await?.remove().await?;
                let line = self.line()?;
                line.forge().check_may_write(&self.queue.repo).await?;
                line.forge().check_may_open_pulls(&self.queue.repo).await?;
            }
            Ok::<_, Error>((git, base))
        };
        let (git, base) = self.stop.unless_ordered(trying).await??;
        self.runner.end_rest(&self.queue, Cause::Machine);
        if is_resting_for(Cause::Base) {
            self.starts_transcript.set(true);
            self.check_base(&git, &base).await?;
        }
        Ok(())
    }

    async fn save_leftovers(&self, git: &Git<'_>) -> Result<()> {
        for workspace in git.mirror.leftovers().await? {
            let Some(note) = Note::of(&*workspace) else {
                workspace.remove().await?;
                continue;
            };
            let issue = self.queue.repo.issue(note.issue);
            let is_open = match self.line()?.forge().issue(&issue).await {
                Err(error) if error.code.is_final() => false,
                found => found?.is_open,
            };
            // A push could bring back a branch that was merged and deleted meanwhile.
            let kept = if is_open {
                self.save_work(git, &*workspace, Holder::Anybody).await?.map(|withheld| withheld.folder)
            } else {
                Some(workspace.keep(note.issue).await?)
            };
            let result = kept.map_or("It is saved.".to_owned(), |folder| wording::kept(&folder));
            self.runner.say(&format!("{issue} had work left in a workspace. {result}"));
        }
        Ok(())
    }
}
