//! A repository keeps answering to the names that it had before a rename or a transfer.

use rules::gate::closing;
use rules::model::Repo;

use super::Diagnostics;
use crate::error::{Code, Result, Tolerate};

/// Each costs a request. Any further one counts as another repository, which leaves the merge to a person.
const MOST_ASKED_ABOUT: usize = 5;

/// Those of `configured`, and of the names after closing words in `text`, that lead to the repository now called
/// `present_name`.
pub async fn former_names(
    forge: &impl Diagnostics,
    configured: &Repo,
    present_name: &str,
    text: &str,
) -> Result<Vec<Repo>> {
    let is_present_name = |name: &str| name.eq_ignore_ascii_case(present_name);
    let mut former = Vec::new();
    if !is_present_name(configured.as_str()) {
        former.push(configured.clone());
    }
    let mut asked = Vec::new();
    for named in closing::repositories_named(text) {
        let is_known = named == *configured || is_present_name(named.as_str()) || asked.contains(&named);
        if is_known || asked.len() == MOST_ASKED_ABOUT {
            continue;
        }
        let found = forge.repository(&named).await.tolerate(&[Code::NotFound, Code::Forbidden, Code::Rejected])?;
        if found.is_some_and(|found| is_present_name(&found.name)) {
            former.push(named.clone());
        }
        asked.push(named);
    }
    Ok(former)
}
