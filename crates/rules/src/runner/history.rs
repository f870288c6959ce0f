//! What an issue's branch holds that its base does not, and whose it is.
//!
//! The change is the difference between the branch and the commit of the base that it was made on. Git forgets
//! that commit once the base is force-pushed, or is another branch. So each commit of the runner names it in a
//! [`Stamp`].

use std::collections::HashSet;
use std::fmt::{self, Display};

use crate::model::CommitSha;
use crate::settings::MergeMethod;

const TRAILER: &str = "Hermes-Runner: ";
/// The start of the subject of saved work.
pub const UNFINISHED: &str = "Unfinished: ";

/// The last line of a commit that the runner has made: `Hermes-Runner: BRANCH on BASE_BRANCH COMMIT [unverified]`. This
/// is stored data. Commits of release 1 have none.
#[derive(Clone, Debug, PartialEq)]
pub struct Stamp {
    pub branch: String,
    pub base_branch: String,
    pub base: CommitSha,
    pub kind: CommitKind,
}

/// What the runner has made a commit for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommitKind {
    /// Made for a pull request.
    Published,
    /// Work that was saved for a later attempt, and has not been verified.
    Saved,
}

impl Stamp {
    pub fn in_message(message: &str) -> Option<Self> {
        let line = message.lines().rev().find_map(|line| line.strip_prefix(TRAILER))?;
        let words: Vec<_> = line.split(' ').collect();
        let [branch, "on", base_branch, base, rest @ ..] = words.as_slice() else { return None };
        // A person can write a stamp too, and the commit becomes an argument of git.
        if base.len() < 40 || !base.chars().all(|c| c.is_ascii_hexdigit()) {
            return None;
        }
        Some(Self {
            branch: (*branch).into(),
            base_branch: (*base_branch).into(),
            base: CommitSha::new(*base),
            kind: if rest.contains(&"unverified") { CommitKind::Saved } else { CommitKind::Published },
        })
    }
}

impl Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { branch, base_branch, base, kind } = self;
        let flag = if *kind == CommitKind::Saved { " unverified" } else { "" };
        write!(f, "{TRAILER}{branch} on {base_branch} {base}{flag}")
    }
}

/// A commit, as git lists it.
#[derive(Clone, Debug)]
pub struct LoggedCommit {
    pub sha: CommitSha,
    pub parents: Vec<CommitSha>,
    pub message: String,
    pub address: Address,
    /// Whether its author committed it, at the time of writing. After an amend or a rebase that is no longer so.
    pub is_original: bool,
}

/// The address of a commit's author.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Address {
    /// The one that release 1 made up for its commits.
    Release1,
    /// That of the token's account, which may be a person's too.
    Account,
    Other,
}

impl LoggedCommit {
    pub fn stamp(&self) -> Option<Stamp> {
        Stamp::in_message(&self.message)
    }

    /// Whether a runner made the commit, even if a person has rewritten it since.
    fn began_as_runners(&self) -> bool {
        let is_reworded = self.address == Address::Account && !self.is_original;
        self.stamp().is_some() || self.address == Address::Release1 || is_reworded
    }

    /// Whether a runner made the commit, and nobody has rewritten it.
    fn is_runners(&self) -> bool {
        self.began_as_runners() && self.is_original
    }

    fn is_saved_work(&self) -> bool {
        self.stamp().map_or(self.message.starts_with(UNFINISHED), |stamp| stamp.kind == CommitKind::Saved)
    }
}

/// What a branch is built on.
#[derive(Clone, Debug, PartialEq)]
pub enum Footing {
    /// The base has all the history under the branch's own commits.
    Base,
    /// This commit was the base's, and no longer is. A merge would bring it back.
    FormerBase(CommitSha),
    /// It holds commits that are neither the base's nor built on the runner's work.
    Unknown,
}

/// What is known of a branch from its commits.
#[derive(Clone, Debug, PartialEq)]
pub struct History {
    pub footing: Footing,
    pub has_persons_commit: bool,
    pub has_saved_work: bool,
    /// Whether its commits fail to apply to the base one by one, or give other files than a merge does. Only git can
    /// tell.
    pub fails_to_rebase: bool,
    /// The runner's newest commit.
    pub newest_of_runner: Option<CommitSha>,
    /// The branch that the runner last took for the base, where its commit says.
    pub base_branch: Option<String>,
}

