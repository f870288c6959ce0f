//! Who may write. Gitea tells that only to a repository's admins, so it is pieced together.
//!
//! The list of possible assignees has every writer. It also has the members of teams that may only read. Where there is
//! such a team, being on the list proves nothing, and a token sees the members of its own teams alone.

use std::collections::HashMap;

use rules::model::{Label, Login, Repo, WriteAccess};
use rules::pick::trust::is_trusted_by_settings;
use rules::settings::Queue;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::paging::Shape;
use super::{Gitea, wire};
use crate::error::{Code, Result, Tolerate};
use crate::forge::http::encoded;
use crate::forge::{Caveat, People};

/// `doctor` names this many.
const LOGINS_SHOWN: usize = 10;

#[derive(Deserialize)]
struct Team {
    id: i64,
    permission: String,
    #[serde(default, deserialize_with = "crate::forge::or_default")]
    units_map: HashMap<String, String>,
}

fn is_write(permission: &str) -> bool {
    matches!(permission, "write" | "admin" | "owner")
}

impl Team {
    fn may_write(&self) -> bool {
        let may_write_to = |unit| self.units_map.get(unit).is_some_and(|permission| is_write(permission));
        matches!(self.permission.as_str(), "admin" | "owner")
            || may_write_to("repo.code") && may_write_to("repo.issues")
    }
}

/// Only a writer can make a label, and everybody can see it. So this one shows each worker that another may write.
fn worker_label(login: &Login) -> Label {
    Label::new(format!("hermes worker: {login}"))
}

