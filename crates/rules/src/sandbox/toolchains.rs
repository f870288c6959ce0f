//! Finds the user's toolchains from `PATH` and from their variables, so that they can be read with no setting.

use std::path::Path;

use super::grants::{Access, Entry, Plan, resolve};
use crate::runner::environment::{Variables, names_paths_to_read};

/// Version managers look for these in the home. None holds a login.
#[rustfmt::skip]
const IN_HOME: [&str; 11] = [
    ".rustup", ".cargo/bin", ".pyenv", ".rbenv", ".nvm", ".asdf", ".volta", ".sdkman", ".local/share/mise", ".tool-versions",
    ".python-version",
];
/// The system's packages link only to each other, and have thousands of links.
const OF_THE_SYSTEM: [&str; 4] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"];

pub(super) fn add(plan: &mut Plan<'_>, variables: &Variables) {
    for name in IN_HOME {
        plan.read_as_in_home(&plan.guarded.home.join(name));
    }
    for (_, value) in variables.iter().filter(|(name, _)| names_paths_to_read(name)) {
        for path in value.split(':').chain(value.split(' ')) {
            plan.read(path.as_ref());
        }
    }
    for folder in variables.get("PATH").into_iter().flat_map(|path| path.split(':')) {
        let Some(real) = resolve(plan.disk, folder.as_ref()).map(|folder| folder.real) else { continue };
        if plan.read(folder.as_ref()) && !OF_THE_SYSTEM.iter().any(|system| real == Path::new(system)) {
            add_installation(plan, &real);
            for link in plan.disk.links_in(&real) {
                add_program(plan, &link);
            }
        }
    }
}

/// Also what it was installed with, wherever a link leads.
pub(super) fn add_program(plan: &mut Plan<'_>, program: &Path) {
    let Some(found) = resolve(plan.disk, program).filter(|found| found.entry == Entry::Program) else { return };
    plan.read(program);
    if let Some(packages) = found.real.ancestors().filter(|folder| folder.ends_with("node_modules")).last() {
        plan.read(packages);
    }
    // A virtual environment is known only by the link in it.
    for file in found.links.iter().map(|(link, _)| link).chain([&found.real]) {
        file.parent().into_iter().for_each(|folder| add_installation(plan, folder));
    }
}

/// The rest of what a folder of programs belongs to. A project's own `bin` belongs to no installation.
pub(super) fn add_installation(plan: &mut Plan<'_>, programs: &Path) {
    let (Some(root), Some(name)) = (programs.parent(), programs.file_name()) else { return };
    if plan.grants.access(root) != Access::Closed {
        return;
    }
    let has = |names: &[&str]| names.iter().any(|name| plan.disk.entry(&root.join(name)).is_some());
    let is_project = has(&[".git", ".env"]) && !has(&["Cellar"]);
    let is_installation = (name == "bin" || name == "condabin") && has(&["lib", "libexec"]) && !is_project;
    let is_version_manager = name == "shims" && has(&["versions", "installs"]);
    let is_virtual_environment = has(&["pyvenv.cfg"]);
    if root == plan.guarded.home.join(".local") {
        // Its `share` has the data and logins of all kinds of programs.
        plan.read(&root.join("lib"));
    } else if (is_installation || is_version_manager) && plan.read(root) && is_virtual_environment {
        add_program(plan, &programs.join("python"));
    }
}

#[cfg(test)]
mod tests {
    use crate::sandbox::fake_disk::Case;
    use crate::sandbox::grants::Access;

    /// In each list, `~` is the home.
    #[track_caller]
    fn check(variable: (&str, &str), files: &str, readable: &str, closed: &str) {
        let in_home = |text: &str| text.replace('~', "/home/ann");
        let mut case = Case::with_files(&in_home(&format!("{files} {closed}")));
        case.variables.insert(variable.0.into(), in_home(variable.1));
        let grants = case.grants().unwrap();
        for (paths, expected) in [(readable, Access::Read), (closed, Access::Closed)] {
            for path in in_home(paths).split_whitespace() {
                assert_eq!(grants.access(path.as_ref()), expected, "{path}");
            }
        }
    }

    #[test]
    fn rust_is_read_without_cargos_token() {
        let files = "~/.cargo/bin/rustup* ~/.cargo/bin/cargo->rustup ~/.rustup/toolchains/a";
        check(
            ("PATH", "~/.cargo/bin"),
            files,
            "~/.cargo/bin/rustup ~/.rustup/toolchains/a",
            "~/.cargo/credentials.toml",
        );
    }

    #[test]
    fn an_installation_is_read_whole_and_a_project_is_not() {
        let files = "~/node/bin/node* ~/node/lib/a ~/shop/bin/rails* ~/shop/lib/a ~/shop/.git/HEAD";
        check(("PATH", "~/node/bin:~/shop/bin"), files, "~/node/lib/a ~/shop/bin/rails", "~/shop/master.key");
    }

    #[test]
    fn conda_is_read_with_no_environment_active() {
        check(("PATH", "~/conda/condabin"), "~/conda/condabin/conda* ~/conda/lib/a", "~/conda/lib/a", "~/notes");
    }

    #[test]
    fn a_home_on_the_path_opens_nothing() {
        let files = "~/bin/a* ~/lib/a ~/.hermes/bin/uv* ~/.hermes/lib/a";
        let path = "~:/home:/:~/.ssh:.:~/bin:~/.hermes:~/.hermes/bin";
        check(("PATH", path), files, "~/bin/a ~/.hermes/bin/uv", "~/notes ~/.ssh/id ~/.hermes/plugins/ours");
    }

    #[test]
    fn a_link_is_followed_to_a_program_and_its_interpreter() {
        let files = "~/.local/bin/tool->../share/tools/t/bin/tool ~/.local/share/tools/t/bin/tool* \
            ~/.local/share/tools/t/lib/a ~/.local/share/tools/t/pyvenv.cfg ~/.local/share/tools/t/bin/python->~/py/bin/python \
            ~/py/bin/python* ~/py/lib/a ~/.local/lib/a ~/.local/bin/docs->~/notes \
            ~/.local/bin/codex->~/npm/node_modules/codex/bin/codex.js ~/npm/node_modules/codex/bin/codex.js*";
        let readable = "~/.local/share/tools/t/lib/a ~/py/lib/a ~/.local/lib/a ~/npm/node_modules/codex-linux/a";
        check(("PATH", "~/.local/bin"), files, readable, "~/.local/share/keyrings/login ~/notes ~/npm/other");
    }

    #[test]
    fn a_variable_opens_what_it_configures() {
        check(("PKG_CONFIG_PATH", "~/a:~/b"), "~/a/x ~/b/x", "~/a/x ~/b/x", "~/notes");
        check(("JAVA_HOME", "~"), "", "", "~/notes");
        check(("CARGO_HOME", "~/.cargo"), "", "", "~/.cargo/credentials.toml");
        check(("PIP_CONFIG_FILE", "~/pip.conf"), "", "", "~/pip.conf");
    }
}
