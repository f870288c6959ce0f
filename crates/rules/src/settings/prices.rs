//! The setting `prices`: dollars per million tokens, by model.

use once_cell::sync::Lazy;
use regex_lite::Regex;
use serde_json::{Map, Value};

use super::typed::{self, Read};
use crate::model::{Bill, Money, Spend};
use crate::text;

const EXAMPLE: &str = "such as {my-model: {in: 3, cached: 0.3, out: 15}}";
const FIELDS: [&str; 3] = ["in", "cached", "out"];

/// A name or an amount in YAML's one-line style, with what ends it. A model's name may hold a colon.
static BARE_WORD: Lazy<Regex> =
    Lazy::new(|| Regex::new(r#"["']?([^\s{},"'][^{},"']*?)["']?\s*(:\s|:\{|,|\})"#).expect("the pattern is fixed"));

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prices(Vec<Price>);

/// Each for a million tokens.
#[derive(Clone, Debug, PartialEq)]
struct Price {
    model: String,
    input: Money,
    cached: Money,
    output: Money,
}

impl Prices {
    pub fn read(value: &Value) -> Read<Self> {
        let mut prices = Vec::new();
        for (model, price) in table(value).ok_or_else(|| format!("prices by model, {EXAMPLE}"))? {
            read_price(model, &price, &mut prices)?;
        }
        Ok(Self(prices))
    }

    pub fn has(&self, model: &str) -> bool {
        self.of(model).is_some()
    }

    fn of(&self, model: &str) -> Option<&Price> {
        self.0.iter().find(|price| price.model.eq_ignore_ascii_case(model))
    }

    /// The user's price goes before whatever the agent or Hermes has said.
    pub fn put_on(&self, spend: &Spend) -> Spend {
        let Some(price) = self.of(&spend.model) else { return spend.clone() };
        let tokens = spend.bill.tokens;
        let cached = spend.cached.min(tokens.input);
        let part = |count: i64, price: Money| i128::from(count) * i128::from(price.0);
        let sum =
            part(tokens.input - cached, price.input) + part(cached, price.cached) + part(tokens.output, price.output);
        let cost = Money(((sum + 500_000) / 1_000_000) as i64);
        Spend { bill: Bill::unpriced(tokens), ..spend.clone() }.with_cost(cost)
    }
}

/// `hermes config set` stores a typed mapping as text.
fn table(value: &Value) -> Option<Map<String, Value>> {
    match value {
        Value::Object(table) => Some(table.iter().map(|(key, value)| (typed::name(key), value.clone())).collect()),
        Value::String(typed) if typed.trim().is_empty() => Some(Map::new()),
        Value::String(typed) => {
            let as_json = || serde_json::from_str(&BARE_WORD.replace_all(typed, r#""$1"$2"#));
            serde_json::from_str(typed).or_else(|_| as_json()).ok()
        }
        _ => None,
    }
}

fn read_price(model: String, value: &Value, prices: &mut Vec<Price>) -> Read<()> {
    let name = text::code_span(&model);
    if typed::dollars(value) == Ok(Money::ZERO) {
        prices.push(Price { model, input: Money::ZERO, cached: Money::ZERO, output: Money::ZERO });
        return Ok(());
    }
    let mut fields = table(value).ok_or_else(|| format!("`in` and `out` for {name}, {EXAMPLE}"))?;
    let [input, cached, output] = FIELDS.map(|field| fields.remove(field));
    // `hermes config set prices.gpt-4.1.in 2` takes each dot for one more level.
    for (rest, price) in &fields {
        if table(price).is_none() && typed::dollars(price) != Ok(Money::ZERO) {
            return Err(format!("only `in`, `cached` and `out` for {name}, and no {}", text::code_span(rest)));
        }
        read_price(format!("{model}.{rest}"), price, prices)?;
    }
    let amount = |value: &Value| typed::dollars(value).map_err(|expected| format!("for {name} {expected}"));
    match (input, cached, output) {
        (None, None, None) if !fields.is_empty() => {}
        (Some(input), cached, Some(output)) => prices.push(Price {
            cached: amount(cached.as_ref().unwrap_or(&input))?,
            input: amount(&input)?,
            output: amount(&output)?,
            model,
        }),
        _ => return Err(format!("both `in` and `out` for {name}, {EXAMPLE}")),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn cost(prices: Value, model: &str, reported: Value) -> String {
        let usage = json!({"prompt_tokens": 1_000_000, "cache_read_tokens": 400_000, "output_tokens": 100_000});
        let spend = Spend::of_hermes(Some(model), &usage).costing(&reported);
        Prices::read(&prices).unwrap().put_on(&spend).bill.cost_text()
    }

    #[test]
    fn a_price_goes_before_a_report_and_is_read_as_people_type_it() {
        for (prices, model, expected) in [
            (json!({"m": {"in": 3, "cached": 0.3, "out": 15}}), "m", "$3.42"),
            (json!({"M": {"in": "$3", "out": "15.00"}}), "m", "$4.50"),
            (json!("{a/m-1.5:8b: {in: 3, cached: $0.30, out: 15}, b: 0}"), "a/m-1.5:8b", "$3.42"),
            (json!(r#"{"m":{"in":3,"out":15}}"#), "m", "$4.50"),
            (json!("{'m': {'in': 3, 'out': 15}}"), "m", "$4.50"),
            (json!({"m": "{in: 3, out: 15}"}), "m", "$4.50"),
            (json!({"m-4": {"in": 1, "out": 1, "1": {"in": 3, "out": 15}}}), "m-4.1", "$4.50"),
            (json!({"m": 0}), "m", "$0.00"),
            (json!({"m": {"in": 3000, "out": 15000}}), "m", "1,100,000 unpriced tokens"),
            (json!({"other": 0}), "m", "$7.00"),
        ] {
            assert_eq!(cost(prices.clone(), model, json!(7)), expected, "{prices}");
        }
    }

    #[test]
    fn a_report_that_makes_no_sense_is_no_price() {
        for reported in [json!(null), json!(-1), json!(1e12), json!("NaN"), json!("€3"), json!([1])] {
            assert_eq!(cost(json!(""), "m", reported), "1,100,000 unpriced tokens");
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (prices, expected) in [
            (json!(3), "prices by model"),
            (json!({"m": 3}), "`in` and `out` for `m`"),
            (json!({"m": {"in": 3}}), "both `in` and `out`"),
            (json!({"m": {"in": 3, "output": 4}}), "no `output`"),
            (json!({"m": {"in": "2,50", "out": 4}}), "comma"),
            (json!({"m": {"in": -1, "out": 4}}), "from $0"),
        ] {
            let problem = Prices::read(&prices).unwrap_err();
            assert!(problem.contains(expected), "{prices}: {problem}");
        }
    }
}
