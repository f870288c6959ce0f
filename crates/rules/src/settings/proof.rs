//! The settings for evidence, `review: auto` and a red base.

use serde::Deserialize;

use super::{Reader, paths, typed};
use crate::error::Result;
use crate::model::Label;

#[derive(Clone, Debug, PartialEq)]
pub struct ProofSettings {
    pub test_paths: Vec<String>,
    pub sensitive_paths: Vec<String>,
    pub auto_max_lines: u32,
    pub on_red_base: OnRedBase,
    pub base_fix_label: Label,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnRedBase {
    Revert,
    Hold,
    Ignore,
}

impl ProofSettings {
    pub(super) fn read(from: &Reader<'_>) -> Result<Self> {
        Ok(Self {
            test_paths: from.get("test_paths", paths::globs)?,
            sensitive_paths: from.get("sensitive_paths", paths::globs)?,
            auto_max_lines: from.get("auto_max_lines", |value| typed::count(value, 0..=1_000_000))?,
            on_red_base: from.get("on_red_base", typed::choice)?,
            base_fix_label: from.get("base_fix_label", typed::label)?,
        })
    }
}
