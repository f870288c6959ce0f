//! The tools' arguments. The doc comments here are what a model reads, through the generated `tools.json`.

use rules::access::Target;
use rules::model::{Action, IssueRef, Verdict};
use rules::settings::{AssigneeFilter, keys, typed};
use rules::text;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::app::{ClaimRequest, HandoffRequest, ReviewAction, ReviewRequest};
use crate::error::{Code, Error, Result};

/// Declares a tool's arguments: each is taken as any JSON, to be read leniently, and advertised as the type given.
macro_rules! arguments {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $advertised:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Debug, Default, Serialize, Deserialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(deny_unknown_fields))]
        pub struct $name {$(
            $(#[$field_doc])*
            #[cfg_attr(feature = "schema", schemars(with = $advertised))]
            pub $field: Option<Value>,
        )+}
    };
}

arguments! {
    /// Claim a GitHub or Gitea issue: the next one, or by number. Returns its text and discussion as `brief`.
    /// Call it before you start on an issue.
    ClaimArguments {
        /// Leave out to get the next free issue.
        issue_number: "Option<u32>",
        /// Pick only issues with this label. Leave out to use the queue's own.
        label: "Option<String>",
        /// Pick only issues assigned to this login, or `none` for unassigned ones. Usually left out.
        assignee: "Option<String>",
        /// Take the issue from another session of this profile. Only when the user asks for that.
        take_over: "Option<bool>",
        /// A named queue. Leave out for the default one.
        queue: "Option<String>",
    }
}

arguments! {
    /// Post a progress note on the issue that you claimed. Use it for findings and milestones.
    NoteArguments {
        /// What is done and what is next, in Markdown.
        note: "String",
        /// Leave out for the issue that you claimed.
        issue_number: "Option<u32>",
        /// A named queue. Usually left out.
        queue: "Option<String>",
    }
}

arguments! {
    /// Finish with your claimed issue: close it or pass it on. Call it once for every issue that you claim.
    HandoffArguments {
        /// `review`: you opened a pull request. `close`: done, with nothing to merge. `block`: you need a person's
        /// answer. `release`: you give up. `reassign`: a named person takes it.
        action: "Action",
        /// What you did and what is left, or your question. The next worker reads it.
        summary: "String",
        /// For `reassign`: the login that takes the issue.
        assignee: "Option<String>",
        /// For `review`: the pull request's number.
        pull_request: "Option<u32>",
        /// Leave out for the issue that you claimed.
        issue_number: "Option<u32>",
        /// A named queue. Usually left out.
        queue: "Option<String>",
    }
}

arguments! {
    /// Review Copilot's pull request for a GitHub issue. Call it with `show` first, then with your verdict.
    ReviewArguments {
        /// The issue's number, not the pull request's.
        issue_number: "u32",
        /// `show`: read the issue, the checks and the diff. `approve`: it may be merged. `request_changes`: Copilot
        /// must mend it.
        action: "ReviewAction",
        /// For a verdict or a later page: the `head_sha` that `show` gave you.
        head_sha: "Option<String>",
        /// For `request_changes`: what is wrong, and where. Copilot reads it.
        findings: "Option<String>",
        /// For `show`: the page of a long diff, from 1.
        page: "Option<u32>",
        /// A named queue. Usually left out.
        queue: "Option<String>",
    }
}

/// An unknown argument is refused: ignoring `{"number": 5}` would claim some other issue.
pub fn read<T: Default + Serialize + DeserializeOwned>(args: Value) -> Result<T> {
    let given = match args {
        Value::Null => return Ok(T::default()),
        Value::Object(given) => given,
        other => return Err(invalid(format!("the arguments must be an object, not {}", text::quote(&other)))),
    };
    let blank = serde_json::to_value(T::default()).unwrap_or_default();
    let known: Vec<_> = blank.as_object().into_iter().flat_map(|fields| fields.keys()).map(String::as_str).collect();
    if let Some(unknown) = given.keys().find(|name| !known.contains(&name.as_str())) {
        let unknown = text::line(unknown, 40);
        let contains = known.iter().copied().find(|name| name.contains(&unknown));
        let meant = contains.or_else(|| keys::nearest(&unknown, known.iter().copied())).unwrap_or_default();
        return Err(invalid(format!("unknown argument `{unknown}`"))
            .hint(format!("Nothing was done. Did you mean `{meant}`? The arguments are: {}.", known.join(", "))));
    }
    serde_json::from_value(given.into()).map_err(|cause| invalid(cause.to_string()))
}

