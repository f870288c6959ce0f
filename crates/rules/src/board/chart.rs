//! The figures behind the charts: a bar for each hour or day of a window, in UTC.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::Window;
use crate::lease::bills::ClaimBill;
use crate::lease::election::Lease;
use crate::lease::models;
use crate::model::{Bill, IssueNumber, Money};
use crate::report::cost_per_merge;

/// The limit on series in the chart of costs. With more, nobody could tell their patterns apart.
const MOST_SERIES: usize = 4;
const OTHER_MODELS: &str = "others";

/// An event that the chart counts.
#[derive(Clone, Copy)]
pub enum Happening {
    Merged,
    /// A merge of Copilot's work, which is in no bill.
    MergedUnbilled,
    Paused,
    Failed,
}

/// Collects costs and events into the bars of one window.
pub struct Chart {
    window: Window,
    since: Timestamp,
    bars: Vec<Sums>,
    /// The tokens that have no price, by model.
    unpriced: BTreeMap<String, i64>,
}

/// The running totals of one bar.
#[derive(Clone, Default)]
struct Sums {
    bill: Bill,
    by_model: BTreeMap<String, i64>,
    lacks_a_bill: bool,
    merged: usize,
    billed_merges: usize,
    paused: usize,
    failed: usize,
}

/// A finished chart, as the page gets it. Amounts are in dollars.
#[derive(Clone, Serialize)]
pub struct Drawn {
    pub bar_seconds: i64,
    /// The series of costs, most expensive model first.
    pub models: Vec<Series>,
    /// The models that have no price, and so no bar.
    pub unpriced_models: Vec<UnpricedModel>,
    pub bars: Vec<Bar>,
    pub paused: usize,
    pub failed: usize,
}

/// One model, or all the others together, with its cost over the window.
#[derive(Clone, Serialize)]
pub struct Series {
    pub name: String,
    pub cost: f64,
}

#[derive(Clone, Serialize)]
pub struct UnpricedModel {
    pub name: String,
    pub tokens: i64,
}

/// The figures of one hour or day.
#[derive(Clone, Serialize)]
pub struct Bar {
    pub start: Timestamp,
    /// The cost of each series, in the order of [`Drawn::models`].
    pub costs: Vec<f64>,
    pub unpriced_tokens: i64,
    pub merged: usize,
    pub paused: usize,
    pub failed: usize,
    pub cost_per_merged_issue: Option<f64>,
}

impl Chart {
    pub fn new(window: Window, now: Timestamp) -> Self {
        // The window begins and ends within a bar.
        let count = window.length().as_secs() / window.bar_length().as_secs() + 1;
        Self {
            window,
            since: now - window.length(),
            bars: vec![Sums::default(); count as usize],
            unpriced: BTreeMap::new(),
        }
    }

    /// The bar that covers `time`, or `None` before the window. The forge's clock may be ahead of ours, so the last bar
    /// takes all that is later.
    fn bar_at(&mut self, time: Timestamp) -> Option<&mut Sums> {
        if time < self.since {
            return None;
        }
        let length = self.window.bar_length().as_secs();
        let place = (time.as_second() / length - self.since.as_second() / length) as usize;
        let last = self.bars.len() - 1;
        Some(&mut self.bars[place.min(last)])
    }

    pub fn count(&mut self, what: Happening, at: Timestamp) {
        let Some(bar) = self.bar_at(at) else { return };
        match what {
            Happening::Merged => {
                bar.merged += 1;
                bar.billed_merges += 1;
            }
            Happening::MergedUnbilled => bar.merged += 1,
            Happening::Paused => bar.paused += 1,
            Happening::Failed => bar.failed += 1,
        }
    }

    /// Adds a claim's costs to the bars. A marker says when money was spent, and on which models, but not both at once.
    /// So the models take the parts in turn, which keeps the sum of each model and of each bar right.
    pub fn add_claim(&mut self, issue: IssueNumber, lease: &Lease) {
        let claim = ClaimBill::of(issue, lease);
        let mut models_left = models::split(claim.used(), &lease.marker.models);
        if let (None, Some(bar)) = (&claim.parts, self.bar_at(lease.updated_at)) {
            bar.lacks_a_bill = true;
        }
        let mut unpriced_left = claim.used_since(self.since).unpriced;
        for used in &models_left {
            let share = unpriced_left.min(used.bill.unpriced);
            if share > 0 {
                *self.unpriced.entry(used.model.clone()).or_default() += share;
                unpriced_left -= share;
            }
        }
        for part in claim.parts.iter().flatten().rev() {
            let Some(bar) = self.bar_at(part.at) else { continue };
            bar.bill = bar.bill + part.bill;
            let mut cost_left = part.bill.cost.0;
            for used in &mut models_left {
                let share = cost_left.min(used.bill.cost.0);
                *bar.by_model.entry(used.model.clone()).or_default() += share;
                used.bill.cost.0 -= share;
                cost_left -= share;
            }
        }
    }

