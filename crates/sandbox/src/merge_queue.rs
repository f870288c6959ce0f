//! GitHub's merge queue. A test says when and how the queue's own checks end.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use crate::world::World;

const QUEUE_BOT: &str = "github-merge-queue[bot]";

/// Where a pull request stands with the merge queue.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub enum QueuePlace {
    #[default]
    NeverIn,
    In,
    Removed {
        at: Timestamp,
        reason: &'static str,
        tested: Option<String>,
    },
}

impl World {
    pub fn enqueue(&mut self, pr: u32, actor: &str) {
        self.pull(pr).queue_place = QueuePlace::In;
        self.event(pr, actor, "added_to_merge_queue", json!({}));
    }

    pub fn dequeue(&mut self, pr: u32, actor: &str) {
        self.remove_from_queue(pr, actor, "manual", None);
    }

    /// The check fails on the queue's own commit. The head's checks stay as they are.
    pub fn fail_in_queue(&mut self, pr: u32, check: &str, description: &str) {
        let tested = format!("{:040x}", self.next_id());
        self.report_status(&tested, check, "failure");
        self.repo().ci.entry(tested.clone()).or_default().descriptions.insert(check.into(), description.into());
        self.remove_from_queue(pr, QUEUE_BOT, "failed_checks", Some(tested));
    }

    /// As on GitHub, a merge ends with a removal too.
    pub fn pass_in_queue(&mut self, pr: u32) {
        self.remove_from_queue(pr, QUEUE_BOT, "merged", None);
        self.merge(pr, QUEUE_BOT);
    }

    fn remove_from_queue(&mut self, pr: u32, actor: &str, reason: &'static str, tested: Option<String>) {
        assert_eq!(self.pull(pr).queue_place, QueuePlace::In, "#{pr} is not in the merge queue");
        self.pull(pr).queue_place = QueuePlace::Removed { at: self.stamp(), reason, tested };
        self.event(pr, actor, "removed_from_merge_queue", json!({}));
    }
}
