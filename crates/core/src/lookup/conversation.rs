//! Reads an issue's conversation: its own comments, and those of each of its pull requests.

use rules::change::CommentTarget;
use rules::conversation::Conversation;
use rules::conversation::reading::Voice;
use rules::conversation::steering::{Move, next_move};
use rules::lease::discussion::{Discussion, Thread};
use rules::model::{Actor, EventKind, Login, Opened, PullNumber, WriteAccess, marker};
use rules::settings::Authors;

use super::Lookup;
use crate::error::{Code, Result, Tolerate};

impl Lookup<'_> {
    /// `open_pull` is the issue's, which no comment may name yet.
    pub async fn conversation(&self, thread: &Thread, open_pull: Option<PullNumber>) -> Result<Conversation> {
        let mut conversation = self.conversation_on_issue(thread).await?;
        let mut pulls = thread.discussion.pulls();
        pulls.extend(open_pull.filter(|pull| !pulls.contains(pull)));
        if thread.discussion.may_lack_a_pull() {
            pulls.extend(self.unnamed_pulls(thread, &pulls).await?);
            pulls.sort();
        }
        for pull in pulls {
            let added = self.add_pull(&mut conversation, &thread.discussion, pull).await;
            // An earlier one may have been deleted.
            added.tolerate(if Some(pull) == open_pull { &[] } else { &[Code::NotFound, Code::Gone] })?;
        }
        conversation.sort();
        Ok(conversation)
    }

    /// The conversation without the issue's pull requests.
    pub async fn conversation_on_issue(&self, thread: &Thread) -> Result<Conversation> {
        let Thread { issue, discussion, .. } = thread;
        let approved = match self.is_trusted(issue.author.as_ref()).await? {
            true => Vec::new(),
            false => self.approved_comments(issue, &discussion.comments).await?,
        };
        let mut conversation = Conversation::of(issue.clone());
        for comment in &discussion.comments {
            let voice = match approved.contains(&comment.id) {
                true => Voice::Approved,
                false => self.voice_of(comment.author.as_ref(), &comment.body, discussion).await?,
            };
            conversation.add_comment(CommentTarget::Issue(issue.number), comment, voice, &discussion.me);
        }
        Ok(conversation)
    }

    /// What commands and replies have asked for, and has not happened yet.
    pub async fn next_move(&self, conversation: &Conversation) -> Result<Option<Move>> {
        if !conversation.may_need_a_move(self.queue) {
            return Ok(None);
        }
        let timeline = self.forge.timeline(&self.key(conversation.issue.number)).await?;
        Ok(next_move(conversation, &timeline, self.queue))
    }

    /// The pull requests that runners have opened for the issue, by its timeline, but for the `known` ones.
    async fn unnamed_pulls(&self, thread: &Thread, known: &[PullNumber]) -> Result<Vec<PullNumber>> {
        let is_worker = |actor: Option<&Login>| actor.is_some_and(|login| thread.discussion.is_worker(login));
        let mut found = Vec::new();
        for event in self.forge.timeline(&thread.key).await? {
            if let EventKind::Linked { by_pull: Some(pull) } = event.kind
                && is_worker(event.actor.as_ref().map(|actor| &actor.login))
                && !known.contains(&pull)
                && !found.contains(&pull)
                && let Some(text) =
                    self.forge.pull_as_issue(&self.pull_key(pull)).await.tolerate(&[Code::NotFound, Code::Gone])?
                && is_worker(text.author.as_ref())
                && Opened::in_description(&text.body).is_some_and(|opened| opened.issue == thread.issue.number)
            {
                found.push(pull);
            }
        }
        Ok(found)
    }

    async fn add_pull(&self, conversation: &mut Conversation, discussion: &Discussion, pull: PullNumber) -> Result<()> {
        let key = self.pull_key(pull);
        let on = CommentTarget::Pull(pull);
        let mut text = self.forge.pull_as_issue(&key).await?;
        if !text.is_pull_request() {
            return Ok(());
        }
        if !self.is_trusted(text.author.as_ref()).await? {
            text.summary.title.clear();
            text.body.clear();
        }
        conversation.pulls.push(text);
        for comment in self.forge.comments(&key.among_issues()).await? {
            let voice = self.voice_of(comment.author.as_ref(), &comment.body, discussion).await?;
            conversation.add_comment(on, &comment, voice, &discussion.me);
        }
        for remark in self.forge.remarks_in_reviews(&key).await? {
            let voice = self.voice_of(remark.author.as_ref(), "", discussion).await?;
            conversation.add_remark(on, remark, voice, &discussion.me);
        }
        Ok(())
    }

    async fn voice_of(&self, author: Option<&Actor>, body: &str, discussion: &Discussion) -> Result<Voice> {
        let Some(author) = author else {
            return Ok(if self.is_trusted(None).await? { Voice::Trusted } else { Voice::Stranger });
        };
        let login = &author.login;
        let is_worker = discussion.is_worker(login);
        if self.queue.is_bot(author) && !(is_worker && marker::is_marked(body)) {
            return Ok(Voice::Bot);
        }
        if is_worker {
            return Ok(Voice::Writer);
        }
        let is_listed = matches!(&self.queue.trusted_authors, Authors::Listed(listed) if listed.contains(login));
        Ok(match self.forge.write_access(&self.queue.repo, login).await? {
            WriteAccess::Yes => Voice::Writer,
            // The setting is how a user names the writers that Gitea does not show.
            WriteAccess::Unknown if is_listed => Voice::Writer,
            _ if self.is_trusted(Some(login)).await? => Voice::Trusted,
            _ => Voice::Stranger,
        })
    }
}
