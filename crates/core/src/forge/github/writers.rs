//! Who has write access, when there are many people to ask about. One list then costs less than a request for each.

use std::collections::HashSet;

use rules::model::{Login, Repo};
use serde::{Deserialize, Serialize};

use super::GitHub;
use super::paging::Cursor;
use crate::error::{Code, Result, Tolerate};

const ASKED_ONE_BY_ONE: usize = 10;
/// An organisation may let thousands read, and the list has them all.
const MOST_PAGES: usize = 10;

/// What one call knows of a repository's writers. Logins are in lower case.
pub enum Writers {
    AskedAbout(HashSet<String>),
    Listed(HashSet<String>),
    NotListable,
}

#[derive(Serialize, Deserialize)]
struct Collaborator {
    login: Login,
    permissions: Permissions,
}

#[derive(Serialize, Deserialize)]
struct Permissions {
    push: bool,
}

impl GitHub<'_> {
    /// The list only rules people out. A yes is always GitHub's answer about that one person.
    pub(super) async fn is_ruled_out_as_writer(&self, repo: &Repo, login: &Login) -> Result<bool> {
        let name = login.as_str().to_lowercase();
        if self.count_question(repo, &name) > ASKED_ONE_BY_ONE {
            let listed = self.list_writers(repo).await.tolerate(&[Code::Forbidden, Code::NotFound])?;
            self.writers.borrow_mut().insert(repo.to_string(), listed.unwrap_or(Writers::NotListable));
        }
        match self.writers.borrow().get(repo.as_str()) {
            Some(Writers::Listed(writers)) => Ok(!writers.contains(&name)),
            _ => Ok(false),
        }
    }

    /// How many people this call has asked about, or 0 once it has tried the list.
    fn count_question(&self, repo: &Repo, name: &str) -> usize {
        let mut writers = self.writers.borrow_mut();
        match writers.entry(repo.to_string()).or_insert(Writers::AskedAbout(HashSet::new())) {
            Writers::AskedAbout(names) => {
                names.insert(name.to_owned());
                names.len()
            }
            Writers::Listed(_) | Writers::NotListable => 0,
        }
    }

    async fn list_writers(&self, repo: &Repo) -> Result<Writers> {
        let mut cursor = Cursor::new(self.repo_url(repo, "/collaborators"));
        let mut writers = HashSet::new();
        for _ in 0..=MOST_PAGES {
            let Some(page) = self.http.next_page::<Vec<Collaborator>>(&mut cursor).await? else {
                return Ok(Writers::Listed(writers));
            };
            let with_access = page.iter().filter(|person| person.permissions.push);
            writers.extend(with_access.map(|person| person.login.as_str().to_lowercase()));
        }
        Ok(Writers::NotListable)
    }
}