    /// Finishes the chart. If there are too many models, the cheapest are combined into one series.
    pub fn drawn(&self) -> Drawn {
        let named = self.dearest_models();
        let has_others = named.len() > MOST_SERIES;
        let mut names: Vec<_> =
            named.into_iter().take(if has_others { MOST_SERIES - 1 } else { MOST_SERIES }).collect();
        names.extend(has_others.then_some(OTHER_MODELS));

        let length = self.window.bar_length();
        let mut start =
            self.since - jiff::SignedDuration::from_nanos((self.since.as_nanosecond() % length.as_nanos()) as i64);
        let mut totals = vec![0; names.len()];
        let mut bars = Vec::new();
        for sums in &self.bars {
            let costs = sums.costs_of(&names);
            totals.iter_mut().zip(&costs).for_each(|(total, cost)| *total += cost);
            bars.push(sums.bar(start, &costs));
            start += length;
        }
        let series = |(name, total): (&&str, i64)| Series { name: name.to_string(), cost: Money(total).dollars() };
        Drawn {
            bar_seconds: length.as_secs(),
            models: names.iter().zip(totals).map(series).collect(),
            unpriced_models: self
                .unpriced
                .iter()
                .map(|(name, &tokens)| UnpricedModel { name: name.clone(), tokens })
                .collect(),
            paused: bars.iter().map(|bar| bar.paused).sum(),
            failed: bars.iter().map(|bar| bar.failed).sum(),
            bars,
        }
    }

    fn dearest_models(&self) -> Vec<&str> {
        let mut totals: BTreeMap<&str, i64> = BTreeMap::new();
        for (model, cost) in self.bars.iter().flat_map(|bar| &bar.by_model) {
            *totals.entry(model).or_default() += cost;
        }
        totals.retain(|_, cost| *cost > 0);
        let mut names: Vec<_> = totals.keys().copied().collect();
        names.sort_by_key(|name| Reverse(totals[name]));
        names
    }
}

impl Sums {
    /// This bar's cost for each of `names`. Models that are not among them are added to the last.
    fn costs_of(&self, names: &[&str]) -> Vec<i64> {
        let mut costs = vec![0; names.len()];
        for (model, cost) in self.by_model.iter().filter(|(_, cost)| **cost > 0) {
            costs[names.iter().position(|name| name == model).unwrap_or(names.len() - 1)] += cost;
        }
        costs
    }

    fn bar(&self, start: Timestamp, costs: &[i64]) -> Bar {
        let per_merge = if self.lacks_a_bill { None } else { cost_per_merge(self.bill, self.billed_merges) };
        Bar {
            start,
            costs: costs.iter().map(|cost| Money(*cost).dollars()).collect(),
            unpriced_tokens: self.bill.unpriced,
            merged: self.merged,
            paused: self.paused,
            failed: self.failed,
            cost_per_merged_issue: per_merge.map(Money::dollars),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Checkpoint, LeaseState, Tokens};
    use crate::samples::{at, lease};

    const HOUR: i64 = 3600;

    fn dollars(amount: i64) -> Bill {
        Bill::priced(Tokens { input: amount, output: 0 }, Money(amount * 1_000_000))
    }

    fn claim(second: i64, models: &[(&str, i64)]) -> Lease {
        let mut claim = Lease { updated_at: at(second), ..lease("a", LeaseState::Released) };
        claim.marker.models = models.iter().map(|(model, amount)| (model.to_string(), dollars(*amount))).collect();
        claim.marker.used = Some(claim.marker.models.values().copied().sum());
        claim
    }

    fn series(drawn: &Drawn) -> Vec<(&str, f64)> {
        drawn.models.iter().map(|series| (series.name.as_str(), series.cost)).collect()
    }

    #[test]
    fn a_long_claim_is_spread_over_its_hours_and_cut_at_the_windows_start() {
        let mut long = claim(0, &[("large", 7), ("small", 3)]);
        let checkpoint = |second, amount| Checkpoint { at: at(second).as_second(), used: dollars(amount) };
        long.marker.earlier = vec![checkpoint(-30 * HOUR, 1), checkpoint(-2 * HOUR, 5)];
        let mut chart = Chart::new(Window::Day, at(60));
        chart.add_claim(IssueNumber(1), &long);
        let drawn = chart.drawn();
        assert_eq!(series(&drawn), [("large", 7.0), ("small", 2.0)]);
        let last_three: Vec<_> = drawn.bars[22..].iter().map(|bar| (bar.start, bar.costs.clone())).collect();
        assert_eq!(last_three, [(at(-2 * HOUR), vec![2.0, 2.0]), (at(-HOUR), vec![0.0, 0.0]), (at(0), vec![5.0, 0.0])]);
    }

    #[test]
    fn the_cheapest_of_many_models_share_a_series() {
        let mut chart = Chart::new(Window::Week, at(0));
        chart.add_claim(IssueNumber(1), &claim(0, &[("a", 9), ("b", 8), ("c", 7)]));
        chart.add_claim(IssueNumber(1), &claim(99 * 24 * HOUR, &[("d", 2), ("e", 1)]));
        assert_eq!(series(&chart.drawn()), [("a", 9.0), ("b", 8.0), ("c", 7.0), ("others", 3.0)]);
    }

    #[test]
    fn a_merge_has_a_cost_only_where_every_claim_has_a_bill() {
        let mut chart = Chart::new(Window::Month, at(0));
        chart.add_claim(IssueNumber(1), &claim(0, &[("a", 6)]));
        for what in [Happening::Merged, Happening::Merged, Happening::MergedUnbilled, Happening::Paused] {
            chart.count(what, at(0));
            chart.count(what, at(-31 * 24 * HOUR));
        }
        let today = |chart: &Chart| chart.drawn().bars.pop().map(|bar| (bar.merged, bar.cost_per_merged_issue));
        assert_eq!((today(&chart), chart.drawn().paused), (Some((3, Some(3.0))), 1));
        chart.add_claim(IssueNumber(1), &lease("of release 1.0", LeaseState::Released));
        assert_eq!(today(&chart), Some((3, None)));
    }
}
