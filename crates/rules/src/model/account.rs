//! Tokens and time for each issue. An account outlives claims, and is stored as JSON under these field names.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::issue::Issue;
use super::names::SessionId;
use super::tokens::Tokens;
use crate::lease::bills::EarlierUse;
use crate::lease::election::Leases;
use crate::model::{Amount, Bill, BillsByModel, Money, Nonce};
use crate::settings::Queue;
use crate::settings::typed;
use crate::text;
use serde_json::Value;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    pub title: String,
    pub queue: Option<String>,
    /// How the last claim ended.
    pub outcome: Option<String>,
    /// Over all claims that have ended.
    pub held_seconds: i64,
    /// The part of the total that the forge is known to show.
    pub reported: Tokens,
    pub last_line_at: Option<Timestamp>,
    /// A digest, since the sentence may be the model's.
    pub last_sentence: Option<String>,
    /// The total at which the current budget began, less what other machines have used of it.
    pub budget_base: i64,
    /// The same, in dollars.
    pub cost_base: Money,
    pub budget_warned: bool,
    /// The issue was paused, so whoever claims it next has had a person's go-ahead.
    pub fresh_budget_due: bool,
    /// As in the latest claim's marker, which a person may delete.
    pub assigned_before: bool,
    /// This profile's latest claim. `None` if release 1.0 made it.
    pub last_claim: Option<Nonce>,
    /// The part of the total that is not that claim's to show.
    pub before_last_claim: Bill,
    /// The total by model when that claim was won.
    pub models_before_last_claim: BillsByModel,
    /// What that claim's marker is known to show.
    pub shown: Bill,
    /// What that claim had used when an edit of its marker was last made or called for.
    pub edit_due_at: Bill,
    /// Under that claim, an agent has finished without saying what it used.
    pub had_silent_agent: bool,
}

impl Account {
    /// Fit to show: the Python plugin stored titles as they came.
    pub fn title(&self) -> String {
        text::title(&self.title)
    }

    /// When a claim is won. `models` is what the issue has cost this profile. Whatever of that the last claim's marker
    /// does not show in `leases` becomes the new claim's to show.
    pub fn open_for_claim(
        &mut self,
        issue: &Issue,
        queue: &Queue,
        nonce: &Nonce,
        models: BillsByModel,
        leases: &Leases,
    ) {
        let total: Bill = models.values().copied().sum();
        self.title = text::title(&issue.title);
        self.queue = Some(queue.name.clone());
        if self.fresh_budget_due {
            self.fresh_budget_due = false;
            self.start_budget(total.into());
        }
        if self.last_claim.as_ref() != Some(nonce) {
            let on_forge = self.last_claim.as_ref().map(|last| self.before_last_claim + leases.shown_by(last));
            self.before_last_claim = on_forge.filter(|on_forge| (total - *on_forge).is_plausible()).unwrap_or(total);
            self.models_before_last_claim = models;
            self.last_claim = Some(nonce.clone());
            self.had_silent_agent = false;
            self.note_shown(Bill::default());
        }
    }

    /// After [`Self::open_for_claim`]: the forge knows of other machines' claims and pauses, and this profile does not.
    pub fn take_budget_from_forge(&mut self, earlier: &EarlierUse, total: Bill) {
        let base: Amount = match *earlier {
            EarlierUse::Fresh => total.into(),
            EarlierUse::Exactly(used) => (self.before_last_claim - used).into(),
            EarlierUse::AtLeast(used) => {
                let base = Amount::from(self.before_last_claim - used);
                Amount { tokens: base.tokens.min(self.budget_base), ..base }
            }
        };
        if base != (Amount { tokens: self.budget_base, cost: self.cost_base }) {
            self.start_budget(base);
        }
    }

    fn start_budget(&mut self, base: Amount) {
        (self.budget_base, self.cost_base, self.budget_warned) = (base.tokens, base.cost, false);
    }

    /// By all machines, since the issue was last unpaused.
    pub fn budget_used(&self, total: Bill) -> Amount {
        Amount { tokens: total.tokens.total() - self.budget_base, cost: Money(total.cost.0 - self.cost_base.0) }
    }

    /// What the marker of this claim should show. `None` for a claim that has not been won.
    pub fn used_by(&self, claim: &Nonce, total: Bill) -> Option<Bill> {
        if self.last_claim.as_ref().is_some_and(|last| last != claim) {
            return None;
        }
        Some(total - self.before_last_claim)
    }

    /// For the marker of the last claim, which has `shown` so far. Unknown is not zero, and a figure that no reader
    /// would believe must not replace one that they do.
    pub fn bill_to_show(&self, used: Bill, shown: Option<Bill>) -> Option<Bill> {
        if used.is_empty() && self.had_silent_agent {
            None
        } else if used.is_plausible() {
            Some(used)
        } else {
            shown
        }
    }

    pub fn missing_from_forge(&self, total: Bill) -> Bill {
        total - self.before_last_claim - self.shown
    }

    pub fn note_shown(&mut self, used: Bill) {
        (self.shown, self.edit_due_at) = (used, used);
    }

