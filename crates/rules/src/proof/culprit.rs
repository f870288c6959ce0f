//! Whose fault a red base is, and whether a revert can put it right.

use super::base_log::OurMerge;
use crate::model::PullNumber;
use crate::settings::OnRedBase;

/// What lies between a check's last pass on the base and its first failure.
#[derive(Clone, Copy, Debug)]
pub enum Suspect<'a> {
    OurMerge {
        merge: &'a OurMerge,
        /// It has been reverted, and the check has failed since.
        fails_after_revert: bool,
        reverts_cleanly: bool,
    },
    OtherCommit,
    SeveralCommits,
}

/// Why a red base is, or is not, put right by a revert.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Culprit {
    /// Our merge, which is reverted unless a second run passes.
    Ours(PullNumber),
    /// Our merge, and `on_red_base` is `hold`.
    Held(PullNumber),
    /// Our merge, on which later commits build.
    Tangled(PullNumber),
    /// Our merge, whose revert cannot be opened, was turned down, or has not helped.
    BeyondRevert(PullNumber),
    /// The runner was about to merge it, but a person may have been quicker.
    MaybeOurs(PullNumber),
    NotOurs,
    /// More than one commit lies between the last pass and the first failure.
    NotCertain,
}

impl Culprit {
    pub fn of(suspect: Suspect<'_>, on_red_base: OnRedBase) -> Self {
        match suspect {
            Suspect::OurMerge { merge, .. } if !merge.is_confirmed => Self::MaybeOurs(merge.pull),
            Suspect::OurMerge { merge, fails_after_revert: true, .. } => Self::BeyondRevert(merge.pull),
            Suspect::OurMerge { merge, .. } if on_red_base == OnRedBase::Hold => Self::Held(merge.pull),
            Suspect::OurMerge { merge, reverts_cleanly: false, .. } => Self::Tangled(merge.pull),
            Suspect::OurMerge { merge, .. } => Self::Ours(merge.pull),
            Suspect::OtherCommit => Self::NotOurs,
            Suspect::SeveralCommits => Self::NotCertain,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proof::base_log::tests::merge;
    use crate::samples::PR;

    #[test]
    fn only_a_confirmed_merge_that_reverts_cleanly_is_reverted() {
        let confirmed = merge();
        let unconfirmed = OurMerge { is_confirmed: false, ..merge() };
        let ours = |merge, fails_after_revert, reverts_cleanly| Suspect::OurMerge {
            merge,
            fails_after_revert,
            reverts_cleanly,
        };
        for (suspect, setting, expected) in [
            (ours(&confirmed, false, true), OnRedBase::Revert, Culprit::Ours(PR)),
            (ours(&confirmed, false, true), OnRedBase::Hold, Culprit::Held(PR)),
            (ours(&confirmed, false, false), OnRedBase::Revert, Culprit::Tangled(PR)),
            (ours(&confirmed, true, true), OnRedBase::Revert, Culprit::BeyondRevert(PR)),
            (ours(&unconfirmed, false, true), OnRedBase::Revert, Culprit::MaybeOurs(PR)),
            (Suspect::OtherCommit, OnRedBase::Revert, Culprit::NotOurs),
            (Suspect::SeveralCommits, OnRedBase::Revert, Culprit::NotCertain),
        ] {
            assert_eq!(Culprit::of(suspect, setting), expected);
        }
    }
}