/// Whether a branch's history may be merged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fitness {
    Fit,
    /// It is wrong for `merge_method`, and for no other way to merge.
    UnfitForMethod,
    /// Any merge of it, also by hand, would bring in what is no part of the change.
    Unfit,
}

impl History {
    /// Works out a branch's history from `commits`, which are those that the base lacks, parents first. `once_on_base`
    /// is the newest of them that this machine has seen on the base.
    pub fn read(commits: &[LoggedCommit], once_on_base: Option<&CommitSha>) -> Self {
        let stamped_bases: Vec<_> = commits.iter().filter_map(|commit| Some(commit.stamp()?.base)).collect();
        let of_former_base = with_ancestors(commits, stamped_bases.iter().chain(once_on_base));
        let own: Vec<_> = commits.iter().filter(|commit| !of_former_base.contains(commit.sha.as_str())).collect();

        // The runner has looked at all that lies under a commit that it has stamped.
        let stamped = own.iter().filter(|commit| commit.is_original && commit.stamp().is_some());
        let vouched_for = with_ancestors(commits, stamped.map(|commit| &commit.sha));
        let mut built_on_runners_work = HashSet::new();
        for commit in &own {
            if commit.began_as_runners()
                || commit.parents.iter().any(|parent| built_on_runners_work.contains(parent.as_str()))
            {
                built_on_runners_work.insert(commit.sha.as_str());
            }
        }
        let is_all_by_hand = built_on_runners_work.is_empty();
        let is_explained = |commit: &&LoggedCommit| {
            let is_placed =
                vouched_for.contains(commit.sha.as_str()) || built_on_runners_work.contains(commit.sha.as_str());
            !commit.parents.is_empty() && (is_all_by_hand || is_placed)
        };
        let footing = match commits.iter().rfind(|commit| of_former_base.contains(commit.sha.as_str())) {
            _ if !own.iter().all(is_explained) => Footing::Unknown,
            Some(newest) => Footing::FormerBase(newest.sha.clone()),
            None => Footing::Base,
        };
        let newest_of_runner = own.iter().rfind(|commit| commit.is_runners());
        Self {
            footing,
            has_persons_commit: !own.iter().all(|commit| commit.is_runners()),
            has_saved_work: own.iter().any(|commit| commit.is_runners() && commit.is_saved_work()),
            fails_to_rebase: false,
            newest_of_runner: newest_of_runner.map(|commit| commit.sha.clone()),
            base_branch: newest_of_runner.and_then(|commit| Some(commit.stamp()?.base_branch)),
        }
    }

    /// Whether the runner may give the branch a new history.
    pub fn may_be_replaced(&self) -> bool {
        !self.has_persons_commit && self.footing != Footing::Unknown
    }

    pub fn fitness(&self, method: MergeMethod) -> Fitness {
        let suits_method = match method {
            MergeMethod::Squash => true,
            MergeMethod::Merge => !self.has_saved_work,
            MergeMethod::Rebase => !self.has_saved_work && !self.fails_to_rebase,
        };
        if self.footing != Footing::Base {
            Fitness::Unfit
        } else if !suits_method {
            Fitness::UnfitForMethod
        } else {
            Fitness::Fit
        }
    }

    /// Whether the next published commit should take the place of the branch's commits, and not follow them. A branch
    /// that is behind would get a merge commit, and a rebase drops those with all that they change.
    pub fn needs_replacing(&self, method: MergeMethod, is_behind: bool) -> bool {
        let would_get_merge = method == MergeMethod::Rebase && is_behind;
        self.may_be_replaced() && (self.fitness(method) != Fitness::Fit || would_get_merge)
    }
}

