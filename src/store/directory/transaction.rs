//! Changes several files of a directory, all of them or none.
//!
//! The directory may be a mount point, which cannot be renamed, so the work is staged inside it:
//!
//! 1. The new files are written into `draft/`. A full disk ends the work here.
//! 2. The files that are replaced or removed move into `old/`.
//! 3. `draft/` becomes `ready/`. This is the commit.
//! 4. The new files move into place.
//!
//! A failed move is undone at once. After a kill, the next run moves the old files back or, if the
//! commit was made, the remaining new ones into place. Staged files have numbers for names, so that
//! nothing takes them for manifests, and a journal says where each belongs.

use std::fs;
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub const STAGE: &str = ".bundle-unpacker";
const JOURNAL: &str = "journal";
const DRAFT: &str = "draft";
const READY: &str = "ready";
const OLD: &str = "old";
const STAGED_NAMES: [&str; 4] = [JOURNAL, DRAFT, READY, OLD];
/// What a killed run of release 0.2.0 can have left in the stage.
const STAGED_NAMES_OF_0_2_0: [&str; 4] = ["manifests", "metadata", "old-manifests", "old-metadata"];

/// Each list is worked through in its order.
pub struct Transaction {
    /// The paths that are removed or replaced.
    pub leaving: Vec<String>,
    /// The paths that are written.
    pub arriving: Vec<(String, Arrival)>,
}

pub enum Arrival {
    Folder,
    File(Bytes),
    /// A file that is synced to the disk. It holds people's own edits, which no later run could
    /// write again after a power failure.
    DurableFile(Bytes),
}

#[derive(Debug)]
enum Failure {
    /// The directory is as it was.
    Undone(io::Error),
    /// Undoing failed too, so the stage stays for the next run.
    Halfway(io::Error),
}

#[derive(Serialize, Deserialize)]
struct Journal {
    leaving: Vec<String>,
    arriving: Vec<String>,
}

impl Transaction {
    pub fn commit(&self, directory: &Path) -> io::Result<()> {
        let stage = directory.join(STAGE);
        fs::create_dir(&stage)?;
        let outcome = self.write_drafts(directory, &stage).map_err(Failure::Undone);
        match outcome.and_then(|()| move_all(&self.moves(directory, &stage))) {
            Ok(()) => remove_stage(&stage),
            Err(Failure::Undone(error)) => remove_stage(&stage).and(Err(error)),
            Err(Failure::Halfway(error)) => Err(error),
        }
    }

    fn write_drafts(&self, directory: &Path, stage: &Path) -> io::Result<()> {
        fs::create_dir(stage.join(DRAFT))?;
        fs::create_dir(stage.join(OLD))?;
        for (index, (path, arrival)) in self.arriving.iter().enumerate() {
            let draft = staged(stage, DRAFT, index);
            let (Arrival::File(content) | Arrival::DurableFile(content)) = arrival else {
                fs::create_dir(draft)?;
                continue;
            };
            let mut file = fs::File::create_new(draft)?;
            if let Ok(replaced) = directory.join(path).symlink_metadata()
                && replaced.is_file()
            {
                file.set_permissions(replaced.permissions())?;
            }
            file.write_all(content)?;
            if matches!(arrival, Arrival::DurableFile(_)) {
                file.sync_all()?;
            }
        }
        let arriving = self.arriving.iter().map(|(path, _)| path.clone()).collect();
        let journal = Journal { leaving: self.leaving.clone(), arriving };
        let draft = stage.join(DRAFT).join(JOURNAL);
        fs::write(&draft, serde_json::to_vec(&journal)?)?;
        fs::rename(draft, stage.join(JOURNAL))
    }

    /// Each rename, from and to, in order.
    fn moves(&self, directory: &Path, stage: &Path) -> Vec<(PathBuf, PathBuf)> {
        let mut moves = Vec::new();
        for (index, path) in self.leaving.iter().enumerate() {
            moves.push((directory.join(path), staged(stage, OLD, index)));
        }
        moves.push((stage.join(DRAFT), stage.join(READY)));
        for (index, (path, _)) in self.arriving.iter().enumerate() {
            moves.push((staged(stage, READY, index), directory.join(path)));
        }
        moves
    }
}

/// Finishes or undoes what a run that was killed has left. It only moves files out of the stage.
pub fn recover(directory: &Path) -> io::Result<()> {
    let stage = directory.join(STAGE);
    if !exists(&stage) {
        return Ok(());
    }
    require_folder(&stage)?;
    for entry in fs::read_dir(&stage)? {
        let name = entry?.file_name();
        if !STAGED_NAMES.iter().chain(&STAGED_NAMES_OF_0_2_0).any(|ours| name == *ours) {
            let what = format!("{STAGE}/ is needed for the work, and holds {}", name.display());
            return Err(io::Error::other(what));
        }
    }
    if exists(&stage.join(JOURNAL)) {
        let journal: Journal = serde_json::from_slice(&fs::read(stage.join(JOURNAL))?)?;
        if exists(&stage.join(READY)) {
            require_folder(&stage.join(READY))?;
            for (index, path) in journal.arriving.iter().enumerate() {
                put_back(&staged(&stage, READY, index), directory, path)?;
            }
        } else {
            require_folder(&stage.join(OLD))?;
            for (index, path) in journal.leaving.iter().enumerate().rev() {
                put_back(&staged(&stage, OLD, index), directory, path)?;
            }
        }
    }
    remove_stage(&stage)
}

