//! Which paths a confined process may read and write. All others are out of its reach.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use super::{scripts, toolchains};
use crate::error::{Code, Error, Result};
use crate::runner::environment::Variables;
use crate::settings::Sandbox;
use crate::text::code_span;

/// Never all of `/` or `/run`: a socket there is a way out, even if it is read-only.
#[rustfmt::skip]
const SYSTEM: [&str; 18] = [
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/etc/resolv.conf", "/opt", "/sys", "/nix/store",
    "/gnu/store", "/var/lib/ca-certificates", "/System", "/Library", "/Applications", "/private/var/db", "/private/var/select",
];
/// The kernel gives up at the same number.
const MOST_LINKS: usize = 40;

/// What is on the disk. No method follows a link at the end of a path.
pub trait Disk {
    fn entry(&self, path: &Path) -> Option<Entry>;

    fn links_in(&self, folder: &Path) -> Vec<PathBuf>;
}

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    Folder,
    /// A file that may be run.
    Program,
    File,
    /// With its target as it is stored.
    Link(PathBuf),
}

/// Where a path really leads.
pub struct Resolved {
    pub real: PathBuf,
    pub entry: Entry,
    /// Each link on the way, with its target.
    pub links: Vec<(PathBuf, PathBuf)>,
}

/// `None` for a path that is relative, or leads nowhere.
pub fn resolve(disk: &dyn Disk, path: &Path) -> Option<Resolved> {
    let mut resolved = Resolved { real: PathBuf::new(), entry: Entry::Folder, links: Vec::new() };
    let mut rest = Some(path.to_owned()).filter(|path| path.is_absolute())?;
    while let Some(first) = rest.components().next() {
        let mut after: PathBuf = rest.components().skip(1).collect();
        match first {
            Component::CurDir => {}
            Component::ParentDir => _ = resolved.real.pop(),
            _ => match disk.entry(&resolved.real.join(first))? {
                Entry::Link(_) if resolved.links.len() == MOST_LINKS => return None,
                Entry::Link(target) => {
                    after = target.join(after);
                    resolved.links.push((resolved.real.join(first), target));
                }
                entry => {
                    resolved.real.push(first);
                    resolved.entry = entry;
                }
            },
        }
        rest = after;
    }
    Some(resolved)
}

/// The places on this machine that must be kept from a process. All are real paths.
#[derive(Clone, Debug, Default)]
pub struct Guarded {
    /// The user's.
    pub home: PathBuf,
    /// The home of each profile of Hermes.
    pub hermes_homes: Vec<PathBuf>,
    /// The files that can hold the forge's token or a login, and the runner's own data.
    pub secrets: Vec<PathBuf>,
    /// What later runs outside: Hermes and the plugin.
    pub code: Vec<PathBuf>,
    /// The system's files that this user may read and others may not.
    pub restricted: Vec<PathBuf>,
}

/// What one process needs, beyond the system and the settings.
pub struct Needs<'a> {
    /// The folders that were made for it: its work tree, homes, temporary folder and login.
    pub own: &'a [PathBuf],
    /// Those that were made for it to read.
    pub own_to_read: &'a [PathBuf],
    /// The user's files and folders that it reads, if they exist.
    pub reads: &'a [PathBuf],
    /// Programs that are not on its `PATH`.
    pub programs: &'a [PathBuf],
    /// The user's shell line, which may name scripts.
    pub line: &'a str,
    pub variables: &'a Variables,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Closed,
    Read,
    Write,
}

#[derive(Debug, Default)]
pub struct Grants {
    /// By real path. Each holds for all below it, down to the next one.
    pub paths: BTreeMap<PathBuf, Access>,
    /// The links through which those were named, with their targets.
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// Granted paths, relative to the user's home, that programs will look for in their private one.
    pub from_home: BTreeSet<PathBuf>,
}

