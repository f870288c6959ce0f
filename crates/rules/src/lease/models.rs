//! Which models a claim's bill went to. Its marker says so, and every machine can then show the fleet's spend by model.

use std::cmp::Reverse;

use crate::model::{Bill, BillsByModel};
use crate::text::Scrubber;

/// The dearest ones. A claim seldom uses more, and its marker must stay short.
const MOST_MODELS: usize = 4;
const LONGEST_NAME: usize = 60;
/// Stands for the part of a bill whose marker names no model.
pub const UNKNOWN_MODEL: &str = "unknown";

/// For the marker of a claim. `total` is all that the issue has cost this profile, and `before` what it had when the
/// claim was won.
pub fn to_show(total: &BillsByModel, before: &BillsByModel) -> BillsByModel {
    let mut used = BillsByModel::new();
    for (model, bill) in total {
        let under_claim = *bill - before.get(model).copied().unwrap_or_default();
        if !under_claim.is_empty() && model != UNKNOWN_MODEL {
            let sum = used.entry(short_name(model)).or_default();
            *sum = *sum + under_claim;
        }
    }
    dearest_first(used).into_iter().take(MOST_MODELS).map(|used| (used.model, used.bill)).collect()
}

/// What comes before a slash can be a path on the user's machine or an account's number. Nothing that is left can end
/// a marker.
fn short_name(model: &str) -> String {
    let last_part = Scrubber::default().scrub(model.rsplit('/').next().unwrap_or_default());
    let words = last_part.split(|c: char| !c.is_ascii_alphanumeric() && !"._:".contains(c));
    let mut name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    name.truncate(LONGEST_NAME);
    if name.is_empty() { UNKNOWN_MODEL.into() } else { name }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ModelBill {
    pub model: String,
    pub bill: Bill,
}

/// A marker's bill by model, dearest first. The parts add up to `used`, whatever the marker says.
pub fn split(used: Bill, models: &BillsByModel) -> Vec<ModelBill> {
    let mut parts = BillsByModel::new();
    let mut add = |model: String, bill: Bill| {
        let sum = parts.entry(model).or_default();
        *sum = *sum + bill;
    };
    let mut rest = used;
    for (model, &bill) in models.iter().take(MOST_MODELS) {
        if bill.is_plausible() && !(rest - bill).is_negative() {
            add(short_name(model), bill);
            rest = rest - bill;
        }
    }
    if !rest.is_empty() {
        add(UNKNOWN_MODEL.into(), rest);
    }
    dearest_first(parts)
}

fn dearest_first(bills: BillsByModel) -> Vec<ModelBill> {
    let mut sorted: Vec<_> = bills.into_iter().map(|(model, bill)| ModelBill { model, bill }).collect();
    sorted.sort_by_key(|part| Reverse((part.bill.cost, part.bill.tokens.total())));
    sorted
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Money, Tokens};

    fn costing(cost: i64) -> Bill {
        Bill::priced(Tokens::default(), Money(cost))
    }

    fn bills(costs: &[(&str, i64)]) -> BillsByModel {
        costs.iter().map(|(model, cost)| (model.to_string(), costing(*cost))).collect()
    }

    #[test]
    fn a_marker_names_only_what_its_own_claim_has_used() {
        let shown = to_show(&bills(&[("a", 5), ("b", 7), ("c", 1)]), &bills(&[("a", 5), ("b", 3)]));
        assert_eq!(shown, bills(&[("b", 4), ("c", 1)]));
        let many = bills(&[("a", 1), ("b", 2), ("c", 3), ("d", 4), ("e", 5)]);
        assert_eq!(to_show(&many, &bills(&[])), bills(&[("b", 2), ("c", 3), ("d", 4), ("e", 5)]));
    }

    #[test]
    fn a_name_gives_nothing_away_and_cannot_end_its_marker() {
        for (model, expected) in [
            ("anthropic/claude-sonnet-4.5", "claude-sonnet-4.5"),
            ("/home/me/models/qwen3:8b.gguf", "qwen3:8b.gguf"),
            ("x --> @all <b>", "x-all-b"),
            ("模型", "unknown"),
            (&"m".repeat(99), &"m".repeat(60)),
        ] {
            assert_eq!(short_name(model), expected);
        }
    }

    #[test]
    fn the_parts_add_up_whatever_a_marker_says() {
        for (models, expected) in [
            (&[("a", 3), ("b", 7)][..], &[("b", 7), ("a", 3)][..]),
            (&[], &[("unknown", 10)]),
            (&[("a", 4)], &[("unknown", 6), ("a", 4)]),
            (&[("a", 11), ("b", -1), ("c", i64::MIN)], &[("unknown", 10)]),
        ] {
            let parts = split(costing(10), &bills(models));
            let found: Vec<_> = parts.iter().map(|part| (part.model.as_str(), part.bill.cost.0)).collect();
            assert_eq!(found, expected);
        }
    }
}
