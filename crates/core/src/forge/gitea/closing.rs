//! Which issues a merge would close. A pull request does not show that. Each issue's timeline does, and so it also
//! holds for a server that has closing words of its own.

use once_cell::sync::Lazy;
use regex_lite::Regex;
use rules::model::{Closes, IssueKey, IssueRef, PullKey, Repo};

use super::Gitea;
use super::pull_wire::Pull;
use crate::error::{Code, Result, Tolerate};

/// Each costs two requests. Past this many, all are taken to be closed.
const MOST_ASKED_ABOUT: usize = 30;

/// `!12` names a pull request.
static REFERENCE: Lazy<Regex> = Lazy::new(|| Regex::new(r"(?:[\w.-]+/[\w.-]+)?[#!]\d+").expect("the pattern is fixed"));

impl Gitea<'_> {
    pub(super) async fn issues_closed_by(
        &self,
        key: &PullKey,
        pull: &Pull,
        former_names: &[Repo],
    ) -> Result<Vec<Closes>> {
        let mut texts = vec![pull.title.clone(), pull.body.clone()];
        for event in self.events(&key.among_issues()).await? {
            // Anybody else's words close only an issue that they could close themselves.
            if let Some(author) = &event.user
                && self.may_be_writer(&key.repo, &author.login).await?
            {
                texts.push(event.body);
            }
        }
        let place_of = |issue: &IssueKey| {
            if issue.repo == key.repo { Closes::Here(issue.number) } else { Closes::InAnotherRepository }
        };
        let is_ours =
            |repo: &Repo| repo.as_str().eq_ignore_ascii_case(&pull.base.repo.full_name) || former_names.contains(repo);
        let named = self.issues_named(key, &texts.join("\n"), is_ours);
        if named.len() > MOST_ASKED_ABOUT {
            return Ok(named.iter().map(place_of).collect());
        }
        let mut closed = Vec::new();
        for issue in named {
            // Asked first, since the timeline of a number that no issue has is a 500, and would be tried again.
            if self.fetch(&self.issue_url(&issue, "")).await.tolerate(&[Code::NotFound])?.is_none() {
                continue;
            }
            let events = self.events(&issue).await?;
            let mut closing_pulls = events.iter().filter_map(|event| event.closing_pull()?.key());
            if closing_pulls.any(|closing| closing.number == key.number.among_issues()) {
                closed.push(place_of(&issue));
            }
        }
        Ok(closed)
    }

    /// It stops one past [`MOST_ASKED_ABOUT`]. `is_ours` knows the other names of the pull request's repository.
    fn issues_named(&self, pull: &PullKey, text: &str, is_ours: impl Fn(&Repo) -> bool) -> Vec<IssueKey> {
        let mut named = Vec::new();
        for found in REFERENCE.find_iter(&self.with_short_references(text)) {
            let Some(IssueRef { repo, number }) = IssueRef::parse(found.as_str()) else { continue };
            let issue = repo.as_ref().filter(|repo| !is_ours(repo)).unwrap_or(&pull.repo).issue(number);
            if issue != pull.among_issues() && !named.contains(&issue) && named.len() <= MOST_ASKED_ABOUT {
                named.push(issue);
            }
        }
        named
    }

    /// Gitea reads the address of one of its issues, and `!12`, as it reads `owner/name#12` and `#12`.
    pub(super) fn with_short_references(&self, text: &str) -> String {
        let sub_path = regex_lite::escape(self.settings.site.sub_path());
        // Any host, since the server's own name for itself need not be the one in `api_url`.
        let address = format!(r"https?://[^/\s]+{sub_path}/([\w.-]+/[\w.-]+)/(?:issues|pulls)/(\d+)");
        let address = Regex::new(&address).expect("the sub-path is escaped");
        let shortened = address.replace_all(text, "$1#$2");
        REFERENCE.replace_all(&shortened, |found: &regex_lite::Captures<'_>| found[0].replace('!', "#")).into_owned()
    }
}