impl Grants {
    pub fn new(disk: &dyn Disk, guarded: &Guarded, settings: &Sandbox, needs: &Needs<'_>) -> Result<Self> {
        let mut plan = Plan { disk, guarded, grants: Self::default() };
        for system in SYSTEM.iter().filter_map(|path| resolve(disk, path.as_ref())) {
            plan.insert(system, Access::Read);
        }
        let folders = guarded.hermes_homes.iter().chain([&guarded.home]);
        for closed in folders.chain(&guarded.secrets).chain(&guarded.restricted).chain([&guarded.home.join(".ssh")]) {
            plan.grants.paths.extend(resolve(disk, closed).map(|closed| (closed.real, Access::Closed)));
        }
        toolchains::add(&mut plan, needs.variables);
        for program in needs.programs {
            toolchains::add_program(&mut plan, program);
        }
        for script in scripts::named_in(needs.line).iter().map(|script| plan.expanded(script)).collect::<Vec<_>>() {
            if resolve(disk, &script).is_some_and(|script| script.entry != Entry::Folder) {
                plan.read_as_in_home(&script);
                toolchains::add_program(&mut plan, &script);
                if let Some(programs) = script.parent().filter(|_| script.ends_with("bin/activate")) {
                    toolchains::add_installation(&mut plan, programs);
                }
            }
        }
        for path in needs.reads {
            plan.read(path);
        }
        plan.add_listed(settings)?;
        for (folders, access) in [(needs.own_to_read, Access::Read), (needs.own, Access::Write)] {
            for own in folders.iter().filter_map(|path| resolve(disk, path)) {
                plan.insert(own, access);
            }
        }
        Ok(plan.grants.without_repeats())
    }

    /// `path` is a real one.
    pub fn access(&self, path: &Path) -> Access {
        path.ancestors().find_map(|folder| self.paths.get(folder)).copied().unwrap_or(Access::Closed)
    }

    /// Landlock's rights only add up, so a grant inside a wider one means nothing, under any mechanism.
    fn without_repeats(mut self) -> Self {
        for (path, access) in std::mem::take(&mut self.paths) {
            if access == Access::Closed || access > self.access(&path) {
                self.paths.insert(path, access);
            }
        }
        let mut links = std::mem::take(&mut self.links);
        links.retain(|link, _| self.access(link) == Access::Closed);
        Self { links, ..self }
    }
}

/// Grants in the making.
pub(super) struct Plan<'p> {
    pub disk: &'p dyn Disk,
    pub guarded: &'p Guarded,
    pub grants: Grants,
}

