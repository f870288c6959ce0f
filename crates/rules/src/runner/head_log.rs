//! Which commit an agent's files were made from, by the log that git keeps of its `HEAD`.
//!
//! `HEAD` itself does not tell. After `git commit --amend` and after `git checkout HEAD~`, it has the same published
//! commit under it. But only the checkout has changed the files.

use std::collections::HashMap;

/// The commit that the files in a workspace are based on, and how `HEAD` got there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MadeFrom<'a> {
    Checkout(&'a str),
    /// A reset, or a move that was not logged. The log does not say whether a reset was a hard one, which changes the
    /// files.
    Reset(&'a str),
}

/// One move of `HEAD`.
struct Move<'a> {
    from: &'a str,
    to: &'a str,
    message: &'a str,
}

fn moves(log: &str) -> impl Iterator<Item = Move<'_>> {
    log.lines().filter_map(|line| {
        let (details, message) = line.split_once('\t')?;
        // They become arguments of git.
        let mut commits = details.split(' ').take_while(|word| word.chars().all(|c| c.is_ascii_hexdigit()));
        Some(Move { from: commits.next()?, to: commits.next()?, message })
    })
}

/// Finds the commit that the workspace's files are based on, from the reflog of its `HEAD`. `start` is the commit that
/// the workspace began on, and `head` the one that it is on now.
pub fn made_from<'a>(log: &'a str, start: &'a str, head: &'a str) -> MadeFrom<'a> {
    let mut current = MadeFrom::Checkout(start);
    let mut by_commit = HashMap::from([(start, current)]);
    let mut last_logged = start;
    for Move { from, to, message } in moves(log) {
        let is_checkout = message.starts_with("checkout: ");
        if (is_checkout || message.starts_with("reset: ")) && from != to {
            let if_new = if is_checkout { MadeFrom::Checkout(to) } else { MadeFrom::Reset(to) };
            current = by_commit.get(to).copied().unwrap_or(if_new);
        } else if !message.starts_with("clone: ") && !message.contains("(start): ") {
            // The agent has made this commit.
            by_commit.entry(to).or_insert(current);
        }
        last_logged = to;
    }
    if last_logged == head { current } else { MadeFrom::Reset(head) }
}

/// The commits that `HEAD` has moved away from while no branch held them.
pub fn left_behind(log: &str) -> impl Iterator<Item = &str> {
    let is_left = |step: &Move<'_>| step.message.starts_with(&format!("checkout: moving from {} ", step.from));
    moves(log).filter(is_left).map(|step| step.from)
}

#[cfg(test)]
mod tests {
    use super::MadeFrom::*;
    use super::*;

    /// From the start, which is 5. Each step is the commit that it moves to, and its message.
    fn log_of(steps: &[(&str, &str)]) -> String {
        let mut log =
            "0 4 A <a@b> 1 +0000\tclone: from x\n4 5 A <a@b> 1 +0000\tcheckout: moving from main to b\n".to_owned();
        let mut from = "5";
        for (to, message) in steps {
            log += &format!("{from} {to} A <a@b> 1 +0000\t{message}\n");
            from = to;
        }
        log
    }

    #[test]
    fn only_a_checkout_or_a_reset_changes_what_the_files_were_made_from() {
        let amend = "commit (amend): x";
        let checkout = "checkout: moving from a to b";
        let reset = "reset: moving to x";
        for (name, steps, expected) in [
            ("amended", vec![("a", amend)], Checkout("5")),
            ("an old commit", vec![("3", checkout), ("a", "commit: x")], Checkout("3")),
            ("the base", vec![("4", checkout)], Checkout("4")),
            ("there and back", vec![("a", amend), ("3", checkout), ("a", checkout)], Checkout("5")),
            ("rebased", vec![("4", "rebase (start): checkout main"), ("a", "rebase (pick): x")], Checkout("5")),
            ("stashed", vec![("3", checkout), ("3", reset)], Checkout("3")),
            ("reset", vec![("3", reset)], Reset("3")),
            ("its own commit undone", vec![("a", "commit: x"), ("5", reset)], Checkout("5")),
        ] {
            assert_eq!(made_from(&log_of(&steps), "5", steps[steps.len() - 1].0), expected, "{name}");
        }
        assert_eq!(made_from("", "5", "3"), Reset("3"), "with no log");
    }

    #[test]
    fn a_commit_on_no_branch_is_left_behind() {
        let log = log_of(&[
            ("a", "commit: x"),
            ("5", "checkout: moving from a to b"),
            ("4", "checkout: moving from b to main"),
        ]);
        assert_eq!(left_behind(&log).collect::<Vec<_>>(), ["a"]);
    }
}
