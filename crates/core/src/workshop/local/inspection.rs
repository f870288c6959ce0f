//! Finds what may not be pushed in a change. A file's name is an agent's or a person's, and never becomes an argument.

use std::collections::HashSet;
use std::fs;

use rules::model::CommitSha;
use rules::runner::objection::{self, Added, LARGEST_CHANGE, LARGEST_FILE, Objection};

use super::mirror::LocalMirror;
use super::trees::Difference;
use super::{git, in_background, lfs, on_disk};
use crate::error::Result;
use crate::workshop::{Inspection, Tree};

/// Text that a change adds, and the objection to it unless the base has that text too.
struct Suspect {
    text: String,
    objection: Objection,
}

impl LocalMirror {
    /// Returns every objection to pushing the change, each once.
    pub(super) async fn inspect(&self, change: &Inspection<'_>) -> Result<Vec<Objection>> {
        let Inspection { start, end, .. } = change;
        let protected =
            self.diff(start, end, &["-z", "--name-only"]).args(objection::pathspecs(change.protected_paths));
        let mut objections: Vec<_> =
            git::fields(&protected.bytes().await?).map(git::lossy_text).map(Objection::Protected).collect();

        let mut written = self.differences(start, end).await?;
        written.retain(|file| !file.after.is_absent());
        objections.extend(self.unresolved_conflicts(change, &written).await?);
        for submodule in written.iter().filter(|file| file.after.is_submodule()) {
            let path = git::lossy_text(&submodule.path);
            if !self.is_published(change.base, &path, &CommitSha::new(&submodule.after.id)).await? {
                objections.push(Objection::Submodule(path));
            }
        }
        let filters = self.filters_of(&written, &[start, end]).await?;
        for (path, name) in filters.iter().filter(|(_, name)| !self.can_run_filter(name)).cloned() {
            objections.push(Objection::Filter { path, name });
        }
        let too_large = self.too_large(&written, start).await?;
        if too_large.is_empty() {
            let has_lfs_files = filters.iter().any(|(_, name)| name == lfs::FILTER);
            let suspects = self.suspects(change, &written, has_lfs_files).await?;
            objections.extend(self.unless_in_base(suspects, change.base).await?);
        }
        objections.extend(too_large);
        let mut seen = HashSet::new();
        objections.retain(|objection| seen.insert(objection.to_string()));
        Ok(objections)
    }

    /// Returns an objection for each file that still has conflict markers, even one that has only been moved, which
    /// adds no line.
    async fn unresolved_conflicts(&self, change: &Inspection<'_>, written: &[Difference]) -> Result<Vec<Objection>> {
        if change.conflicts.is_empty() {
            return Ok(Vec::new());
        }
        let search =
            self.git("grep").args(["-z", "-l", "-E", "^(<{7,}|>{7,}) (ours|theirs|[0-9a-f]{40})", &change.end.0]);
        let found = search.text_if_yes().await?.unwrap_or_default();
        let paths = found.split('\0').filter_map(|found| Some(found.split_once(':')?.1.to_owned()));
        let is_new =
            |path: &str| written.iter().any(|file| file.before.is_absent() && git::lossy_text(&file.path) == path);
        Ok(paths
            .filter(|path| change.conflicts.contains(path) || is_new(path))
            .map(Objection::ConflictMarkers)
            .collect())
    }

    /// Returns each written path that has a filter, with the filter's name. The attributes of every tree count, so an
    /// agent gets past none by deleting it.
    async fn filters_of(&self, written: &[Difference], trees: &[&Tree]) -> Result<Vec<(String, String)>> {
        let mut filters = Vec::new();
        if self.filters_in(&trees.iter().map(|tree| tree.0.as_str()).collect::<Vec<_>>()).await?.is_empty() {
            return Ok(filters);
        }
        for tree in trees {
            let index = self.index_of(tree).await?;
            let question = self.git("check-attr").with_index(&index.0).args(["--cached", "-z", "--stdin", "filter"]);
            let paths = written.iter().filter(|file| file.after.is_file()).map(|file| &file.path);
            filters.extend(named_filters(&question.input_fields(paths).bytes().await?));
        }
        Ok(filters)
    }