impl Plan<'_> {
    fn insert(&mut self, path: Resolved, access: Access) {
        let granted = self.grants.paths.entry(path.real).or_insert(access);
        *granted = access.max(*granted);
        self.grants.links.extend(path.links);
    }

    /// For a path that the user has not asked for by name. It is left out if it would open a home or a secret.
    pub fn read(&mut self, path: &Path) -> bool {
        let Guarded { home, hermes_homes, secrets, .. } = self.guarded;
        let Some(path) = resolve(self.disk, path) else { return false };
        let holds_a_home = hermes_homes.iter().chain([home]).any(|home| home.starts_with(&path.real));
        let is_secret = secrets.iter().chain([&home.join(".ssh")]).any(|secret| path.real.starts_with(secret));
        let is_safe = !holds_a_home && !is_secret && !is_of_the_running_system(&path.real);
        if is_safe {
            self.insert(path, Access::Read);
        }
        is_safe
    }

    pub fn read_as_in_home(&mut self, path: &Path) {
        if self.read(path) {
            self.show_in_home(path);
        }
    }

    fn show_in_home(&mut self, path: &Path) {
        let is_plain = |inner: &&Path| inner.file_name().is_some() && !inner.iter().any(|part| part == "..");
        // The home may be named through a link.
        let is_home = |folder: &&Path| resolve(self.disk, folder).is_some_and(|it| it.real == self.guarded.home);
        let inner = path.ancestors().filter(is_home).last().and_then(|home| path.strip_prefix(home).ok());
        self.grants.from_home.extend(inner.filter(is_plain).map(Into::into));
    }

    fn expanded(&self, typed: &str) -> PathBuf {
        typed.strip_prefix('~').map_or(typed.into(), |rest| self.guarded.home.join(rest.trim_start_matches('/')))
    }

    fn add_listed(&mut self, settings: &Sandbox) -> Result<()> {
        let real_paths = |typed: &[String]| -> Vec<PathBuf> {
            typed.iter().filter_map(|typed| resolve(self.disk, &self.expanded(typed))).map(|path| path.real).collect()
        };
        let writable = real_paths(&settings.write);
        let by_name: Vec<_> = settings.read.iter().chain(&settings.write).map(|typed| self.expanded(typed)).collect();
        for (setting, listed, access) in
            [("sandbox_read", &settings.read, Access::Read), ("sandbox_write", &settings.write, Access::Write)]
        {
            for typed in listed {
                let refuse = |Problem(problem, fix)| {
                    let problem = format!("the setting {setting} has {}, which {problem}", code_span(typed));
                    Error::new(Code::InvalidSetting, problem).hint(fix)
                };
                let named = self.expanded(typed);
                let missing = Problem("does not exist".into(), "Create it, or take it out of the setting.");
                let path = resolve(self.disk, &named).ok_or(missing).map_err(refuse)?;
                self.check_listed(&path, access).map_err(refuse)?;
                self.check_links(&path, &by_name, &writable).map_err(refuse)?;
                self.insert(path, access);
                self.show_in_home(&named);
            }
        }
        Ok(())
    }

    fn check_listed(&self, path: &Resolved, access: Access) -> Result<(), Problem> {
        let Guarded { hermes_homes, secrets, code, .. } = self.guarded;
        let overlaps = |other: &PathBuf| other.starts_with(&path.real) || path.real.starts_with(other);
        let problem = if secrets.iter().any(overlaps) {
            "would open the forge's token, Hermes's logins or the runner's own data"
        } else if access == Access::Write && hermes_homes.iter().chain(code).any(overlaps) {
            "would let an agent change Hermes or this plugin"
        } else if is_of_the_running_system(&path.real) {
            "would open this machine's processes or sockets"
        } else {
            return Ok(());
        };
        Err(Problem(problem.into(), "Name only the files or folders that the work needs."))
    }

    /// A link can lead to more than its name shows, and one that an agent can change could lead anywhere.
    fn check_links(&self, path: &Resolved, by_name: &[PathBuf], writable: &[PathBuf]) -> Result<(), Problem> {
        let home = &self.guarded.home;
        let real = code_span(&path.real.to_string_lossy());
        // Such as `/home`, on a system that keeps it in `/var`.
        let leads_to_homes = |link: &Path| resolve(self.disk, link).is_some_and(|to| home.starts_with(to.real));
        let links = || path.links.iter().map(|(link, _)| link);
        let is_into_home = path.real == *home || !links().all(|link| leads_to_homes(link));
        let is_listed_too = by_name.iter().any(|listed| path.real.starts_with(listed));
        if links().any(|link| writable.iter().any(|folder| link.starts_with(folder))) {
            Err(Problem("is a link that an agent could change".into(), "Name the path that it leads to."))
        } else if path.real.starts_with(home) && is_into_home && !is_listed_too {
            Err(Problem(format!("is a link into your home, to {real}"), "If you mean to open that, list it too."))
        } else {
            Ok(())
        }
    }
}