    /// Never goes back: a lost line can be found after a handoff has reported more.
    pub fn report_up_to(&mut self, total: Tokens) {
        if total.total() > self.reported.total() {
            self.reported = total;
        }
    }
}

/// What one model has used.
#[derive(Clone, Debug)]
pub struct Spend {
    pub model: String,
    pub bill: Bill,
    /// The part of the tokens in that the provider's cache served.
    pub cached: i64,
    /// The part that it put into its cache. It bears on a price, and is not stored.
    pub cache_written: i64,
}

/// Past this many names, further models are counted as unknown.
const MOST_MODELS: usize = 20;
/// In one report by an agent. More is a mistake, which must not use up a whole fleet's budget.
const MOST_TOKENS: u32 = 1_000_000_000;
const MOST_COST: Money = Money(1_000_000_000);

impl Spend {
    /// From what an agent reports. A count that makes no sense is 0.
    pub fn of(model: Option<&str>, input: &Value, output: &Value) -> Self {
        let model = model.map(|name| text::line(name, 100)).filter(|name| !name.is_empty());
        let tokens = Tokens { input: count(input).unwrap_or(0), output: count(output).unwrap_or(0) };
        let model = model.unwrap_or_else(|| "unknown".into());
        Self { model, bill: Bill::unpriced(tokens), cached: 0, cache_written: 0 }
    }

    /// For an agent whose count of the tokens in leaves out those of the cache.
    pub fn plus_cache(self, read: &Value, written: &Value) -> Self {
        let spend = self.with_cache(read, written);
        let input = spend.bill.tokens.input + spend.cached + spend.cache_written;
        Self { bill: Bill::unpriced(Tokens { input, ..spend.bill.tokens }), ..spend }
    }

    /// For an agent whose count has them.
    pub fn with_cache(self, read: &Value, written: &Value) -> Self {
        Self { cached: count(read).unwrap_or(0), cache_written: count(written).unwrap_or(0), ..self }
    }

    /// The tokens that a running total has gained since `earlier`, with no price.
    pub fn beyond(&self, earlier: &Self) -> Self {
        let (now, before) = (self.bill.tokens, earlier.bill.tokens);
        let tokens = Tokens { input: (now.input - before.input).max(0), output: (now.output - before.output).max(0) };
        Self {
            model: self.model.clone(),
            bill: Bill::unpriced(tokens),
            cached: (self.cached - earlier.cached).max(0),
            cache_written: (self.cache_written - earlier.cache_written).max(0),
        }
    }

    /// In the shape of Hermes's own, for its estimate.
    pub fn usage_for_hermes(&self) -> Value {
        serde_json::json!({
            "input_tokens": (self.bill.tokens.input - self.cached - self.cache_written).max(0),
            "output_tokens": self.bill.tokens.output,
            "cache_read_tokens": self.cached,
            "cache_write_tokens": self.cache_written,
        })
    }

    /// With the dollars that the agent or Hermes has given. An amount that makes no sense is no price.
    pub fn costing(self, dollars: &Value) -> Self {
        let cost = match dollars.as_f64() {
            Some(amount) if amount >= 0.0 => Some(Money::from_dollars(amount)),
            _ if dollars.is_string() => typed::dollars(dollars).ok(),
            _ => None,
        };
        match cost {
            Some(cost) => self.with_cost(cost),
            None => self,
        }
    }

    pub fn with_cost(self, cost: Money) -> Self {
        if cost > MOST_COST { self } else { Self { bill: Bill::priced(self.bill.tokens, cost), ..self } }
    }

    /// From the `usage` of Hermes's hook.
    pub fn of_hermes(model: Option<&str>, usage: &Value) -> Self {
        let (read, written) = (&usage["cache_read_tokens"], &usage["cache_write_tokens"]);
        match count(&usage["prompt_tokens"]) {
            Some(_) => Self::of(model, &usage["prompt_tokens"], &usage["output_tokens"]).with_cache(read, written),
            None => Self::of(model, &usage["input_tokens"], &usage["output_tokens"]).plus_cache(read, written),
        }
    }

    /// Keeps one sum for each model.
    pub fn add_to(mut self, sums: &mut Vec<Self>) {
        if sums.len() >= MOST_MODELS && sums.iter().all(|sum| sum.model != self.model) {
            self.model = "unknown".into();
        }
        match sums.iter_mut().find(|sum| sum.model == self.model) {
            Some(sum) => {
                sum.bill = sum.bill + self.bill;
                sum.cached += self.cached;
                sum.cache_written += self.cache_written;
            }
            None => sums.push(self),
        }
    }
}

fn count(value: &Value) -> Option<i64> {
    typed::whole(value, 0..=MOST_TOKENS).ok().map(i64::from)
}

/// One response of a model.
#[derive(Clone, Debug)]
pub struct ModelCall {
    pub session: SessionId,
    pub turn: Option<String>,
    pub request: Option<String>,
    pub message_count: Option<u32>,
    pub spend: Spend,
}
