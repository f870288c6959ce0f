//! Whether the runner can meet a repository's rules. This is settled before any agent is paid.

use regex_lite::Regex;

use super::branches;
use super::history::UNFINISHED;
use crate::model::{IssueNumber, Operator, Pattern, PatternSubject, RepoRules};
use crate::settings::{Author, MergeMethod, Queue, Reviewer};
use crate::text::{self, code_span};

const METHODS: [(MergeMethod, &str); 3] =
    [(MergeMethod::Squash, "squash"), (MergeMethod::Merge, "merge"), (MergeMethod::Rebase, "rebase")];

/// A rule that the runner does not meet by itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub weight: Weight,
    pub problem: String,
    pub fix: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    /// No pull request of the runner could merge, so no agent starts.
    Stops,
    /// Some may need a person.
    Warns,
}

/// What the forge has said to a trial commit.
#[derive(Default)]
pub struct Trials {
    /// Why it has refused a push to one of the runner's branches.
    pub refused_push: Option<String>,
    /// Why it does not accept the signature.
    pub unverified: Option<String>,
}

/// One queue's standing with its repository's rules.
pub struct Examination<'e> {
    pub rules: &'e RepoRules,
    pub trials: &'e Trials,
    pub queue: &'e Queue,
    pub base_branch: &'e str,
    pub author: &'e Author,
}

