//! A machine for the table tests of grants.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::grants::{Disk, Entry, Grants, Guarded, Needs};
use crate::error::Result;
use crate::runner::environment::Variables;
use crate::settings::Sandbox;

const USUAL_FILES: &str = "/usr/bin/git* /bin->usr/bin /etc/hosts /etc/shadow /etc/resolv.conf->../run/resolve/resolv.conf \
    /run/resolve/resolv.conf /run/docker.sock /home/ann/notes /home/ann/.ssh/id /home/ann/.hermes/.env \
    /home/ann/.hermes/plugins/ours /home/ann/.hermes/data/mirror.git/HEAD /home/ann/.hermes/data/w1/work/a \
    /home/ann/.hermes/data/w2/work/a";

pub struct Case {
    entries: BTreeMap<PathBuf, Entry>,
    pub guarded: Guarded,
    pub settings: Sandbox,
    pub variables: Variables,
    pub line: &'static str,
}

impl Default for Case {
    fn default() -> Self {
        Self::with_files("")
    }
}

impl Case {
    /// `a*` is a program, and `a->b` a link.
    pub fn with_files(files: &str) -> Self {
        let mut entries = BTreeMap::new();
        for file in USUAL_FILES.split_whitespace().chain(files.split_whitespace()) {
            let (path, entry) = match (file.split_once("->"), file.strip_suffix('*')) {
                (Some((link, target)), _) => (link, Entry::Link(target.into())),
                (_, Some(program)) => (program, Entry::Program),
                _ => (file, Entry::File),
            };
            entries.extend(Path::new(path).ancestors().map(|folder| (folder.into(), Entry::Folder)));
            entries.insert(path.into(), entry);
        }
        let guarded = Guarded {
            home: "/home/ann".into(),
            hermes_homes: vec!["/home/ann/.hermes".into()],
            secrets: vec!["/home/ann/.hermes/.env".into(), "/home/ann/.hermes/data".into()],
            code: Vec::new(),
            restricted: vec!["/etc/shadow".into()],
        };
        Self { entries, guarded, settings: Sandbox::default(), variables: Variables::new(), line: "" }
    }

    pub fn grants(&self) -> Result<Grants> {
        let own = &["/home/ann/.hermes/data/w1/work".into()];
        let needs =
            Needs { own, own_to_read: &[], reads: &[], programs: &[], line: self.line, variables: &self.variables };
        Grants::new(self, &self.guarded, &self.settings, &needs)
    }
}

impl Disk for Case {
    fn entry(&self, path: &Path) -> Option<Entry> {
        self.entries.get(path).cloned()
    }

    fn links_in(&self, folder: &Path) -> Vec<PathBuf> {
        let links = self.entries.iter().filter(|(_, entry)| matches!(entry, Entry::Link(_)));
        links.map(|(path, _)| path.clone()).filter(|path| path.parent() == Some(folder)).collect()
    }
}