    /// Returns objections to files that are too large, or else to a change that is. A file that has only moved may be
    /// of any size.
    async fn too_large(&self, written: &[Difference], start: &Tree) -> Result<Vec<Objection>> {
        let files: Vec<_> = written.iter().filter(|file| file.after.is_file()).collect();
        let ids: String = files.iter().map(|file| format!("{}\n", file.after.id)).collect();
        let sizes = self.git("cat-file").args(["--batch-check=%(objectsize)"]).input(ids).text().await?;
        let mut files: Vec<(_, u64)> =
            files.into_iter().zip(sizes.lines().map(|size| size.parse().unwrap_or(0))).collect();
        if files.iter().map(|(_, size)| size).sum::<u64>() > LARGEST_FILE {
            let earlier = self.git("ls-tree").args(["-r", "--object-only", &start.0]).text().await?;
            let earlier: HashSet<_> = earlier.lines().collect();
            files.retain(|(file, _)| !earlier.contains(file.after.id.as_str()));
        }
        let large = files.iter().filter(|(_, size)| *size > LARGEST_FILE);
        let mut objections: Vec<_> = large.map(|(file, _)| Objection::LargeFile(git::lossy_text(&file.path))).collect();
        if objections.is_empty() && files.iter().map(|(_, size)| size).sum::<u64>() > LARGEST_CHANGE {
            objections.push(Objection::LargeChange);
        }
        Ok(objections)
    }

    /// Returns the secrets, conflict markers and pointers to missing LFS files that the change adds.
    async fn suspects(
        &self,
        change: &Inspection<'_>,
        written: &[Difference],
        has_lfs_files: bool,
    ) -> Result<Vec<Suspect>> {
        let options = ["--patch", "--unified=0", "--text", "--no-prefix", "--find-renames", "--diff-filter=d"];
        let patch = self.diff(change.start, change.end, &options).text().await?;
        let new_names: Vec<_> =
            written.iter().filter(|file| file.before.is_absent()).map(|file| git::lossy_text(&file.path)).collect();
        let secrets = change.secrets.clone();
        let git_dir = self.git_dir.clone();
        let search = move || {
            let mut suspects = Vec::new();
            let keys_in = |text: &str, path: &str| -> Vec<_> {
                let suspect = |text| Suspect { text, objection: Objection::Key(path.into()) };
                secrets.found_in(text).into_iter().map(suspect).collect()
            };
            for name in new_names {
                suspects.extend(keys_in(&name, &name));
            }
            for added in Added::by_file(&patch) {
                let Added { path, text } = &added;
                suspects.extend(keys_in(text, path));
                for line in added.conflict_markers() {
                    suspects.push(Suspect { text: line.into(), objection: Objection::ConflictMarkers(path.clone()) });
                }
                match added.lfs_id().filter(|_| has_lfs_files).map(|id| (id, lfs::stored_file(&git_dir, id))) {
                    Some((_, file)) if file.exists() => {
                        suspects.extend(keys_in(&git::lossy_text(&fs::read(file)?), path))
                    }
                    Some((id, _)) => {
                        suspects.push(Suspect { text: id.into(), objection: Objection::MissingLfsFile(path.clone()) })
                    }
                    None => {}
                }
            }
            Ok(suspects)
        };
        in_background(search).await.map_err(on_disk(&self.git_dir))
    }

    /// Returns the objections of the suspects whose text the base does not have already.
    async fn unless_in_base(&self, suspects: Vec<Suspect>, base: &CommitSha) -> Result<Vec<Objection>> {
        if suspects.is_empty() {
            return Ok(Vec::new());
        }
        let lines_of = |suspect: &Suspect| -> Vec<String> {
            suspect.text.lines().map(str::trim).filter(|line| !line.is_empty()).map(Into::into).collect()
        };
        let patterns = suspects.iter().flat_map(lines_of).collect::<Vec<_>>().join("\n");
        let search = self.git("grep").args(["-h", "-a", "-o", "-F", "-f", "-", base.as_str()]).input(patterns);
        let found = search.text_if_yes().await?.unwrap_or_default();
        let in_base: HashSet<_> = found.lines().collect();
        let is_new = |suspect: &Suspect| !lines_of(suspect).iter().all(|line| in_base.contains(line.as_str()));
        Ok(suspects.into_iter().filter(is_new).map(|suspect| suspect.objection).collect())
    }
}

/// Returns each path that has a filter, with the filter's name, from what `git check-attr -z filter` has printed.
pub fn named_filters(answer: &[u8]) -> Vec<(String, String)> {
    let fields: Vec<_> = answer.split(|&byte| byte == 0).map(git::lossy_text).collect();
    let is_named = |triple: &&[String]| !["unspecified", "unset", "set", ""].contains(&triple[2].as_str());
    fields.chunks_exact(3).filter(is_named).map(|triple| (triple[0].clone(), triple[2].clone())).collect()
}
