//! Values as people and models really type them. Each reader fails with what it expected.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use jiff::SignedDuration;
use serde::de::{DeserializeOwned, IntoDeserializer};
use serde_json::Value;
use url::Url;

use super::Site;
use crate::model::{Label, Login, Money, Repo, composed};
use crate::text::is_blank;

pub type Read<T> = Result<T, String>;

const LABEL_LIMIT: usize = 50;
/// With the commas and the semicolon of Chinese, Japanese and Arabic.
const LIST_SEPARATORS: [char; 7] = [',', ';', '\t', '，', '、', '；', '،'];
const QUOTES: [(char, char); 5] = [('"', '"'), ('\'', '\''), ('`', '`'), ('“', '”'), ('‘', '’')];
/// Editors and web pages leave these around a pasted word. Other invisible characters may be the end of an emoji.
const PASTED_ALONG: [char; 6] = ['\u{AD}', '\u{200B}', '\u{200E}', '\u{200F}', '\u{2060}', '\u{FEFF}'];

pub fn text(value: &Value) -> Read<String> {
    match value {
        Value::String(text) => Ok(trimmed(text).to_owned()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err("text".into()),
    }
}

fn trimmed(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || PASTED_ALONG.contains(&c))
}

/// As a keyboard would have typed it: with composed accents and plain spaces.
pub fn name(typed: &str) -> String {
    composed(&trimmed(typed).replace(|c: char| c.is_whitespace() && !c.is_control(), " "))
}

/// YAML reads an unquoted `3.10` as 3.1, which may well be another branch.
pub fn branch(value: &Value) -> Read<String> {
    if value.is_f64() { Err("in quotes, since YAML reads 3.10 as the number 3.1".into()) } else { text(value) }
}

/// The file that a text names, if it is an absolute path or starts with `~/`.
pub fn file(typed: &str, home: impl Into<PathBuf>) -> Option<PathBuf> {
    let path = super::sandbox::path(unquoted(trimmed(typed)))?;
    Some(path.strip_prefix("~/").map_or(PathBuf::from(&path), |rest| home.into().join(rest)))
}

pub fn flag(value: &Value) -> Read<bool> {
    match text(value).unwrap_or_default().to_lowercase().as_str() {
        "true" | "yes" | "y" | "on" | "1" => Ok(true),
        "false" | "no" | "n" | "off" | "0" => Ok(false),
        _ => Err("true or false".into()),
    }
}

pub fn number(value: &Value, range: RangeInclusive<f64>) -> Read<f64> {
    let typed = text(value).unwrap_or_default().replace(|c: char| c.is_whitespace() || "'’".contains(c), ",");
    if value.is_string() && may_have_points_between_thousands(&typed) {
        return Err(no_points_between_thousands());
    }
    // "10,000" is ten thousand, but "1,5" could be a fraction.
    let grouped = !typed.starts_with("0,") && typed.split(',').skip(1).all(|group| group.len() == 3);
    let number = typed.replace([',', '_'], "").parse().ok().filter(|number| grouped && range.contains(number));
    number.ok_or_else(|| format!("a number from {} to {}", range.start(), range.end()))
}

/// "10.000" is ten in one country and ten thousand in the next.
fn may_have_points_between_thousands(typed: &str) -> bool {
    let Some((first, rest)) = typed.split_once('.') else { return false };
    let is_group = |group: &str| group.len() == 3 && group.chars().all(|c| c.is_ascii_digit());
    matches!(first.parse(), Ok(1..=999)) && rest.split('.').all(is_group)
}

fn no_points_between_thousands() -> String {
    "written with no point that could separate thousands (200.000 is read as 200, so write 200000 or 200)".into()
}

/// Unlike a price, a budget is seldom given to a tenth of a cent.
pub fn budget_in_dollars(value: &Value) -> Read<Money> {
    let amount = value.as_str().unwrap_or_default().trim_matches(|c: char| !c.is_ascii_digit());
    if may_have_points_between_thousands(amount) { Err(no_points_between_thousands()) } else { dollars(value) }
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
    let number = number(value, f64::from(least)..=f64::from(most)).ok().filter(|number| number.fract() == 0.0);
    number.map(|number| number as u32).ok_or_else(|| format!("a whole number from {least} to {most}"))
}

/// [`whole`], for a setting. YAML makes the fraction 200.0 of an unquoted `200.000`, so a fraction is refused
/// wherever a thousand times as much would be allowed too.
pub fn count(value: &Value, range: RangeInclusive<u32>) -> Read<u32> {
    let is_ambiguous = match value.as_f64() {
        Some(number) => value.is_f64() && (1.0..1000.0).contains(&number) && number * 1000.0 <= f64::from(*range.end()),
        None => may_have_points_between_thousands(&text(value).unwrap_or_default()),
    };
    if is_ambiguous { Err(no_points_between_thousands()) } else { whole(value, range) }
}

/// A variant of `T`, in any letter case.
pub fn choice<T: DeserializeOwned>(value: &Value) -> Read<T> {
    let word = text(value)?.to_lowercase();
    T::deserialize(word.into_deserializer()).map_err(|error: serde::de::value::Error| {
        error.to_string().rsplit("expected ").next().unwrap_or_default().to_owned()
    })
}

/// A YAML list, or text with an item on each line or with separators between them.
pub fn list(value: &Value) -> Read<Vec<String>> {
    let mut items = Vec::new();
    if let Value::Array(listed) = value {
        for item in listed {
            let item = text(item).map_err(|_| "a list of names")?;
            items.extend(if item.contains('\n') { items_in(&item) } else { vec![item] });
        }
    } else {
        items = items_in(&text(value).map_err(|_| "a list, or names with commas between them")?);
    }
    items.retain(|item| !is_blank(item));
    Ok(items)
}

fn items_in(typed: &str) -> Vec<String> {
    // `hermes config set` stores a typed list as text.
    let in_brackets = typed.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let typed = in_brackets.filter(|inner| !inner.contains(']')).unwrap_or(typed);
    let mut items = Vec::new();
    // In a YAML block, comments and the dashes of a list are part of the text.
    for line in typed.split(['\n', '\r']).map(trimmed).filter(|line| !line.starts_with("# ")) {
        let line = line.split_once(" # ").map_or(line, |(before, _)| before);
        let line = ["- ", "* "].iter().find_map(|bullet| line.strip_prefix(bullet)).unwrap_or(line);
        items.extend(line.split(LIST_SEPARATORS).map(|item| unquoted(item).to_owned()));
    }
    items
}

pub(super) fn unquoted(item: &str) -> &str {
    let item = trimmed(item);
    QUOTES.iter().find_map(|(open, close)| item.strip_prefix(*open)?.strip_suffix(*close)).map_or(item, trimmed)
}

pub fn label(value: &Value) -> Read<Label> {
    let name = name(&text(value)?);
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