impl Gitea<'_> {
    pub(super) fn assignees_url(&self, repo: &Repo) -> Url {
        self.repo_url(repo, "/assignees")
    }

    async fn possible_assignees(&self, repo: &Repo) -> Result<Vec<Login>> {
        let users: Vec<wire::User> = self.list_once(self.assignees_url(repo)).await?;
        Ok(users.into_iter().map(|user| user.login).collect())
    }

    /// `None` where the token may not ask. A user's repository has none, and an organisation's has at least its owners.
    async fn teams(&self, repo: &Repo) -> Result<Option<Vec<Team>>> {
        let url = self.repo_url(repo, "/teams");
        match self.ask_once(url.clone(), Shape::List).await {
            Err(error) if error.status() == Some(405) => {
                self.answers.borrow_mut().insert(url, Some(json!([])));
                Ok(Some(Vec::new()))
            }
            teams => teams,
        }
    }

    pub(super) async fn is_organisations(&self, repo: &Repo) -> Result<bool> {
        Ok(self.teams(repo).await?.is_none_or(|teams| !teams.is_empty()))
    }

    async fn are_all_assignees_writers(&self, repo: &Repo) -> Result<bool> {
        Ok(self.teams(repo).await?.is_some_and(|teams| teams.iter().all(Team::may_write)))
    }

    /// False only for someone who certainly cannot write.
    pub(super) async fn may_be_writer(&self, repo: &Repo, login: &Login) -> Result<bool> {
        Ok(self.possible_assignees(repo).await?.contains(login))
    }

    pub(super) async fn access_of(&self, repo: &Repo, login: &Login) -> Result<WriteAccess> {
        if !self.may_be_writer(repo, login).await? {
            return Ok(WriteAccess::No);
        }
        if self.are_all_assignees_writers(repo).await?
            || self.do_teams_show_writer(repo, login).await?
            || self.is_owner(repo, login).await?
            || self.is_writer_by_admins_answer(repo, login).await?
        {
            return Ok(WriteAccess::Yes);
        }
        Ok(WriteAccess::Unknown)
    }

    /// For a possible assignee: they are in a team that writes, or in none that does not.
    async fn do_teams_show_writer(&self, repo: &Repo, login: &Login) -> Result<bool> {
        let Some(teams) = self.teams(repo).await? else { return Ok(false) };
        let mut may_be_mere_reader = false;
        for team in teams {
            let url = self.http.url(&format!("teams/{}/members", team.id));
            let members: Option<Vec<wire::User>> = self.ask_once(url, Shape::List).await?;
            let is_member = members.map(|members| members.iter().any(|member| member.login == *login));
            if team.may_write() && is_member == Some(true) {
                return Ok(true);
            }
            may_be_mere_reader |= !team.may_write() && is_member != Some(false);
        }
        Ok(!may_be_mere_reader)
    }

    async fn is_owner(&self, repo: &Repo, login: &Login) -> Result<bool> {
        #[derive(Deserialize)]
        struct Standing {
            is_owner: bool,
        }
        let (organisation, _) = repo.owner_and_name();
        let url = self.http.url(&format!("users/{}/orgs/{organisation}/permissions", encoded(login.as_str())));
        Ok(self.ask_once::<Standing>(url, Shape::Object).await?.is_some_and(|standing| standing.is_owner))
    }

    /// Its "no" means nothing: it misses teams that may write unit by unit.
    async fn is_writer_by_admins_answer(&self, repo: &Repo, login: &Login) -> Result<bool> {
        #[derive(Deserialize)]
        struct Access {
            permission: String,
        }
        if !self.get_once::<wire::Repository>(self.repo_url(repo, "")).await?.permissions.admin {
            return Ok(false);
        }
        let url = self.repo_url(repo, &format!("/collaborators/{}/permission", encoded(login.as_str())));
        Ok(self.ask_once::<Access>(url, Shape::Object).await?.is_some_and(|access| is_write(&access.permission)))
    }

    /// It uses only what every token sees, so that all workers count the same claims.
    pub(super) async fn is_worker(&self, repo: &Repo, login: &Login) -> Result<bool> {
        if !self.may_be_writer(repo, login).await? {
            return Ok(false);
        }
        // We make our own label with our first bid.
        if login == self.me().await? || self.are_all_assignees_writers(repo).await? {
            return Ok(true);
        }
        self.has_worker_label(repo, login).await
    }

    /// Read afresh, since a rival may have made its label a moment ago.
    async fn has_worker_label(&self, repo: &Repo, login: &Login) -> Result<bool> {
        let labels: Vec<wire::Label> = self.all_pages(self.repo_url(repo, "/labels")).await?;
        Ok(labels.iter().any(|label| label.name == worker_label(login)))
    }

    /// Comes before a bid, where others could not otherwise tell us from a reader.
    pub(super) async fn show_that_we_may_write(&self, repo: &Repo) -> Result<()> {
        let me = self.me().await?;
        if self.are_all_assignees_writers(repo).await? || self.has_worker_label(repo, me).await? {
            return Ok(());
        }
        let description = "Shows other workers that this account may claim issues. Do not delete it while it works.";
        // An archived label is not offered to people.
        let label = json!({"name": worker_label(me), "description": description, "is_archived": true});
        self.create_label(repo, label).await.map(drop)
    }

    /// Gitea would assign anybody who can read the repository, which on a public one is everybody.
    pub(super) async fn has_any_access(&self, repo: &Repo, login: &Login) -> Result<bool> {
        if self.may_be_writer(repo, login).await? {
            return Ok(true);
        }
        let url = self.repo_url(repo, &format!("/collaborators/{}", encoded(login.as_str())));
        // The second is for a login that nobody has.
        Ok(self.fetch(&url).await.tolerate(&[Code::NotFound, Code::Rejected])?.is_some())
    }

    pub(super) async fn unknown_writers(&self, queue: &Queue) -> Result<Option<Caveat>> {
        let repo = &queue.repo;

        let mut unknown = Vec::new();
        for login in self.possible_assignees(repo).await? {
            let is_trusted = is_trusted_by_settings(queue, self.me().await?, Some(&login))
                || self.is_insider(repo, Some(&login)).await?;
            if !is_trusted && self.access_of(repo, &login).await? == WriteAccess::Unknown {
                unknown.push(login.to_string());
            }
            if unknown.len() == LOGINS_SHOWN {
                unknown.push("and perhaps others".into());
                break;
            }
        }
        if unknown.is_empty() {
            return Ok(None);
        }
        let logins = rules::text::line(&unknown.join(", "), 500);
        Ok(Some(Caveat {
            problem: format!(
                "Gitea does not show that these may write to {repo}, so they count as outsiders: {logins}"
            ),
            fix: "Put the writers among them in trusted_authors. With the scope `organization: read`, the token \
                  also sees the owners and its own teams."
                .into(),
        }))
    }
}