/// The journal may have come with a checkout, so its paths are not trusted.
fn put_back(staged: &Path, directory: &Path, path: &str) -> io::Result<()> {
    let Ok(metadata) = staged.symlink_metadata() else { return Ok(()) };
    let destination = inside(directory, path)
        .ok_or_else(|| io::Error::other(format!("{STAGE} names a path that leads out of it")))?;
    if !exists(&destination) {
        return fs::rename(staged, destination);
    }
    // Someone has restored it, as `git checkout` does, or has put another file there.
    if metadata.is_file() && destination.is_file() && fs::read(staged)? == fs::read(destination)? {
        return Ok(());
    }
    Err(io::Error::other(format!(
        "an interrupted run left another {path} as {}; delete one of the two",
        staged.display()
    )))
}

/// Joins the two. Gives `None` if the path leads out of the directory, or through anything but
/// folders.
pub fn inside(directory: &Path, path: &str) -> Option<PathBuf> {
    let mut whole = directory.to_owned();
    for (depth, component) in Path::new(path).components().enumerate() {
        let Component::Normal(name) = component else { return None };
        if depth > 0 && require_folder(&whole).is_err() {
            return None;
        }
        whole.push(name);
    }
    (whole != directory).then_some(whole)
}

fn move_all(moves: &[(PathBuf, PathBuf)]) -> Result<(), Failure> {
    for (done, (from, to)) in moves.iter().enumerate() {
        if let Err(error) = move_to_free_name(from, to) {
            for (from, to) in moves.iter().take(done).rev() {
                fs::rename(to, from).map_err(Failure::Halfway)?;
            }
            return Err(Failure::Undone(error));
        }
    }
    Ok(())
}

/// On a file system that ignores letter case, a name that was not listed can still be taken.
fn move_to_free_name(from: &Path, to: &Path) -> io::Result<()> {
    if exists(to) { Err(io::ErrorKind::AlreadyExists.into()) } else { fs::rename(from, to) }
}

/// The journal goes first, or a kill could leave `old/` to be moved back over the new files.
fn remove_stage(stage: &Path) -> io::Result<()> {
    if exists(&stage.join(JOURNAL)) {
        fs::remove_file(stage.join(JOURNAL))?;
    }
    fs::remove_dir_all(stage)
}

fn require_folder(path: &Path) -> io::Result<()> {
    if path.symlink_metadata()?.is_dir() {
        Ok(())
    } else {
        Err(io::Error::other(format!("{} is not a folder", path.display())))
    }
}

fn staged(stage: &Path, folder: &str, index: usize) -> PathBuf {
    stage.join(folder).join(index.to_string())
}

/// Unlike `Path::exists`, it counts a dangling link.
pub fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn contents(directory: &Path) -> BTreeMap<String, String> {
        let paths = ["index", "edited", "dropped", "kept", "folder/new"];
        let read = |path: &str| Some((path.into(), fs::read_to_string(directory.join(path)).ok()?));
        paths.into_iter().filter_map(read).collect()
    }

    fn prepared() -> (tempfile::TempDir, Transaction) {
        let directory = tempfile::tempdir().unwrap();
        for name in ["index", "edited", "dropped", "kept"] {
            fs::write(directory.path().join(name), "old").unwrap();
        }
        let file = |path: &str| (path.to_owned(), Arrival::File("new".into()));
        let folder = ("folder".to_owned(), Arrival::Folder);
        let arriving = vec![folder, file("folder/new"), file("edited"), file("index")];
        let leaving = ["index", "edited", "dropped"].map(String::from).into();
        (directory, Transaction { leaving, arriving })
    }

    #[test]
    fn after_a_kill_at_any_move_the_next_run_finds_the_old_files_or_the_new() {
        let (finished, transaction) = prepared();
        let old = contents(finished.path());
        transaction.commit(finished.path()).unwrap();
        let new = contents(finished.path());
        assert_eq!(new.keys().collect::<Vec<_>>(), ["edited", "folder/new", "index", "kept"]);

        for done in 0..=8 {
            let (directory, transaction) = prepared();
            let (directory, stage) = (directory.path(), directory.path().join(STAGE));
            fs::create_dir(&stage).unwrap();
            transaction.write_drafts(directory, &stage).unwrap();
            move_all(&transaction.moves(directory, &stage)[..done]).unwrap();
            let halfway = contents(directory);
            assert!(!halfway.contains_key("index") || [&old, &new].contains(&&halfway));

            recover(directory).unwrap();
            assert_eq!(&contents(directory), if done > 3 { &new } else { &old }, "after {done}");
            assert!(!stage.exists());
        }
    }

    #[test]
    fn a_failed_move_is_undone() {
        let (directory, mut transaction) = prepared();
        let old = contents(directory.path());
        transaction.arriving.push(("kept".into(), Arrival::File("new".into())));
        assert!(transaction.commit(directory.path()).is_err());
        assert_eq!(contents(directory.path()), old);
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), old.len());
    }
}
