//! Which list the board reads to learn what was touched. On GitHub the short one is a single page that is free while
//! nothing happens. The whole one has a time in its address, and so costs quota whenever that time has moved.

use jiff::Timestamp;

use crate::model::{Issue, LatelyTouched};

#[derive(Debug, PartialEq)]
pub enum NewsIn {
    Nowhere,
    ShortList,
    WholeList,
}

/// `earlier` is the short list from before the last read. Whatever is touched after that comes to the top.
pub fn where_news_is(short_list: &LatelyTouched, earlier: &[Issue], since: Timestamp) -> NewsIn {
    let is_complete = short_list.complete_since.is_some_and(|start| start <= since);
    let reaches_back = short_list.issues.iter().any(|issue| issue.updated_at.is_some_and(|time| time < since));
    if short_list.issues == earlier {
        NewsIn::Nowhere
    } else if is_complete || reaches_back {
        NewsIn::ShortList
    } else {
        NewsIn::WholeList
    }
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
}
