//! The last words of `hermes issues setup`, once it has set the runner up.

use rules::text::code_span;

use super::Style;
use super::results::checks;
use crate::app::doctor::Status;
use crate::app::guided_setup::{Finished, Trial};

const COMMANDS_FAIL: &str = "The commands fail on the base branch, so the runner would start no agent. Look into it with \
                             `hermes issues shell`, and change them with `hermes issues config verify_command '…'`.";
const NO_CI_SEEN: &str = "Nothing merges until a check has passed. If there is no CI, run `hermes issues config \
                          require_ci false`.";

pub fn guided_setup(finished: &Finished, style: Style) -> String {
    let labels: Vec<_> = finished.labels.iter().map(|label| code_span(label)).collect();
    let next = if finished.is_ready() {
        format!("Next, put the label {} on an issue, and run:\n\n  hermes issues run", labels.join(" and "))
    } else {
        "The runner is not ready. Once you have fixed that, run:\n\n  hermes issues doctor".into()
    };
    let paragraphs = [
        checks(finished.doctor.checks.iter().filter(|check| check.status != Status::Ok), style),
        if finished.trial == Trial::Failed { COMMANDS_FAIL.into() } else { String::new() },
        format!("Who merges: {}.", finished.who_merges),
        if finished.waits_for_unseen_ci { NO_CI_SEEN.into() } else { String::new() },
        next,
    ];
    paragraphs.iter().filter(|text| !text.is_empty()).map(|text| format!("\n{text}\n")).collect()
}
