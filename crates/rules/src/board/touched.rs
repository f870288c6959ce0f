//! Which list the board reads to learn what was touched. On GitHub the short one is a single page that is free while
//! nothing happens. The whole one has a time in its address, and so costs quota whenever that time has moved.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::model::{Issue, IssueNumber, LatelyTouched};

/// The list that holds all changes since the last read.
#[derive(Debug, PartialEq)]
pub enum NewsIn {
    Nowhere,
    ShortList,
    WholeList,
}

/// Decides which list to read for the changes after `since`. `earlier` is the short list from before the last read.
/// Whatever is touched after that comes to the top.
pub fn where_news_is(short_list: &LatelyTouched, earlier: &[Issue], since: Timestamp) -> NewsIn {
    if short_list.issues == earlier {
        NewsIn::Nowhere
    } else if short_list.reaches_back_to(since) {
        NewsIn::ShortList
    } else {
        NewsIn::WholeList
    }
}

/// Whether the short list shows a change from `since` on that `read` lacks. Any list can trail writes, so a read can
/// miss some.
pub fn is_behind(read: &BTreeMap<IssueNumber, Issue>, short_list: &[Issue], since: Timestamp) -> bool {
    let is_news = |listed: &Issue| match read.get(&listed.number) {
        Some(known) => known != listed && known.updated_at <= listed.updated_at,
        None => true,
    };
    short_list.iter().filter(|listed| listed.updated_at >= Some(since)).any(is_news)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    fn touched_at(times: [Option<i64>; 2]) -> Vec<Issue> {
        times.map(|time| Issue { updated_at: time.map(at), ..issue() }).into()
    }

    #[test]
    fn the_whole_list_is_read_only_if_news_may_lie_past_the_short_one() {
        let earlier = touched_at([Some(20), Some(15)]);
        for (name, times, complete_since, expected) in [
            ("unchanged", [Some(20), Some(15)], None, NewsIn::Nowhere),
            ("reaches back", [Some(30), Some(9)], None, NewsIn::ShortList),
            ("complete", [Some(30), Some(20)], Some(10), NewsIn::ShortList),
            ("cut off", [Some(30), Some(20)], None, NewsIn::WholeList),
            ("cut off within the first second", [Some(30), Some(10)], None, NewsIn::WholeList),
            ("an entry with no time", [Some(30), None], None, NewsIn::WholeList),
            ("complete only from later", [Some(30), Some(20)], Some(11), NewsIn::WholeList),
        ] {
            let short_list = LatelyTouched { issues: touched_at(times), complete_since: complete_since.map(at) };
            assert_eq!(where_news_is(&short_list, &earlier, at(10)), expected, "{name}");
        }
    }

    #[test]
    fn a_read_is_behind_if_the_short_list_has_something_newer() {
        let open_at = |time| Issue { updated_at: Some(at(time)), ..issue() };
        for (name, read, listed, expected) in [
            ("the same", Some(open_at(20)), open_at(20), false),
            ("touched again", Some(open_at(30)), open_at(20), false),
            ("trailing", Some(open_at(15)), open_at(20), true),
            ("closed in the same second", Some(open_at(20)), Issue { is_open: false, ..open_at(20) }, true),
            ("missing", None, open_at(20), true),
            ("too old to be read", None, open_at(9), false),
        ] {
            let read = read.into_iter().map(|issue| (issue.number, issue)).collect();
            assert_eq!(is_behind(&read, &[listed], at(10)), expected, "{name}");
        }
    }
}