impl Examination<'_> {
    /// The worst first.
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings: Vec<_> =
            [self.version(), self.merge_method(), self.signatures(), self.own_branches(), self.who_merges()]
                .into_iter()
                .flatten()
                .chain(self.patterns())
                .collect();
        findings.sort_by_key(|finding| finding.weight);
        findings
    }

    fn version(&self) -> Option<Finding> {
        let too_old = self.rules.too_old.as_ref()?;
        let weight = if too_old.is_fatal { Weight::Stops } else { Weight::Warns };
        finding(weight, "the forge is too old", format!("Upgrade it to {} or later.", too_old.needed))
    }

    fn merge_method(&self) -> Option<Finding> {
        let RepoRules { forbidden_methods, base, signs_rebases, merge_queue_method, .. } = self.rules;
        let obstacle = |method: MergeMethod| match method {
            _ if *merge_queue_method == Some(method) => None,
            // The setting decides which of a branch's commits are fit to land.
            _ if merge_queue_method.is_some() => Some("the base's merge queue has another method"),
            _ if forbidden_methods.contains(&method) => Some("the repository does not allow it"),
            MergeMethod::Merge if base.requires_linear_history => Some("the base requires a linear history"),
            MergeMethod::Rebase if base.requires_signatures && !signs_rebases => {
                Some("the base requires signed commits, and the forge does not sign a rebase")
            }
            _ => None,
        };
        let why = obstacle(self.queue.gate.merge_method)?;
        let (_, name) = METHODS.iter().find(|(method, _)| *method == self.queue.gate.merge_method)?;
        let fix = match METHODS.iter().find(|(method, _)| obstacle(*method).is_none()) {
            Some((_, other)) => format!("Run `{}`.", self.queue.command_to_set("merge_method", other)),
            None => "Allow squash merges in the repository's settings.".into(),
        };
        finding(Weight::Stops, format!("merge_method {name} cannot work: {why}"), fix)
    }

    fn signatures(&self) -> Option<Finding> {
        let RepoRules { base, own, cannot_sign, .. } = self.rules;
        let name = code_span(self.base_branch);
        let is_required = base.requires_signatures || own.requires_signatures;
        let set_key = self.queue.command_to_set("signing_key", "FILE");
        let get_key = format!("Add an SSH key to the account as a signing key, and run `{set_key}`.");
        match (&self.author.signing_key, &self.trials.unverified) {
            _ if base.requires_signatures && *cannot_sign => finding(
                Weight::Stops,
                format!("{name} requires signed commits, and the server has no key to sign a merge with"),
                "Have its admin set SIGNING_KEY under [repository.signing].",
            ),
            (None, _) if is_required => finding(Weight::Stops, "the repository requires signed commits", get_key),
            (None, _) if base.has_hidden_rules => finding(
                Weight::Warns,
                format!("only a repository's admin can see whether {name} requires signed commits"),
                format!("If it does: {get_key}"),
            ),
            (Some(_), Some(why)) => finding(
                if is_required { Weight::Stops } else { Weight::Warns },
                format!("the forge does not accept the signature of signing_key: {}", code_span(why)),
                format!(
                    "Add its public key to the account that has the address {}: as a signing key on GitHub, and verified on Gitea.",
                    code_span(&self.author.email)
                ),
            ),
            _ => None,
        }
    }

    fn own_branches(&self) -> Option<Finding> {
        let own = &self.rules.own;
        let (weight, what) = match &self.trials.refused_push {
            Some(said) => (Weight::Stops, format!("refuses its push: {}", text::line(said, 300))),
            None if own.is_closed => (Weight::Stops, "does not let it push".into()),
            None if own.requires_linear_history => (Weight::Stops, "forbids the merges that update them".into()),
            None if own.forbids_force_push_or_deletion => {
                (Weight::Warns, "keeps it from replacing or deleting them".into())
            }
            None => return None,
        };
        finding(weight, format!("a rule covers the runner's own branches, and {what}"), self.leave_own_branches_out())
    }

    fn who_merges(&self) -> Option<Finding> {
        let (base, name) = (&self.rules.base, code_span(self.base_branch));
        let is_left_to_person = self.queue.gate.review == Reviewer::Human;
        if base.is_closed {
            let fix = if is_left_to_person { "merge by hand" } else { "set review to human and merge by hand" };
            let weight = if is_left_to_person { Weight::Warns } else { Weight::Stops };
            return finding(
                weight,
                format!("the account may not merge into {name}"),
                format!("Allow it in that rule, or {fix}."),
            );
        }
        let approvals = text::count(base.required_approvals, "approval");
        let fix =
            "Somebody other than the token's account must approve each pull request. The setting reviewers asks them.";
        let is_unexpected = base.required_approvals > usize::from(is_left_to_person);
        finding(Weight::Warns, format!("{name} requires {approvals}"), fix).filter(|_| is_unexpected)
    }

    fn patterns(&self) -> Vec<Finding> {
        let branch = branches::of_issue(self.queue, IssueNumber(1));
        let own_messages = [format!("{UNFINISHED}A title"), format!("Merge {}", self.base_branch)];
        let own = self.rules.own.patterns.iter().map(|pattern| (pattern, true));
        let of_base = self.rules.base.patterns.iter().map(|pattern| (pattern, false));
        let judge = |(pattern, is_own): (&Pattern, bool)| {
            let rule = pattern.in_words();
            let set = |key, value| format!("Run `{}`.", self.queue.command_to_set(key, value));
            let fits = |text: &String| pattern.allows(text);
            match pattern.subject {
                PatternSubject::BranchName
                    if is_own && ![branches::draft_of(&branch), branch.clone()].iter().all(fits) =>
                {
                    finding(
                        Weight::Stops,
                        format!("a branch's name {rule}, unlike {branch}"),
                        set("branch_prefix", "PREFIX/"),
                    )
                }
                PatternSubject::Email if !fits(&self.author.email) => {
                    finding(Weight::Stops, format!("a commit's address {rule}"), set("commit_email", "ADDRESS"))
                }
                PatternSubject::Message if pattern.text.contains("Signed-off-by") && pattern.must_match => {
                    let unmet = finding(Weight::Stops, format!("a commit's message {rule}"), set("sign_off", "true"));
                    unmet.filter(|_| !self.author.signs_off)
                }
                PatternSubject::Message if is_own && !own_messages.iter().all(fits) => {
                    let problem = format!("a commit's message {rule}, which those of saved work and of updates do not");
                    finding(Weight::Stops, problem, self.leave_own_branches_out())
                }
                PatternSubject::Message if !is_own => finding(
                    Weight::Warns,
                    format!("a commit's message {rule}, and it is made from the pull request's title"),
                    "Describe such a title in the setting instructions.",
                ),
                _ => None,
            }
        };
        let mut findings: Vec<_> = own.chain(of_base).filter_map(judge).collect();
        findings.dedup();
        findings
    }

    fn leave_own_branches_out(&self) -> String {
        let prefix = code_span(&self.queue.runner.branch_prefix);
        format!("Leave the branches that start with {prefix} out of that rule, or change the setting branch_prefix.")
    }
}

fn finding(weight: Weight, problem: impl Into<String>, fix: impl Into<String>) -> Option<Finding> {
    Some(Finding { weight, problem: problem.into(), fix: fix.into() })
}

impl Pattern {
    /// An expression that we cannot read is left to the forge.
    fn allows(&self, text: &str) -> bool {
        let matches = match self.operator {
            Operator::StartsWith => text.starts_with(&self.text),
            Operator::EndsWith => text.ends_with(&self.text),
            Operator::Contains => text.contains(&self.text),
            Operator::Regex => Regex::new(&self.text).map_or(self.must_match, |pattern| pattern.is_match(text)),
        };
        matches == self.must_match
    }