/// What is wrong with a listed path, and what to do.
struct Problem(String, &'static str);

/// One device or one socket may be named, but not the folders that have them all.
fn is_of_the_running_system(path: &Path) -> bool {
    path.starts_with("/proc") || ["/dev", "/run/user"].iter().any(|all| Path::new(all).starts_with(path))
}

#[cfg(test)]
mod tests {
    use super::Access::{Closed, Read, Write};
    use crate::sandbox::fake_disk::Case;

    #[test]
    fn with_no_settings() {
        let grants = Case::default().grants().unwrap();
        for (path, expected) in [
            ("/home/ann/.hermes/data/w1/work/.git/config", Write),
            ("/usr/bin/git", Read),
            ("/etc/hosts", Read),
            ("/run/resolve/resolv.conf", Read),
            ("/etc/shadow", Closed),
            ("/run/docker.sock", Closed),
            ("/home/ann/notes", Closed),
            ("/home/ann/.ssh/id", Closed),
            ("/home/ann/.hermes/.env", Closed),
            ("/home/ann/.hermes/plugins/ours", Closed),
            ("/home/ann/.hermes/data/mirror.git", Closed),
            ("/home/ann/.hermes/data/w2/work", Closed),
        ] {
            assert_eq!(grants.access(path.as_ref()), expected, "{path}");
        }
        assert_eq!(grants.links, [("/bin".into(), "usr/bin".into())].into());
    }

    #[test]
    fn a_hermes_home_among_the_systems_folders_stays_closed() {
        let mut case = Case::with_files("/opt/data/.env /opt/tool/lib");
        case.guarded.hermes_homes.push("/opt/data".into());
        let grants = case.grants().unwrap();
        assert_eq!(grants.access("/opt/data/.env".as_ref()), Closed);
        assert_eq!(grants.access("/opt/tool/lib".as_ref()), Read);
    }

    #[test]
    fn listed_paths_are_granted_and_show_in_the_private_home() {
        let mut case = Case::with_files("/home/ann/dots/npmrc /home/ann/.npmrc->dots/npmrc /srv/cache/a /data->srv");
        case.settings.read = ["~/.npmrc", "~/dots/npmrc", "/run/docker.sock"].map(Into::into).into();
        case.settings.write = vec!["/data/cache/".into()];
        let grants = case.grants().unwrap();
        assert_eq!(grants.access("/home/ann/dots/npmrc".as_ref()), Read);
        assert_eq!(grants.access("/home/ann/dots".as_ref()), Closed);
        assert_eq!(grants.access("/srv/cache/a".as_ref()), Write);
        assert_eq!(grants.from_home, [".npmrc".into(), "dots/npmrc".into()].into());
    }

    #[test]
    fn a_path_through_a_link_to_the_homes_shows_in_the_private_home() {
        let mut case = Case::with_files("/users->home");
        case.settings.read = vec!["/users/ann/notes".into()];
        assert_eq!(case.grants().unwrap().from_home, ["notes".into()].into());
    }

    #[test]
    fn a_path_that_is_refused_names_its_setting() {
        let files = "/srv/keys->/home/ann/.ssh /srv/all->/home/ann/.hermes /srv/loop->loop /srv/cache/in->/usr \
                     /home/ann/short->notes /home/ann/hermes/code /proc/1/environ";
        for (setting, path, expected) in [
            ("sandbox_read", "/missing", "does not exist"),
            ("sandbox_read", "/srv/loop", "does not exist"),
            ("sandbox_read", "/srv/keys", "is a link into your home, to `/home/ann/.ssh`"),
            ("sandbox_read", "~/short", "is a link into your home"),
            ("sandbox_read", "/srv/cache/in", "is a link that an agent could change"),
            ("sandbox_read", "~", "would open the forge's token"),
            ("sandbox_read", "/", "would open the forge's token"),
            ("sandbox_read", "/srv/all", "would open the forge's token"),
            ("sandbox_read", "~/.ssh/../.hermes/.env", "would open the forge's token"),
            ("sandbox_read", "~/.hermes/data/w2", "would open the forge's token"),
            ("sandbox_read", "/proc/1", "would open this machine's processes"),
            ("sandbox_read", "/run", "would open this machine's processes"),
            ("sandbox_write", "~/.hermes/plugins", "would let an agent change Hermes"),
            ("sandbox_write", "~/hermes", "would let an agent change Hermes"),
        ] {
            let mut case = Case::with_files(files);
            case.guarded.code.push("/home/ann/hermes/code".into());
            case.settings.write.push("/srv/cache".into());
            let listed = if setting == "sandbox_read" { &mut case.settings.read } else { &mut case.settings.write };
            listed.push(path.into());
            let message = case.grants().unwrap_err().message;
            assert!(message.starts_with(&format!("the setting {setting} has `{path}`, which {expected}")), "{message}");
        }
    }

    #[test]
    fn a_script_is_readable_and_its_arguments_are_not() {
        let mut case = Case::with_files("/home/ann/agents/run.py /home/ann/agents/key");
        case.line = "python3 ~/agents/run.py ~/agents/key; sh /home/ann/.hermes/.env; /home/ann/agents";
        let grants = case.grants().unwrap();
        assert_eq!(grants.access("/home/ann/agents/run.py".as_ref()), Read);
        assert_eq!(grants.access("/home/ann/agents/key".as_ref()), Closed);
        assert_eq!(grants.access("/home/ann/.hermes/.env".as_ref()), Closed);
        assert_eq!(grants.from_home, ["agents/run.py".into()].into());
    }
}
