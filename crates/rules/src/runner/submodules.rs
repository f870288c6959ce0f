//! Where a submodule is fetched from. Its address is the base's, and never an agent's.

use url::Url;

/// The HTTP URL to fetch a submodule from. `typed` is the address in `.gitmodules`, and `parent` that of the repository
/// which has the file. Returns `None` for one that cannot be reached over HTTP, such as a folder, or another host's
/// SSH.
pub fn address(typed: &str, parent: &Url) -> Option<Url> {
    if typed.starts_with("./") || typed.starts_with("../") {
        return Url::parse(&format!("{parent}/")).ok()?.join(typed).ok().map(without_login);
    }
    // `git@host:path` is short for an SSH address.
    let spelled_out =
        if typed.contains("://") { typed.into() } else { format!("ssh://{}", typed.replacen(':', "/", 1)) };
    let url = Url::parse(&spelled_out).ok()?;
    match url.scheme() {
        "http" | "https" => Some(without_login(url)),
        // The forge serves the same repository over HTTP, beside the parent's `owner/name`.
        "ssh" | "git" if url.host_str() == parent.host_str() => {
            parent.join(&format!("../{}", url.path().trim_start_matches('/'))).ok()
        }
        _ => None,
    }
}

fn without_login(mut url: Url) -> Url {
    let _ = url.set_username("");
    let _ = url.set_password(None);
    url
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_read_as_git_reads_it_and_the_forges_ssh_becomes_http() {
        let parent = Url::parse("https://forge.test/git/acme/widgets.git").unwrap();
        for (typed, expected) in [
            ("../library.git", Some("https://forge.test/git/acme/library.git")),
            ("../../other/library", Some("https://forge.test/git/other/library")),
            ("git@forge.test:acme/library.git", Some("https://forge.test/git/acme/library.git")),
            ("ssh://git@forge.test:2222/acme/library.git", Some("https://forge.test/git/acme/library.git")),
            ("https://ann@elsewhere.test/library.git", Some("https://elsewhere.test/library.git")),
            ("git@elsewhere.test:acme/library.git", None),
            ("file:///srv/library.git", None),
            ("/srv/library.git", None),
            ("ext::sh -c evil", None),
        ] {
            assert_eq!(address(typed, &parent).as_ref().map(Url::as_str), expected, "{typed}");
        }
    }
}
