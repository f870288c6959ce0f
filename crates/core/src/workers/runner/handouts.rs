//! Fetches what a conversation points to, and puts together an agent's prompt and files.

use std::collections::btree_map::{BTreeMap, Entry};

use rules::change::CommentTarget;
use rules::conversation::links::{self, MOST_FILES, MOST_IMAGES};
use rules::conversation::{Conversation, EntryKind};
use rules::model::{Attachment, Download, IssueKey, IssueNumber, TextId};
use rules::runner::prompt::{Assignment, AttachmentNote, CONVERSATION_FILE, Extras};

use super::job::Job;
use crate::error::{Code, Result, Tolerate};
use crate::lookup::{Lookup, read_thread};
use crate::workshop::Workspace;

/// How many attachments are named, and how many mentioned issues are read.
const MOST_NAMED: usize = 50;
const MOST_MENTIONED: usize = 5;

/// What an agent is given besides the conversation.
#[derive(Default)]
pub struct Handouts {
    pub extras: Extras,
    /// The names of the files that its model is shown.
    pub images: Vec<String>,
}

/// A prompt with its images.
#[derive(Clone)]
pub struct Prompt {
    pub text: String,
    pub images: Vec<String>,
}

impl Handouts {
    /// Fetches the attachments into the workspace's folder, newest first, and reads the mentioned issues.
    pub async fn fetch(job: &Job<'_>, workspace: &dyn Workspace, conversation: &Conversation) -> Result<Self> {
        let session = job.session()?;
        let lookup = session.lookup(&job.queue);
        let mut handouts = Self::default();
        handouts.extras.folder = workspace.handouts_folder();
        for (count, (place, attachment)) in (1..=MOST_NAMED).zip(attachments(lookup, conversation).await?) {
            let download =
                if count <= MOST_FILES { Some(lookup.forge.download(&place, &attachment).await) } else { None };
            let file = match download {
                Some(Ok(Download::File(contents))) => {
                    let name = links::file_name(count, &attachment, &contents);
                    workspace.hand_out(&name, &contents)?;
                    if links::is_image_for_model(&contents) && handouts.images.len() < MOST_IMAGES {
                        handouts.images.push(name.clone());
                    }
                    Ok(name)
                }
                Some(Ok(Download::OnAnotherHost)) => Err("it is on another host than the forge"),
                Some(Ok(Download::TooLarge)) => Err("it is over 10 MB"),
                Some(Ok(Download::Missing)) => Err("the forge does not give it out"),
                Some(Err(_)) => Err("fetching it has failed"),
                None => Err("there are over 20 attachments"),
            };
            handouts.extras.attachments.push(AttachmentNote { url: attachment.url, name: attachment.name, file });
        }
        handouts.extras.mentioned = mentioned(lookup, conversation).await?;
        Ok(handouts)
    }

    /// Gives `text` its images, and writes the file that it names if the conversation is too long for it.
    pub fn complete(&self, text: String, assignment: &Assignment<'_>, workspace: &dyn Workspace) -> Result<Prompt> {
        if let Some(whole) = assignment.conversation_file() {
            workspace.hand_out(CONVERSATION_FILE, whole.as_bytes())?;
        }
        Ok(Prompt { text, images: self.images.clone() })
    }
}

/// One text that a person has written.
struct Text<'c> {
    on: CommentTarget,
    id: TextId,
    words: &'c str,
    /// An outsider can attach more to an approved text, and that shows as no edit.
    is_outsiders: bool,
}

/// The issue's body, and then people's other texts, newest first.
fn texts<'c>(conversation: &'c Conversation, body: &'c str, is_outsiders: bool) -> Vec<Text<'c>> {
    let on = CommentTarget::Issue(conversation.issue.number);
    let mut texts = vec![Text { on, id: TextId::Body, words: body, is_outsiders }];
    for entry in conversation.entries.iter().rev().filter(|entry| !matches!(entry.kind, EntryKind::Ours(_))) {
        texts.push(Text {
            on: entry.on,
            id: entry.id,
            words: &entry.text,
            is_outsiders: entry.kind == EntryKind::Report,
        });
    }
    texts
}

/// Each attachment once, with the issue or the pull request that it is on.
async fn attachments(lookup: Lookup<'_>, conversation: &Conversation) -> Result<Vec<(IssueKey, Attachment)>> {
    let body = conversation.issue_text();
    let texts = texts(conversation, &body, !lookup.is_trusted(conversation.issue.author.as_ref()).await?);
    let mut beside_texts = BTreeMap::new();
    let mut found: Vec<(IssueKey, Attachment)> = Vec::new();
    for text in texts {
        let place = lookup.key(text.on.among_issues());
        if let Entry::Vacant(unread) = beside_texts.entry(place.number) {
            unread.insert(lookup.forge.attached_files(&place).await?);
        }
        let beside = beside_texts[&place.number].iter().filter(|file| file.to == text.id && !text.is_outsiders);
        for attachment in links::attachments_in(text.words, text.id).into_iter().chain(beside.cloned()) {
            // One address may lack its host.
            let is_same = |known: &str| known.ends_with(&attachment.url) || attachment.url.ends_with(known);
            if found.len() < MOST_NAMED && !found.iter().any(|(_, known)| is_same(&known.url)) {
                found.push((place.clone(), attachment));
            }
        }
    }
    Ok(found)
}

async fn mentioned(
    lookup: Lookup<'_>,
    conversation: &Conversation,
) -> Result<Vec<(IssueNumber, Option<Conversation>)>> {
    let body = conversation.issue_text();
    let mut known: Vec<_> = conversation.pulls.iter().chain([&conversation.issue]).map(|own| own.number).collect();
    let mut numbers: Vec<_> =
        texts(conversation, &body, false).iter().flat_map(|text| links::issues_mentioned(text.words)).collect();
    numbers.retain(|number| {
        let is_new = !known.contains(number);
        known.push(*number);
        is_new
    });
    let mut others = Vec::new();
    for number in numbers.into_iter().take(MOST_MENTIONED) {
        let read = read_thread(lookup.forge, &lookup.key(number)).await;
        let Some(thread) = read.tolerate(&[Code::NotFound, Code::Gone, Code::Forbidden])? else { continue };
        let is_trusted = lookup.distrust(&thread.issue).await?.is_none();
        others.push((number, if is_trusted { Some(lookup.conversation_on_issue(&thread).await?) } else { None }));
    }
    Ok(others)
}