/// The `tips` and all their ancestors among `commits`, which has parents first.
fn with_ancestors<'c>(commits: &'c [LoggedCommit], tips: impl Iterator<Item = &'c CommitSha>) -> HashSet<&'c str> {
    let mut found: HashSet<_> = tips.map(CommitSha::as_str).collect();
    for commit in commits.iter().rev() {
        if found.contains(commit.sha.as_str()) {
            found.extend(commit.parents.iter().map(CommitSha::as_str));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sha(name: char) -> CommitSha {
        CommitSha::new(name.to_string().repeat(40))
    }

    fn stamp(base: char, kind: CommitKind) -> Stamp {
        Stamp { branch: "agent/issue-1".into(), base_branch: "main".into(), base: sha(base), kind }
    }

    fn persons(name: char, parents: &str) -> LoggedCommit {
        let parents = parents.chars().map(sha).collect();
        LoggedCommit { sha: sha(name), parents, message: "Edit".into(), address: Address::Other, is_original: true }
    }

    fn runners(name: char, parents: &str, base: char) -> LoggedCommit {
        LoggedCommit { message: format!("Task\n\n{}", stamp(base, CommitKind::Published)), ..persons(name, parents) }
    }

    fn of_release_1(name: char, parents: &str) -> LoggedCommit {
        LoggedCommit { address: Address::Release1, ..persons(name, parents) }
    }

    fn rebased(commit: LoggedCommit) -> LoggedCommit {
        LoggedCommit { is_original: false, ..commit }
    }

    #[test]
    fn a_stamp_reads_as_it_was_written_and_names_only_a_commit() {
        for kind in [CommitKind::Published, CommitKind::Saved] {
            assert_eq!(Stamp::in_message(&format!("Task\n\n{}\n", stamp('a', kind))), Some(stamp('a', kind)));
        }
        assert_eq!(Stamp::in_message("Hermes-Runner: a on main --output=x"), None);
    }

    /// The base has the commit 0, and no longer has 1.
    #[test]
    fn the_footing_and_whether_the_branch_may_be_replaced() {
        let purged = || persons('1', "0");
        let owners = || LoggedCommit { address: Address::Account, ..persons('b', "a") };
        let former = || Footing::FormerBase(sha('1'));
        for (name, commits, footing, may_be_replaced) in [
            ("ours", vec![runners('a', "0", '0')], Footing::Base, true),
            ("a person's on top", vec![runners('a', "0", '0'), persons('b', "a")], Footing::Base, false),
            ("the token's owner's on top", vec![runners('a', "0", '0'), owners()], Footing::Base, false),
            ("begun by hand", vec![persons('a', "0"), runners('b', "a", '0')], Footing::Base, false),
            ("all by hand", vec![persons('a', "0")], Footing::Base, false),
            ("purged", vec![purged(), runners('a', "1", '1')], former(), true),
            ("merged in, then purged", vec![runners('a', "0", '0'), purged(), runners('b', "a1", '1')], former(), true),
            ("our own merge purged", vec![runners('1', "0", '0'), runners('a', "1", '1')], former(), true),
            ("amended, then purged", vec![purged(), rebased(runners('a', "1", '1'))], former(), false),
            ("rebased, then purged", vec![purged(), rebased(runners('a', "1", '0'))], Footing::Unknown, false),
            ("merged in by hand", vec![runners('a', "0", '0'), purged(), persons('b', "a1")], Footing::Unknown, false),
            ("release 1's", vec![of_release_1('a', "0")], Footing::Base, true),
            ("release 1's, purged", vec![purged(), of_release_1('a', "1")], Footing::Unknown, false),
            ("unrelated", vec![persons('a', "")], Footing::Unknown, false),
        ] {
            let history = History::read(&commits, None);
            assert_eq!(history.footing, footing, "{name}");
            assert_eq!(history.may_be_replaced(), may_be_replaced, "{name}");
        }
        let seen_on_base = History::read(&[purged(), of_release_1('a', "1")], Some(&sha('1')));
        assert_eq!(seen_on_base.footing, former());
    }

    #[test]
    fn a_history_is_replaced_only_where_the_merge_would_go_wrong() {
        use MergeMethod::*;
        let published = || runners('a', "0", '0');
        let saved = || LoggedCommit { message: stamp('0', CommitKind::Saved).to_string(), ..published() };
        let saved_by_release_1 = LoggedCommit { message: "Unfinished: Task".into(), ..of_release_1('a', "0") };
        for (name, commits, method, is_behind, expected) in [
            ("a squash drops saved work", vec![saved()], Squash, true, false),
            ("a merge keeps it", vec![saved()], Merge, false, true),
            ("release 1's too", vec![saved_by_release_1], Merge, false, true),
            ("a merge keeps merges", vec![published()], Merge, true, false),
            ("a rebase drops them", vec![published()], Rebase, true, true),
            ("no merge is needed", vec![published()], Rebase, false, false),
            ("never a person's", vec![saved(), persons('b', "a")], Rebase, true, false),
        ] {
            assert_eq!(History::read(&commits, None).needs_replacing(method, is_behind), expected, "{name}");
        }
    }
}
