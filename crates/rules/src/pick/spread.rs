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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn losers_spread_by_their_place_and_then_ever_wider_by_chance() {
        for (name, rivals_ahead, earlier_losses, least, most) in [
            ("no rival showed", 0, 0, 0, 0),
            ("runner-up", 1, 0, 0, 0),
            ("fourth", 3, 0, 2, 2),
            ("second loss", 3, 1, 2, 5),
            ("many losses", 1, 9, 0, 15),
        ] {
            let draws = (0..100).map(|random| issues_to_pass_over(rivals_ahead, earlier_losses, random));
            assert_eq!((draws.clone().min(), draws.max()), (Some(least), Some(most)), "{name}");
        }
    }
}
