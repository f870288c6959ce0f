//! What the pipeline asks of a person: all that the gate may ask, and what only Copilot needs.

use crate::gate::{Need, NeedText};
use crate::model::{Mark, PullNumber};

#[derive(Clone, Debug, PartialEq)]
pub enum PersonsTask {
    Gate(Need),
    EnableCopilot,
    BuyCredits,
    ChoosePull,
}

impl From<Need> for PersonsTask {
    fn from(need: Need) -> Self {
        Self::Gate(need)
    }
}

impl PersonsTask {
    pub fn text(&self) -> NeedText {
        match self {
            Self::Gate(need) => worded_for_copilot(need),
            Self::EnableCopilot => NeedText::new(
                "enable",
                "Copilot cannot be assigned",
                "Enable the coding agent for this repository and the token's user, and give the token write access to \
                 Actions, Contents, Issues and Pull requests.",
            ),
            Self::BuyCredits => NeedText::new(
                "credits",
                "Copilot's account lacks credits, quota or a plan, so the queue rests",
                "Mend that in the account's billing settings. One issue is tried again after an hour, and then at \
                 least every six hours.",
            ),
            Self::ChoosePull => NeedText::new("choose", "more than one pull request fits", "Close all but one."),
        }
    }

    pub fn mark(&self, pr: Option<PullNumber>) -> Mark {
        match self {
            // Each try without credits may leave a new draft, and that is no news.
            Self::BuyCredits => self.text().mark(None),
            _ => self.text().mark(pr),
        }
    }
}

fn worded_for_copilot(need: &Need) -> NeedText {
    let mut text = need.text();
    text.remedy = match need {
        Need::ApproveWorkflows(_) => {
            "Read the changes, then choose \"Approve and run workflows\". The repository's Copilot settings can switch \
             this step off."
        }
        Need::RequiredReview => "Someone with write access must approve it, and not the person who assigned Copilot.",
        _ => text.remedy,
    };
    text
}
