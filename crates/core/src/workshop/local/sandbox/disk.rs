//! The real disk, for the rules that grant paths.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rules::sandbox::grants::{Disk, Entry};

pub struct RealDisk;

impl Disk for RealDisk {
    fn entry(&self, path: &Path) -> Option<Entry> {
        Some(match path.symlink_metadata().ok()? {
            found if found.is_symlink() => Entry::Link(path.read_link().ok()?),
            found if found.is_dir() => Entry::Folder,
            found if found.is_file() && found.permissions().mode() & 0o111 != 0 => Entry::Program,
            _ => Entry::File,
        })
    }

    fn links_in(&self, folder: &Path) -> Vec<PathBuf> {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()))
            .map(|entry| entry.path())
            .collect()
    }
}
