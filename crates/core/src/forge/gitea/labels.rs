//! Labels. Gitea minds their case, lets several share a name, and passes over a name that it does not know.

use http::Method;
use rules::model::{IssueKey, Label, Repo};
use rules::settings::Queue;
use rules::text::code_span;
use serde_json::{Value, json};

use super::failure::ignored;
use super::paging::Shape;
use super::{Gitea, wire};
use crate::error::{Code, Error, Result};
use crate::forge::Caveat;
use crate::forge::http::Repeat;

const GREY: &str = "#ededed";

/// The labels that a repository's issues can have.
struct KnownLabels {
    own: Vec<wire::Label>,
    /// Its organisation's, if it has one. `None` where the token may not list them.
    inherited: Option<Vec<wire::Label>>,
}

#[derive(Debug, PartialEq)]
pub enum LabelFilter {
    /// Those that Gitea can be trusted to filter by, as it spells them. The reader filters by the others.
    Names(Vec<String>),
    NothingMatches,
}

impl KnownLabels {
    fn named<'k>(&'k self, name: &'k Label) -> impl Iterator<Item = &'k wire::Label> {
        self.own.iter().chain(self.inherited.iter().flatten()).filter(move |label| label.name == *name)
    }

    /// Gitea's filter knows only the repository's own labels, splits at commas, and wants every label of a name.
    fn filter(&self, wanted: &[Label]) -> LabelFilter {
        let mut names = Vec::new();
        if self.inherited.is_none() {
            return LabelFilter::Names(names);
        }
        for name in wanted {
            match self.named(name).collect::<Vec<_>>().as_slice() {
                [] => return LabelFilter::NothingMatches,
                [only] if self.own.iter().any(|own| own.id == only.id) && !name.as_str().contains(',') => {
                    names.push(only.name.to_string());
                }
                _ => {}
            }
        }
        LabelFilter::Names(names)
    }

    fn may_be_exclusive(&self, name: &Label) -> bool {
        let is_unseen = self.inherited.is_none() && self.named(name).next().is_none();
        is_unseen || self.named(name).any(|label| label.exclusive)
    }
}

fn scope_of(label: &Label) -> Option<String> {
    Some(label.as_str().rsplit_once('/')?.0.to_lowercase())
}

