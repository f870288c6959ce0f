//! Whether a repository's files show that it has CI.

const WORKFLOW_FOLDERS: [&str; 5] =
    [".github/workflows/", ".gitea/workflows/", ".forgejo/workflows/", ".woodpecker/", ".circleci/"];
const CI_FILES: [&str; 6] =
    [".drone.yml", ".woodpecker.yml", ".woodpecker.yaml", ".travis.yml", "azure-pipelines.yml", "Jenkinsfile"];

/// The first of `paths` that configures CI.
pub fn file_among(paths: &[String]) -> Option<&str> {
    let is_workflow = |path: &str| {
        WORKFLOW_FOLDERS.iter().any(|folder| path.starts_with(folder))
            && (path.ends_with(".yml") || path.ends_with(".yaml"))
    };
    paths.iter().map(String::as_str).find(|path| is_workflow(path) || CI_FILES.contains(path))
}

#[cfg(test)]
mod tests {
    #[test]
    fn files_that_configure_ci() {
        for (path, expected) in [
            (".github/workflows/test.yml", true),
            (".forgejo/workflows/a.yaml", true),
            ("Jenkinsfile", true),
            (".github/FUNDING.yml", false),
            (".github/workflows/README.md", false),
            ("vendor/x/.travis.yml", false),
        ] {
            assert_eq!(super::file_among(&[path.into()]).is_some(), expected, "{path}");
        }
    }
}
