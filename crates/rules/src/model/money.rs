//! Dollars, and what model calls have used.

use std::fmt::{self, Display};
use std::iter::Sum;
use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize, Serializer};

use super::Tokens;
use crate::text::grouped;

const DOLLAR: i64 = 1_000_000;

/// In whole millionths of a dollar.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Money(pub i64);

impl Money {
    pub const ZERO: Self = Self(0);

    pub fn from_dollars(dollars: f64) -> Self {
        Self((dollars * DOLLAR as f64).round() as i64)
    }

    pub fn dollars(self) -> f64 {
        self.0 as f64 / DOLLAR as f64
    }
}

/// To the cent. A small amount gets more digits, so that it never looks like nothing.
impl Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = match self.0 {
            0 | 100_000.. => 2,
            100.. => 4,
            _ => 6,
        };
        let step = 10_i64.pow(6 - digits);
        let rounded = (self.0 + step / 2) / step * step;
        let fraction = format!("{:06}", rounded % DOLLAR);
        write!(f, "${}.{:0<2}", grouped(rounded / DOLLAR), fraction.trim_end_matches('0'))
    }
}

/// What some model calls have used. Markers and accounts hold it under these field names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bill {
    #[serde(flatten)]
    pub tokens: Tokens,
    /// Of the tokens that have a price.
    #[serde(rename = "microdollars")]
    pub cost: Money,
    /// How many of the tokens have none.
    pub unpriced: i64,
}

pub type BillsByModel = std::collections::BTreeMap<String, Bill>;

impl Bill {
    pub fn priced(tokens: Tokens, cost: Money) -> Self {
        Self { tokens, cost, unpriced: 0 }
    }

    pub fn unpriced(tokens: Tokens) -> Self {
        Self { tokens, cost: Money::ZERO, unpriced: tokens.total() }
    }

    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    pub fn has_any_price(self) -> bool {
        self.cost > Money::ZERO || self.unpriced < self.tokens.total()
    }

    /// For the bill of one claim, as a marker gives it. More than this is a mistake or a forgery.
    pub fn is_plausible(self) -> bool {
        let is_huge = self.tokens.input.max(self.tokens.output) > 10_000_000_000 || self.cost.0 > 10_000 * DOLLAR;
        !is_huge && !self.is_negative() && self.unpriced <= self.tokens.total()
    }

    pub fn is_negative(self) -> bool {
        [self.tokens.input, self.tokens.output, self.cost.0, self.unpriced].iter().any(|figure| *figure < 0)
    }

    /// In dollars. `None` unless every token has a price.
    pub fn total_cost(self) -> Option<f64> {
        if self.unpriced == 0 { Some(self.cost.dollars()) } else { None }
    }

    /// Such as `$1.20 + 30,000 unpriced tokens`.
    pub fn cost_text(self) -> String {
        let unpriced = format!("{} unpriced tokens", grouped(self.unpriced));
        if self.unpriced == 0 {
            self.cost.to_string()
        } else if self.has_any_price() {
            format!("{} + {unpriced}", self.cost)
        } else {
            unpriced
        }
    }
}

/// A bill as `--json` shows it, in dollars.
#[derive(Clone, Copy, Debug, Default)]
pub struct ShownBill {
    pub bill: Bill,
    /// There was work that no bill holds, such as Copilot's.
    pub has_unbilled_work: bool,
}

impl ShownBill {
    /// With unbilled work, an empty bill is not one of $0.
    pub fn total_cost(self) -> Option<f64> {
        if self.has_unbilled_work && self.bill.is_empty() { None } else { self.bill.total_cost() }
    }
}

impl Serialize for ShownBill {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let shown = serde_json::json!({
            "tokens": self.bill.tokens,
            "total_cost": self.total_cost(),
            "priced_cost": self.bill.cost.dollars(),
            "unpriced_tokens": self.bill.unpriced,
        });
        shown.serialize(to)
    }
}

/// The two figures of a bill that budgets limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    pub tokens: i64,
    pub cost: Money,
}

impl From<Bill> for Amount {
    fn from(bill: Bill) -> Self {
        Self { tokens: bill.tokens.total(), cost: bill.cost }
    }
}

impl Add for Bill {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let cost = Money(self.cost.0 + other.cost.0);
        Self { tokens: self.tokens + other.tokens, cost, unpriced: self.unpriced + other.unpriced }
    }
}

impl Sub for Bill {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        let cost = Money(self.cost.0 - other.cost.0);
        Self { tokens: self.tokens - other.tokens, cost, unpriced: self.unpriced - other.unpriced }
    }
}

impl Sum for Bill {
    fn sum<I: Iterator<Item = Self>>(bills: I) -> Self {
        bills.fold(Self::default(), Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_amount_but_zero_looks_like_zero() {
        for (millionths, shown) in [
            (0, "$0.00"),
            (1, "$0.000001"),
            (340, "$0.0003"),
            (42_000, "$0.042"),
            (50_000, "$0.05"),
            (1_204_999, "$1.20"),
            (999_999, "$1.00"),
            (1_234_500_000, "$1,234.50"),
        ] {
            assert_eq!(Money(millionths).to_string(), shown);
        }
    }

    #[test]
    fn unknown_is_not_zero() {
        let tokens = Tokens { input: 29_000, output: 1000 };
        let (priced, unpriced) = (Bill::priced(tokens, Money(1_200_000)), Bill::unpriced(tokens));
        for (bill, shown) in [
            (priced, "$1.20"),
            (unpriced, "30,000 unpriced tokens"),
            (priced + unpriced, "$1.20 + 30,000 unpriced tokens"),
            (Bill::priced(tokens, Money::ZERO), "$0.00"),
            (Bill::priced(tokens, Money::ZERO) + unpriced, "$0.00 + 30,000 unpriced tokens"),
        ] {
            assert_eq!(bill.cost_text(), shown);
        }
    }
}
