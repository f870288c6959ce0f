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

/// The races that a runner has lost since it last won one.
///
/// A crowd of runners races for several issues at once, and each race has a loser in second place, one in third, and so
/// on. So they spread by chance from the first loss, as widely as the crowd seems to need.
#[derive(Default)]
pub struct LostRaces {
    count: usize,
    /// How many bids came before its own in the last one, until it has made way for them.
    rivals_ahead: Option<usize>,
}

impl LostRaces {
    const SPREAD_FOR_EACH: usize = 8;
    const WIDEST_SPREAD: usize = 32;

    pub fn add(&mut self, rivals_ahead: usize) {
        self.count += 1;
        self.rivals_ahead = Some(rivals_ahead);
    }

    /// How many free issues to pass over now. A loss counts once, and `random` is asked only after one.
    pub fn make_way(&mut self, random: impl FnOnce() -> usize) -> usize {
        let Some(rivals_ahead) = self.rivals_ahead.take() else { return 0 };
        let signs_of_crowd = rivals_ahead.saturating_sub(1) + (self.count - 1);
        random() % (Self::SPREAD_FOR_EACH * signs_of_crowd).clamp(1, Self::WIDEST_SPREAD)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_runner_keeps_to_the_order_unless_there_are_signs_of_a_crowd() {
        for (losses, most) in [(&[1][..], 0), (&[2], 7), (&[1, 1], 7), (&[1, 3], 23), (&[15], 31)] {
            let draw = |random| {
                let mut races = LostRaces::default();
                losses.iter().for_each(|&rivals_ahead| races.add(rivals_ahead));
                races.make_way(|| random)
            };
            assert_eq!((0..100).map(draw).max(), Some(most), "{losses:?}");
        }
    }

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
