//! Tries the machine out before an issue is claimed: at the start, after a change of settings, and after a fault. It
//! costs no tokens, and posts nothing.

use rules::model::Marker;
use rules::pick::eligibility::queue_whoever_has_it;
use rules::runner::outcome::Halt;
use rules::runner::rest::{Cause, Fault};
use rules::runner::{branches, wording};
use rules::settings::{Queue, WorkerKind};
use rules::text::code_span;

use super::asking::comment_once;
use super::job::{Fetched, Flow, Git, Job};
use super::note::{Note, UnreadNote};
use crate::error::{Code, Error, Result};
use crate::workshop::{Checkout, Workspace};

impl Job<'_> {
    pub async fn probe(&self) {
        let passed = self.try_machine().await;
        self.runner.state.borrow_mut().of(&self.queue).is_probed = passed.is_ok();
        match passed {
            Ok(()) => self.runner.end_rest(&self.queue, Cause::Base),
            Err(_) if self.stop.check().is_err() => {}
            Err(Halt::Fault(fault @ Fault { cause: Cause::Base, .. })) => _ = self.runner.rest(&self.queue, fault),
            Err(other) => _ = self.runner.rest(&self.queue, Fault { cause: Cause::Machine, reason: other.line() }),
        }
    }

    async fn try_machine(&self) -> Flow<()> {
        let is_resting_for = |cause| self.runner.state.borrow_mut().of(&self.queue).rest_for(cause).is_some();
        let trying = async {
            self.runner.workshop.check_programs(&self.queue).await?;
            let git = self.git().await?;
            for workspace in git.mirror.leftovers() {
                self.make_room(&*workspace).await;
            }
            if is_resting_for(Cause::Machine) && self.runner.workshop.check_disk().is_ok() {
                git.mirror.repair().await?;
            }
            let fetched = git.fetch().await?;
            if let Some(branch) = fetched.refs.branches().find(|branch| branches::is_in_the_way(&self.queue, branch)) {
                let problem = format!("the branch {} is in the way of the runner's own", code_span(branch));
                return Err(Error::new(Code::InvalidSetting, problem).hint("Change the setting branch_prefix."));
            }
            // Before the look at the disk, since it makes room.
            self.save_leftovers(&git, &fetched).await?;
            self.runner.workshop.check_disk()?;
            let base = fetched.base;
            git.mirror.check_may_push(&base).await?;
            if is_resting_for(Cause::Machine) {
                git.mirror.check_out(Checkout { commit: &base, branch: "trial", base: &base }).await?.remove().await?;
                let session = self.session()?;
                session.forge().check_may_write(&self.queue.repo).await?;
                session.forge().check_may_open_pulls(&self.queue.repo).await?;
            }
            Ok::<_, Error>((git, base))
        };
        let (git, base) = self.stop.run(trying).await?;
        self.runner.end_rest(&self.queue, Cause::Machine);
        if is_resting_for(Cause::Base) {
            self.starts_transcript.set(true);
            self.check_base(&git, &base).await?;
        }
        Ok(())
    }

    /// Queues can share a mirror. Each saves its own, under its own settings.
    async fn save_leftovers(&self, git: &Git<'_>, fetched: &Fetched) -> Result<()> {
        for workspace in git.mirror.leftovers() {
            let Some(note) = Note::of(&*workspace) else {
                workspace.remove().await?;
                continue;
            };
            let key = self.queue.repo.issue(note.issue);
            let issue = match self.session()?.forge().issue(&key).await {
                Err(error) if error.code.is_final() => None,
                found => Some(found?),
            };
            let settings = self.env.settings()?;
            let is_of_repo = |queue: &&Queue| queue.repo == key.repo;
            let named =
                settings.runner_queues().filter(is_of_repo).find(|queue| note.queue.as_ref() == Some(&queue.name));
            let by_labels = issue.as_ref().and_then(|issue| queue_whoever_has_it(settings, &key.repo, issue));
            let queue = named.or(by_labels.filter(|queue| queue.worker == WorkerKind::Runner));
            // A push could bring back a branch that was merged and deleted meanwhile.
            let kept = match queue.filter(|_| issue.is_some_and(|issue| issue.is_open)) {
                Some(queue) if queue.name != self.queue.name => continue,
                Some(_) => self.save_leftover(git, fetched, &*workspace, note).await?,
                None => Some(workspace.keep(key.number).await?),
            };
            let result = kept.map_or("It is saved.".to_owned(), |folder| wording::kept(&folder));
            self.runner.say(&format!("{key} had work left in a workspace. {result}"));
        }
        Ok(())
    }

    /// Gives its name among the kept workspaces, if not all of it is saved. The issue is then told so.
    async fn save_leftover(
        &self,
        git: &Git<'_>,
        fetched: &Fetched,
        workspace: &dyn Workspace,
        note: UnreadNote,
    ) -> Result<Option<String>> {
        let issue = note.issue;
        let saving = async {
            let note =
                note.read(git, fetched).await?.ok_or_else(|| Error::new(Code::HostError, "its note cannot be read"))?;
            self.save_work(git, workspace, &note).await
        };
        let (reason, folder) = match saving.await {
            Ok(None) => return Ok(None),
            Ok(Some(withheld)) => (withheld.reason, withheld.folder),
            // With room on the disk the cause lies in this workspace, which must not hold the queue up.
            Err(error) if error.code == Code::HostError && self.runner.workshop.check_disk().is_ok() => {
                (format!("{}.", error.message).into(), workspace.keep(issue).await?)
            }
            Err(error) => return Err(error),
        };
        let session = self.session()?;
        let text = wording::leftover_is_kept(&self.public(reason.text()), &folder, session.forge().scrubber())?;
        if let Err(error) =
            comment_once(&session, &self.queue.repo.issue(issue), &text, &Marker::Note { id: self.env.nonce() }).await
        {
            self.env.warn(format!("{issue} is not told of its kept workspace: {error}"));
        }
        Ok(Some(folder))
    }
}