impl Gitea<'_> {
    async fn known_labels(&self, repo: &Repo) -> Result<KnownLabels> {
        let own = self.list_once(self.repo_url(repo, "/labels")).await?;
        let inherited = if self.is_organisations(repo).await? {
            let (organisation, _) = repo.owner_and_name();
            self.ask_once(self.http.url(&format!("orgs/{organisation}/labels")), Shape::List).await?
        } else {
            Some(Vec::new())
        };
        Ok(KnownLabels { own, inherited })
    }

    pub(super) async fn label_filter(&self, repo: &Repo, wanted: &[Label]) -> Result<LabelFilter> {
        if wanted.is_empty() {
            return Ok(LabelFilter::Names(Vec::new()));
        }
        Ok(self.known_labels(repo).await?.filter(wanted))
    }

    /// An organisation's labels that the token may not list still show on the issues that have them.
    pub(super) async fn label_names(&self, repo: &Repo) -> Result<Vec<Label>> {
        let KnownLabels { mut own, inherited } = self.known_labels(repo).await?;
        match inherited {
            Some(inherited) => own.extend(inherited),
            None => {
                let issues: Vec<wire::Issue> = self.all_pages(self.repo_url(repo, "/issues?type=issues")).await?;
                own.extend(issues.into_iter().flat_map(|issue| issue.labels));
            }
        }
        Ok(own.into_iter().map(|label| label.name).collect())
    }

    /// Neither a claim nor a pause may take the queue's label off its issue.
    pub(super) async fn label_clash(&self, queue: &Queue) -> Result<Option<Caveat>> {
        for (setting, ours) in [("in_progress_label", &queue.in_progress_label), ("paused_label", &queue.paused_label)]
        {
            let Some(scope) = scope_of(ours) else { continue };
            for label in queue.filter.labels.iter().filter(|label| scope_of(label).as_ref() == Some(&scope)) {
                let known = self.known_labels(&queue.repo).await?;
                if known.may_be_exclusive(ours) && known.may_be_exclusive(label) {
                    let (ours, label) = (code_span(ours.as_str()), code_span(label.as_str()));
                    return Ok(Some(Caveat {
                        problem: format!("no claim is made: if both are exclusive, {ours} takes the label {label} off"),
                        fix: format!("Give the setting {setting} a label of another scope."),
                    }));
                }
            }
        }
        Ok(None)
    }

    pub(super) async fn add_label(&self, issue: &IssueKey, label: &Label) -> Result<()> {
        for queue in self.settings.queues_of(&issue.repo).filter(|queue| queue.in_progress_label == *label) {
            if let Some(Caveat { problem, fix }) = self.label_clash(queue).await? {
                return Err(Error::new(Code::InvalidSetting, problem).hint(fix));
            }
        }
        if self.try_label(issue, label, json!(label)).await? {
            return Ok(());
        }
        // The repository has it in another case, or not at all.
        self.answers.borrow_mut().remove(&self.repo_url(&issue.repo, "/labels"));
        let known = self.known_labels(&issue.repo).await?;
        let id = match known.named(label).next() {
            Some(existing) => existing.id,
            None => self.create_label(&issue.repo, json!({"name": label})).await?.id,
        };
        if self.try_label(issue, label, json!(id)).await? { Ok(()) } else { Err(ignored("add a label")) }
    }

    /// False if the issue lacks the label afterwards.
    async fn try_label(&self, issue: &IssueKey, label: &Label, name_or_id: Value) -> Result<bool> {
        let (url, body) = (self.issue_url(issue, "/labels"), json!({"labels": [name_or_id]}));
        let after: Option<Vec<wire::Label>> = self.http.request(Method::POST, url, body, Repeat::Harmless).await?;
        Ok(after.iter().flatten().any(|has| has.name == *label))
    }

    /// If two workers do this at once, there are two labels of one name. All code here allows for that.
    pub(super) async fn create_label(&self, repo: &Repo, mut fields: Value) -> Result<wire::Label> {
        fields["color"] = GREY.into();
        self.http.request(Method::POST, self.repo_url(repo, "/labels"), fields, Repeat::Never).await
    }

    pub(super) async fn remove_label(&self, issue: &IssueKey, label: &Label) -> Result<()> {
        let on_issue: Vec<wire::Label> = self.list_of_issue(issue, "/labels").await?;
        for copy in on_issue.iter().filter(|has| has.name == *label) {
            self.delete(self.issue_url(issue, &format!("/labels/{}", copy.id))).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(names: &[&str], first_id: i64) -> Vec<wire::Label> {
        let label = |(name, id): (&&str, i64)| wire::Label { id, name: Label::new(*name), exclusive: false };
        names.iter().zip(first_id..).map(label).collect()
    }

    #[test]
    fn gitea_filters_only_by_a_name_that_is_one_label_of_the_repository() {
        let own = labels(&["Agent", "twice", "Twice", "a,b", "both"], 1);
        let known = KnownLabels { own, inherited: Some(labels(&["theirs", "both"], 100)) };
        let by = |names: &[&str]| LabelFilter::Names(names.iter().map(ToString::to_string).collect());
        for (wanted, expected) in [
            ("agent", by(&["Agent"])),
            ("agnet", LabelFilter::NothingMatches),
            ("twice", by(&[])),
            ("a,b", by(&[])),
            ("theirs", by(&[])),
            ("both", by(&[])),
        ] {
            assert_eq!(known.filter(&[Label::new(wanted)]), expected, "{wanted}");
        }
        let half_known = KnownLabels { inherited: None, ..known };
        assert_eq!(half_known.filter(&[Label::new("agent"), Label::new("unseen")]), by(&[]));
    }
}
