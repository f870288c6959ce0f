//! What the board makes of the fleet's facts. Its page only draws them.

pub mod attempts;
pub mod chart;
pub mod queue_state;
pub mod touched;

use jiff::SignedDuration;
use serde::Serialize;

use crate::error::{Code, Error, Result};
use crate::text;
use crate::window::DAY;

const CARDS_AT_FIRST: usize = 100;

/// Parses how many cards each column shows, from the page's address.
pub fn parse_card_count(typed: Option<&str>) -> Result<usize> {
    let Some(typed) = typed else { return Ok(CARDS_AT_FIRST) };
    typed.trim().parse().ok().filter(|count| *count > 0).ok_or_else(|| {
        Error::new(Code::InvalidArgument, format!("{} is no number of cards", text::quote(&typed.into())))
            .hint("Give a whole number, such as 200.")
    })
}

/// How far back the board's figures reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Window {
    #[serde(rename = "24h")]
    Day,
    #[serde(rename = "7d")]
    Week,
    #[serde(rename = "30d")]
    Month,
}

impl Window {
    pub const ALL: [Self; 3] = [Self::Day, Self::Week, Self::Month];

    /// Parses the window from the page's address. The default is a day.
    pub fn parse(typed: Option<&str>) -> Result<Self> {
        match typed.map(|typed| typed.trim().to_lowercase()).as_deref() {
            None | Some("24h" | "1d") => Ok(Self::Day),
            Some("7d") => Ok(Self::Week),
            Some("30d") => Ok(Self::Month),
            Some(other) => {
                let problem = format!("the board has no period {}", text::quote(&other.into()));
                Err(Error::new(Code::InvalidArgument, problem).hint("It has 24h, 7d and 30d."))
            }
        }
    }

    pub fn length(self) -> SignedDuration {
        match self {
            Self::Day => DAY,
            Self::Week => DAY * 7,
            Self::Month => DAY * 30,
        }
    }

    /// What one bar of a chart covers.
    pub fn bar_length(self) -> SignedDuration {
        if self == Self::Day { SignedDuration::from_hours(1) } else { DAY }
    }
}
