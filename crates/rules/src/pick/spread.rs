//! Where a worker goes after it has lost a race. Losers that all took the very next issue would all meet again there.

/// How many free issues a loser may pass over at random, at most.
const WIDEST_SPREAD: usize = 16;

/// One for every loser ahead of us and, from the second loss on, some more by chance. `random` is any number.
pub fn issues_to_pass_over(rivals_ahead: usize, earlier_losses: u32, random: usize) -> usize {
    let losers_ahead = rivals_ahead.saturating_sub(1);
    let spread = match earlier_losses {
        0 => 1,
        1 => 4,
        _ => WIDEST_SPREAD,
    };
    losers_ahead + random % spread
}