    fn in_words(&self) -> String {
        let verb = match self.operator {
            Operator::StartsWith => "start with",
            Operator::EndsWith => "end with",
            Operator::Contains => "contain",
            Operator::Regex => "match",
        };
        format!("must{} {verb} {}", if self.must_match { "" } else { " not" }, code_span(&self.text))
    }
}

#[cfg(test)]
mod tests {
    use super::Weight::{Stops, Warns};
    use super::*;
    use crate::samples::*;

    struct Case {
        rules: RepoRules,
        trials: Trials,
        queue: Queue,
        author: Author,
    }

    fn pattern(subject: PatternSubject, operator: Operator, text: &str) -> Vec<Pattern> {
        vec![Pattern { subject, operator, text: text.into(), must_match: true }]
    }

    fn signed(case: &mut Case) -> &mut Case {
        (case.rules.base.requires_signatures, case.author.signing_key) = (true, Some("/key".into()));
        case
    }

    #[test]
    fn each_rule_is_met_or_named_with_its_fix() {
        use Operator::*;
        use PatternSubject::*;
        let rows: &[Row<Case, Option<(Weight, &str)>>] = &[
            ("no rule", |_| {}, None),
            ("no squash", |c| c.rules.forbidden_methods.push(MergeMethod::Squash), Some((Stops, "merge_method merge"))),
            (
                "no squash, and linear",
                |c| {
                    (c.rules.forbidden_methods, c.rules.base.requires_linear_history) =
                        (vec![MergeMethod::Squash], true)
                },
                Some((Stops, "merge_method rebase")),
            ),
            (
                "a queue's own method",
                |c| {
                    (c.rules.forbidden_methods, c.rules.merge_queue_method) =
                        (vec![MergeMethod::Squash], Some(MergeMethod::Squash))
                },
                None,
            ),
            (
                "a queue that rebases",
                |c| c.rules.merge_queue_method = Some(MergeMethod::Rebase),
                Some((Stops, "merge_method rebase")),
            ),
            ("unsigned", |c| c.rules.base.requires_signatures = true, Some((Stops, "signing_key FILE"))),
            ("signed", |c| _ = signed(c), None),
            ("a signed rebase", |c| signed(c).queue.gate.merge_method = MergeMethod::Rebase, Some((Stops, "squash"))),
            (
                "an unknown key",
                |c| signed(c).trials.unverified = Some("unknown_key".into()),
                Some((Stops, "public key")),
            ),
            ("a server with no key", |c| signed(c).rules.cannot_sign = true, Some((Stops, "SIGNING_KEY"))),
            ("hidden rules", |c| c.rules.base.has_hidden_rules = true, Some((Warns, "signing_key"))),
            ("closed to us", |c| c.rules.own.is_closed = true, Some((Stops, "`agent/`"))),
            ("a refused trial", |c| c.trials.refused_push = Some("no".into()), Some((Stops, "`agent/`"))),
            ("no deletion", |c| c.rules.own.forbids_force_push_or_deletion = true, Some((Warns, "`agent/`"))),
            ("no merge", |c| c.rules.base.is_closed = true, Some((Stops, "by hand"))),
            ("an approval", |c| c.rules.base.required_approvals = 1, Some((Warns, "reviewers"))),
            (
                "a name",
                |c| c.rules.own.patterns = pattern(BranchName, StartsWith, "fix/"),
                Some((Stops, "branch_prefix")),
            ),
            ("a name that fits", |c| c.rules.own.patterns = pattern(BranchName, Regex, "^[a-z]+/"), None),
            (
                "an address",
                |c| c.rules.base.patterns = pattern(Email, EndsWith, "@acme.example"),
                Some((Stops, "commit_email")),
            ),
            (
                "a sign-off",
                |c| c.rules.base.patterns = pattern(Message, Contains, "Signed-off-by"),
                Some((Stops, "sign_off")),
            ),
            ("a title", |c| c.rules.base.patterns = pattern(Message, Regex, "^fix: "), Some((Warns, "instructions"))),
            ("every message", |c| c.rules.own.patterns = pattern(Message, Regex, "^fix: "), Some((Stops, "`agent/`"))),
        ];
        for (name, change, expected) in rows {
            let author = Author { email: "bot@example.org".into(), ..Author::default() };
            let usual = Case { rules: RepoRules::default(), trials: Trials::default(), queue: queue(), author };
            let Case { rules, trials, queue, author } = &changed(usual, change);
            let findings = Examination { rules, trials, queue, base_branch: "main", author }.findings();
            let fits = |found: &Finding| {
                expected.is_some_and(|(weight, fix)| found.weight == weight && found.fix.contains(fix))
            };
            assert!(
                findings.len() == usize::from(expected.is_some()) && findings.iter().all(fits),
                "{name}: {findings:?}"
            );
        }
    }
}
