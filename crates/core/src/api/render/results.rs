//! What a command has done or found, in a few lines.

use rules::text;

use super::Style;
use super::table::Tone;
use crate::app::doctor::{Check, Report, Status};
use crate::app::schedule::{Plan, Removal};
use crate::app::{Claimed, HandedOff, Noted};

pub fn claim(claimed: &Claimed) -> String {
    let what =
        if claimed.taken_over { "moved here from another session".into() } else { again("claimed", claimed.deduped) };
    let headline = format!("{}{} {what}: {}", claimed.repo, claimed.issue_number, claimed.title);
    with_details(headline, [Some(&claimed.url), claimed.assignee_warning.as_ref(), claimed.warning.as_ref()])
}

pub fn note(noted: &Noted) -> String {
    let headline = format!("{}{} {}", noted.repo, noted.issue_number, again("noted", noted.deduped));
    with_details(headline, [noted.url.as_ref()])
}

pub fn handoff(handed_off: &HandedOff) -> String {
    let what = again(&handed_off.state.replace('_', " "), handed_off.deduped);
    let headline = format!("{}{} {what}", handed_off.repo, handed_off.issue_number);
    with_details(headline, [handed_off.url.as_ref(), handed_off.warning.as_ref()])
}

fn again(state: &str, is_repeat: bool) -> String {
    if is_repeat { format!("already {state}") } else { state.to_owned() }
}

fn with_details<'a>(headline: String, details: impl IntoIterator<Item = Option<&'a String>>) -> String {
    let mut lines = vec![headline];
    lines.extend(details.into_iter().flatten().map(|detail| text::line(detail, 600)));
    lines.join("\n")
}

pub fn plan(plan: &Plan) -> String {
    let place = plan.workdir.as_ref().map(|folder| format!(", in {folder}")).unwrap_or_default();
    let target = text::line(&plan.deliver, 100);
    let mut lines =
        vec![format!("The cron job {} runs {}{place}, and delivers to: {target}.", plan.name, plan.schedule)];
    if plan.is_report() {
        lines.push("It sends the report on all queues, and calls no model.".into());
    } else if plan.no_agent {
        lines.push("It starts the runner whenever none is running, and calls no model itself.".into());
    }
    lines.extend(plan.warnings.iter().cloned());
    lines.push("It needs Hermes's gateway; `hermes issues doctor` checks that.".into());
    lines.join("\n")
}

pub fn removal(Removal { name, removed }: &Removal) -> String {
    if *removed { format!("Removed the cron job {name}.") } else { format!("There is no cron job {name}.") }
}

pub fn doctor(report: &Report, style: Style) -> String {
    checks(report.checks.iter(), style)
}

pub(super) fn checks<'c>(checks: impl Iterator<Item = &'c Check>, style: Style) -> String {
    let mut lines = Vec::new();
    for check in checks {
        let mark = match check.status {
            Status::Ok => Tone::Good.paint("ok  ", style),
            Status::Warning => Tone::Warning.paint("warn", style),
            Status::Failed => Tone::Bad.paint("FAIL", style),
        };
        lines.push(format!("{mark}  {:12} {}", check.name, check.detail));
        if let Some(fix) = &check.fix {
            lines.push(format!("{:19}{fix}", ""));
        }
    }
    lines.join("\n")
}
