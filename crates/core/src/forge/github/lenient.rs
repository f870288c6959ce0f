//! Lists in which one odd item must not hide the others. What could matter is never passed over as if it were fine.

use jiff::Timestamp;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::paging::Page;
use super::wire::{Comment, Event, Issue};

/// The kinds of event whose details decide something.
const EVENTS_THAT_MATTER: [&str; 14] = [
    "assigned",
    "closed",
    "commented",
    "committed",
    "convert_to_draft",
    "copilot_work_finished",
    "copilot_work_finished_failure",
    "copilot_work_started",
    "labeled",
    "ready_for_review",
    "renamed",
    "reopened",
    "review_requested",
    "unlabeled",
];

pub(super) enum Remedy<T> {
    Drop,
    Replace(T),
    FailTheList,
}

pub(super) trait Item: Serialize + DeserializeOwned {
    /// For an item that does not parse, or is not complete.
    fn remedy(odd: &Value) -> Remedy<Self>;

    fn is_complete(&self) -> bool {
        true
    }
}

impl Item for Issue {
    /// Only the number and whom it is with are kept, and nothing is done to it.
    fn remedy(odd: &Value) -> Remedy<Self> {
        let bare = json!({
            "number": odd["number"], "title": "", "state": "open", "comments": 0, "created_at": Timestamp::UNIX_EPOCH,
            "pull_request": odd["pull_request"].is_object().then(|| json!({})), "is_unreadable": true,
        });
        let Ok(mut issue) = Self::deserialize(bare) else { return Remedy::Drop };
        issue.assignees = Vec::deserialize(&odd["assignees"]).unwrap_or_default();
        Remedy::Replace(issue)
    }
}

impl Item for Comment {
    /// It may be somebody's claim.
    fn remedy(_: &Value) -> Remedy<Self> {
        Remedy::FailTheList
    }
}

impl Item for Event {
    fn remedy(odd: &Value) -> Remedy<Self> {
        match odd["event"].as_str() {
            Some(kind) if EVENTS_THAT_MATTER.contains(&kind) => Remedy::FailTheList,
            Some(kind) => {
                let mut event = Self::default();
                event.event = Some(kind.to_owned());
                Remedy::Replace(event)
            }
            None => Remedy::Drop,
        }
    }

    fn is_complete(&self) -> bool {
        let kind = self.event.as_deref().unwrap_or_default();
        let needs_time = kind != "committed" && EVENTS_THAT_MATTER.contains(&kind);
        self.created_at.is_some() || !needs_time
    }
}

pub(super) struct Lenient<T> {
    items: Vec<T>,
    items_sent: usize,
}

/// For the cache. Each dropped item is a null, so that a full page is still a full page when it is read back.
impl<T: Item> Serialize for Lenient<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq((0..self.items_sent).map(|place| self.items.get(place)))
    }
}

impl<'de, T: Item> Deserialize<'de> for Lenient<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        // A null is something that the token may not see.
        let sent = Vec::<Option<Box<RawValue>>>::deserialize(from)?;
        let mut items = Vec::new();
        for raw in sent.iter().flatten() {
            match serde_json::from_str::<T>(raw.get()) {
                Ok(item) if item.is_complete() => items.push(item),
                _ => match T::remedy(&serde_json::from_str(raw.get()).unwrap_or_default()) {
                    Remedy::Drop => {}
                    Remedy::Replace(item) => items.push(item),
                    Remedy::FailTheList => return Err(D::Error::custom("an item that may matter cannot be read")),
                },
            }
        }
        if items.is_empty() && sent.iter().any(Option::is_some) {
            return Err(D::Error::custom("it is a list of something else"));
        }
        Ok(Self { items, items_sent: sent.len() })
    }
}

impl<T: Item> Page for Lenient<T> {
    type Item = T;

    fn items(&mut self) -> &mut Vec<T> {
        &mut self.items
    }

    fn items_sent(&mut self) -> usize {
        self.items_sent
    }
}
