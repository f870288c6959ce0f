//! What a repository demands of branches, commits and merges.

use crate::settings::MergeMethod;

#[derive(Clone, Debug, Default)]
pub struct RepoRules {
    /// The ways to merge that the repository or a rule has switched off.
    pub forbidden_methods: Vec<MergeMethod>,
    pub base: BranchRules,
    /// Those that cover the runner's own branches.
    pub own: BranchRules,
    /// How the base's merge queue merges, if it has one.
    pub merge_queue_method: Option<MergeMethod>,
    /// Whether the forge signs the commits that it makes in a rebase.
    pub signs_rebases: bool,
    /// Whether it has no key to sign a merge with.
    pub cannot_sign: bool,
    pub too_old: Option<TooOld>,
}

/// The rules of one branch, without those that the account may bypass.
#[derive(Clone, Debug, Default)]
pub struct BranchRules {
    pub requires_signatures: bool,
    pub requires_linear_history: bool,
    pub required_approvals: usize,
    /// On the base, the account may not merge. On another branch, it may not push.
    pub is_closed: bool,
    pub forbids_force_push_or_deletion: bool,
    pub patterns: Vec<Pattern>,
    /// It is protected, and the forge shows only an admin how.
    pub has_hidden_rules: bool,
}

#[derive(Clone, Debug)]
pub struct Pattern {
    pub subject: PatternSubject,
    pub operator: Operator,
    pub text: String,
    pub must_match: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatternSubject {
    BranchName,
    Message,
    Email,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    StartsWith,
    EndsWith,
    Contains,
    Regex,
}

#[derive(Clone, Debug)]
pub struct TooOld {
    /// The oldest version that has all that is needed.
    pub needed: &'static str,
    /// Whether no merge can work.
    pub is_fatal: bool,
}