fn invalid(problem: String) -> Error {
    Error::new(Code::InvalidArgument, problem).hint("Nothing was done. Correct the argument and call again.")
}

/// Models fill arguments that they do not need with blanks.
fn optional<T>(name: &str, value: &Option<Value>, read: impl Fn(&Value) -> typed::Read<T>) -> Result<Option<T>> {
    let given =
        value.as_ref().filter(|value| !value.is_null() && !value.as_str().is_some_and(|text| text.trim().is_empty()));
    let explain = |value, expected| invalid(format!("`{name}` must be {expected}, not {}", text::quote(value)));
    given.map(|value| read(value).map_err(|expected| explain(value, expected))).transpose()
}

fn required<T>(name: &str, value: &Option<Value>, read: impl Fn(&Value) -> typed::Read<T>) -> Result<T> {
    optional(name, value, read)?.ok_or_else(|| invalid(format!("`{name}` is missing or empty")))
}

fn issue(value: &Value) -> typed::Read<IssueRef> {
    let whole = value.as_f64().map(|number| number.to_string());
    IssueRef::parse(&whole.map_or_else(|| typed::text(value), Ok)?)
        .ok_or_else(|| "a number, such as 12, or a URL".into())
}

fn prose(value: &Value) -> typed::Read<String> {
    typed::text(value).ok().filter(|prose| !text::is_blank(prose)).ok_or_else(|| "some text".into())
}

pub fn target(issue_number: &Option<Value>, queue: &Option<Value>) -> Result<Target> {
    Ok(Target { issue: optional("issue_number", issue_number, issue)?, queue: optional("queue", queue, typed::text)? })
}

impl ClaimArguments {
    pub fn request(&self) -> Result<ClaimRequest> {
        Ok(ClaimRequest {
            target: target(&self.issue_number, &self.queue)?,
            labels: optional("label", &self.label, typed::labels)?.filter(|labels| !labels.is_empty()),
            assignee: optional("assignee", &self.assignee, AssigneeFilter::read)?,
            take_over: optional("take_over", &self.take_over, typed::flag)?.unwrap_or(false),
        })
    }
}

impl NoteArguments {
    pub fn request(&self) -> Result<(Target, String)> {
        Ok((target(&self.issue_number, &self.queue)?, required("note", &self.note, prose)?))
    }
}

impl HandoffArguments {
    pub fn request(&self) -> Result<HandoffRequest> {
        let action = required("action", &self.action, typed::choice)?;
        if action == Action::Release && optional("assignee", &self.assignee, typed::text)?.is_some() {
            return Err(invalid("`release` takes no `assignee`; to give the issue to a person, use `reassign`".into()));
        }
        Ok(HandoffRequest {
            target: target(&self.issue_number, &self.queue)?,
            action,
            summary: required("summary", &self.summary, prose)?,
            assignee: (action == Action::Reassign)
                .then(|| required("assignee", &self.assignee, typed::login))
                .transpose()?,
            pull_request: (action == Action::Review)
                .then(|| required("pull_request", &self.pull_request, issue))
                .transpose()?,
        })
    }
}

impl ReviewArguments {
    pub fn request(&self) -> Result<(IssueRef, Option<String>, ReviewRequest)> {
        let head_sha = || required("head_sha", &self.head_sha, typed::text);
        let request = match required("action", &self.action, typed::choice)? {
            ReviewAction::Show => {
                let page = optional("page", &self.page, |value| typed::whole(value, 0..=100_000))?;
                let page = page.unwrap_or(1).max(1) as usize;
                ReviewRequest::Show { page, head_sha: (page > 1).then(head_sha).transpose()? }
            }
            ReviewAction::Approve => ReviewRequest::Judge {
                verdict: Verdict::Approve,
                head_sha: head_sha()?,
                findings: optional("findings", &self.findings, findings)?,
            },
            ReviewAction::RequestChanges => {
                let findings = Some(required("findings", &self.findings, findings)?);
                ReviewRequest::Judge { verdict: Verdict::RequestChanges, head_sha: head_sha()?, findings }
            }
        };
        Ok((
            required("issue_number", &self.issue_number, issue)?,
            optional("queue", &self.queue, typed::text)?,
            request,
        ))
    }
}

/// Models like to give findings as a list.
fn findings(value: &Value) -> typed::Read<String> {
    let Value::Array(items) = value else { return prose(value) };
    prose(
        &items
            .iter()
            .map(|item| prose(item).map(|text| format!("- {text}\n")))
            .collect::<typed::Read<String>>()?
            .into(),
    )
}
