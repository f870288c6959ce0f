//! Values as people and models really type them. Each reader fails with what it expected.

use std::ops::RangeInclusive;

use jiff::SignedDuration;
use serde::de::{DeserializeOwned, IntoDeserializer};
use serde_json::Value;
use url::Url;

use super::Site;
use crate::model::{Label, Login, Money, Repo};

pub type Read<T> = Result<T, String>;

const LABEL_LIMIT: usize = 50;

pub fn text(value: &Value) -> Read<String> {
    match value {
        Value::String(text) => Ok(text.trim().to_owned()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err("text".into()),
    }
}

pub fn flag(value: &Value) -> Read<bool> {
    match text(value).unwrap_or_default().to_lowercase().as_str() {
        "true" | "yes" | "y" | "on" | "1" => Ok(true),
        "false" | "no" | "n" | "off" | "0" => Ok(false),
        _ => Err("true or false".into()),
    }
}

pub fn number(value: &Value, range: RangeInclusive<f64>) -> Read<f64> {
    let typed = text(value).unwrap_or_default();
    // "10,000" is ten thousand, but "1,5" could be a fraction.
    let grouped = !typed.starts_with("0,") && typed.split(',').skip(1).all(|group| group.len() == 3);
    let number = typed.replace([',', '_'], "").parse().ok().filter(|number| grouped && range.contains(number));
    number.ok_or_else(|| format!("a number from {} to {}", range.start(), range.end()))
}

/// `2`, `2.50` or `$2.50`.
pub fn dollars(value: &Value) -> Read<Money> {
    let mut typed = text(value).unwrap_or_default().to_lowercase();
    for unit in ["us$", "$", "usd", "dollars", "dollar"] {
        typed = typed.replacen(unit, "", 1);
    }
    let (whole_part, fraction) = typed.trim().split_once('.').unwrap_or((typed.trim(), ""));
    let is_grouped = !whole_part.starts_with("0,") && whole_part.split(',').skip(1).all(|group| group.len() == 3);
    let digits = format!("{whole_part}.{fraction}").replace(',', "");
    let amount = digits.parse::<f64>().or_else(|_| typed.trim().parse());
    match amount {
        Err(_) if typed.contains(|c: char| c.is_ascii_digit()) && typed.contains(is_currency_sign) => {
            Err("US dollars, such as $2.50, since no other currency is converted".into())
        }
        _ if !is_grouped || fraction.contains(',') => {
            Err("dollars with a point, and no comma, before the cents".into())
        }
        Ok(amount) if amount == 0.0 || (0.000_001..=1e6).contains(&amount) => Ok(Money::from_dollars(amount)),
        _ => Err("an amount from $0 to $1,000,000".into()),
    }
}

fn is_currency_sign(c: char) -> bool {
    c.is_alphabetic() || !c.is_ascii()
}

/// Up to a year.
pub fn minutes(value: &Value) -> Read<SignedDuration> {
    number(value, 0.001..=525_600.0).map(|minutes| SignedDuration::from_secs_f64(minutes * 60.0))
}

pub fn whole(value: &Value, range: RangeInclusive<u32>) -> Read<u32> {
    let (least, most) = range.into_inner();
    // "10.000" is ten in one country and ten thousand in the next.
    let ambiguous = value.as_str().and_then(|text| text.split_once('.')).is_some_and(|(_, rest)| rest.len() == 3);
    let number = number(value, f64::from(least)..=f64::from(most)).ok().filter(|n| n.fract() == 0.0 && !ambiguous);
    number.map(|number| number as u32).ok_or_else(|| format!("a whole number from {least} to {most}"))
}

/// A variant of `T`, in any letter case.
pub fn choice<T: DeserializeOwned>(value: &Value) -> Read<T> {
    let word = text(value)?.to_lowercase();
    T::deserialize(word.into_deserializer()).map_err(|error: serde::de::value::Error| {
        error.to_string().rsplit("expected ").next().unwrap_or_default().to_owned()
    })
}

pub fn list(value: &Value) -> Read<Vec<String>> {
    let items = match value {
        Value::Array(items) => items.iter().map(text).collect::<Read<Vec<_>>>().map_err(|_| "a list of names")?,
        single => {
            let typed = text(single).map_err(|_| "a list, or names with commas between them")?;
            // `hermes config set` stores a typed list as text.
            match typed.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).filter(|inner| !inner.contains(']')) {
                Some(inner) => inner.split(',').map(|item| item.trim().trim_matches(['"', '\'']).into()).collect(),
                None => typed.split(',').map(|item| item.trim().into()).collect(),
            }
        }
    };
    Ok(items.into_iter().filter(|item: &String| !item.is_empty()).collect())
}

pub fn label(value: &Value) -> Read<Label> {
    let name = text(value)?;
    let fits = (1..=LABEL_LIMIT).contains(&name.chars().count()) && !name.contains(char::is_control);
    // As a path segment, a name of dots would climb out of the URL.
    let named = fits && name != "." && name != "..";
    named.then(|| Label::new(name)).ok_or_else(|| format!("a label of 1 to {LABEL_LIMIT} characters"))
}

pub fn labels(value: &Value) -> Read<Vec<Label>> {
    list(value)?.into_iter().map(|name| label(&name.into())).collect()
}

pub fn login(value: &Value) -> Read<Login> {
    Login::parse(&text(value)?).ok_or_else(|| "a login".into())
}

pub fn repo(value: &Value, site: &Site) -> Read<Option<Repo>> {
    let typed = text(value)?;
    if typed.is_empty() {
        return Ok(None);
    }
    site.read_repo(&typed).map(Some).ok_or_else(|| format!("owner/name, or the repository's URL on {}", site.forge))
}

pub fn url(value: &Value) -> Read<Url> {
    let typed = text(value)?;
    let typed = if typed.contains("://") { typed } else { format!("https://{typed}") };
    let url = Url::parse(typed.trim_end_matches('/')).map_err(|_| "a URL")?;

    let plain =
        url.username().is_empty() && url.password().is_none() && url.query().is_none() && url.fragment().is_none();
    if plain && matches!(url.scheme(), "https" | "http") {
        Ok(url)
    } else {
        Err("an https:// URL with no login or query".into())
    }
}
