//! Writes files into a directory without harming anyone else's.
//!
//! It records each file that it writes, with a hash. Unless it is forced, it overwrites or removes
//! a file only if that is still as it was written. Runs take turns, and each writes all or nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::decide::{Found, Output, Plan};
use super::record::{self, Entry, Record};
use super::transaction::{self, Arrival, Transaction, exists, inside};
use crate::bundle::MAX_BUNDLE_BYTES;
use crate::error::{Error, ErrorKind, Result};
use crate::text::{printable, some_of};

/// No more than this is read of one file. Rendering can make a bundle's file somewhat larger.
const MAX_FILE_BYTES: u64 = 2 * MAX_BUNDLE_BYTES;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub force: bool,
    pub dry_run: bool,
}

/// A directory that no other run can write to while this value lives.
pub struct Writer {
    directory: PathBuf,
    options: Options,
    is_created: bool,
    _lock: Option<fs::File>,
    /// A command may add files here that it recognises as ours although they have no record.
    pub record: Record,
    /// The folders that are to be removed with all that is in them.
    cleared: Vec<String>,
}

/// The files that are written as they are given, and are not recorded.
pub struct Unrecorded {
    pub files: Vec<(String, Bytes)>,
    /// The file by which a reader finds the others, whether it is recorded or not. It is removed
    /// first and written last, so that nobody reads half a result, even after a kill.
    pub index: String,
}

impl Writer {
    /// Waits until no other run is writing to the directory.
    pub fn open(directory: &Path, options: Options) -> Result<Self> {
        if directory.exists() && !directory.is_dir() {
            let error = refusal(directory, "is not a directory");
            return Err(error.help("choose another --output-dir"));
        }
        let mut writer = Self {
            directory: directory.to_owned(),
            options,
            is_created: !directory.exists() && !options.dry_run,
            _lock: None,
            record: Record::default(),
            cleared: Vec::new(),
        };
        writer._lock = writer.lock().map_err(|error| writer.failure(&error))?;
        writer.record = writer.read_record()?;
        writer.forget_deleted_packages();
        Ok(writer)
    }

    fn lock(&self) -> io::Result<Option<fs::File>> {
        if self.options.dry_run && !self.directory.exists() {
            return Ok(None);
        }
        fs::create_dir_all(&self.directory)?;
        let lock = fs::File::open(&self.directory)?;
        lock.lock()?;
        if !self.options.dry_run {
            transaction::recover(&self.directory)?;
        }
        Ok(Some(lock))
    }

    fn read_record(&self) -> Result<Record> {
        let Some(content) = self.read(record::FILE_NAME)? else { return Ok(Record::default()) };
        match Record::parse(&content) {
            Ok(record) => Ok(record),
            Err(_) if self.options.force => Ok(Record::default()),
            Err(why) => {
                let path = self.directory.join(record::FILE_NAME);
                let help = "correct it, or delete it and write the version that is there once more";
                Err(refusal(&path, &format!("cannot be read: {why}")).help(help))
            }
        }
    }

    /// Forgets each package whose files are all gone, since `rm -r DIR/*` leaves the record behind.
    fn forget_deleted_packages(&mut self) {
        let mut present = BTreeSet::new();
        for (path, entry) in &self.record.files {
            if self.is_occupied(path) {
                present.extend(entry.needed_by.iter().cloned());
            }
        }
        let is_deleted =
            |entry: &Entry| !entry.needed_by.is_empty() && entry.needed_by.is_disjoint(&present);
        self.record.files.retain(|_, entry| !is_deleted(entry));
        self.record.sources.retain(|package, _| present.contains(package));
    }

    /// Gives `None` for anything but a plain file. No link is followed.
    pub fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let is_a_file = |path: &PathBuf| path.symlink_metadata().is_ok_and(|entry| entry.is_file());
        let Some(path) = inside(&self.directory, path).filter(is_a_file) else { return Ok(None) };
        let mut content = Vec::new();
        fs::File::open(&path)
            .and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut content))
            .map_err(|error| refusal(&path, &format!("cannot be read: {error}")))?;
        Ok(Some(content))
    }

    /// Lists the names in `folder`. An empty `folder` stands for the directory itself.
    pub fn list(&self, folder: &str) -> Result<BTreeSet<String>> {
        let path = self.directory.join(folder);
        if !path.is_dir() {
            return Ok(BTreeSet::new());
        }
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().display().to_string());
        let names = fs::read_dir(path).and_then(|entries| entries.map(name).collect());
        names.map_err(|error| self.failure(&error))
    }

    /// Makes a forced run replace the whole folder.
    pub fn clear(&mut self, folder: &str) {
        self.record.files.retain(|path, _| !Path::new(path).starts_with(folder));
        self.cleared.push(folder.to_owned());
    }

    /// Fails if someone else's file or edit would be lost, unless the run is forced.
    pub fn plan(&self, output: &Output) -> Result<Plan> {
        let mut found = BTreeMap::new();
        let paths = output.files.iter().map(|file| &file.path).chain(self.record.files.keys());
        for path in paths.collect::<BTreeSet<_>>() {
            if self.is_occupied(path) {
                found.insert(path.clone(), self.look_at(path)?);
            }
        }
        let plan = Plan::new(output, &self.record, &found);
        if !self.options.force {
            self.refuse_conflicts(&plan, output)?;
        }
        Ok(plan)
    }

    fn look_at(&self, path: &str) -> Result<Found> {
        Ok(match self.read(path)? {
            Some(content) => Found::File { sha256: record::hash(&content) },
            None => Found::Other,
        })
    }

    fn refuse_conflicts(&self, plan: &Plan, output: &Output) -> Result<()> {
        let Some((first, _)) = plan.conflicts.first_key_value() else { return Ok(()) };
        let mut message =
            printable(&format!("{} is left as it is:", self.directory.display())).into_owned();
        for (conflict, paths) in &plan.conflicts {
            let line = format!("{}: {}", conflict.describe(), some_of(paths));
            message += &format!("\n  {}", printable(&line));
        }
        let help = format!("{}; --force {}", first.remedy(), output.effect_of_force);
        Err(ErrorKind::Usage.because(message).help(help))
    }

    /// Carries the plan out, all of it or none.
    pub fn commit(self, plan: &Plan, Unrecorded { files, index }: Unrecorded) -> Result<()> {
        let mut arriving = Vec::new();
        for (path, content) in files {
            arriving.push((path, Arrival::DurableFile(content)));
        }
        for (path, content) in &plan.to_write {
            arriving.push((path.clone(), Arrival::File(content.clone())));
        }
        let recorded = self.read(record::FILE_NAME)?.and_then(|old| Record::parse(&old).ok());
        if recorded.as_ref() != Some(&plan.record) {
            let text = plan.record.to_text()?;
            arriving.push((record::FILE_NAME.into(), Arrival::File(text.into())));
        }
        if arriving.is_empty() && plan.to_remove.is_empty() {
            return Ok(());
        }

        // The index is taken away during the change even if it stays the same, and comes back last.
        if arriving.iter().all(|(path, _)| *path != index)
            && let Some(unchanged) = self.read(&index)?
        {
            arriving.push((index.clone(), Arrival::DurableFile(unchanged.into())));
        }
        arriving.sort_by_key(|(path, _)| *path == index);

        let transaction = self.transaction(arriving, &plan.to_remove)?;
        if self.options.dry_run {
            return Ok(());
        }
        transaction.commit(&self.directory).map_err(|error| self.failure(&error))
    }

    /// Old files are moved away in the reverse of the order in which the new ones arrive.
    fn transaction(
        &self,
        files: Vec<(String, Arrival)>,
        removed: &[String],
    ) -> Result<Transaction> {
        let mut leaving = self.cleared.clone();
        leaving.retain(|folder| exists(&self.directory.join(folder)));
        for path in files.iter().rev().map(|(path, _)| path).chain(removed) {
            if self.is_occupied(path) {
                leaving.push(path.clone());
            }
        }

        let folders = files.iter().filter_map(|(path, _)| Some(path.split_once('/')?.0));
        let mut arriving = Vec::new();
        for folder in folders.collect::<BTreeSet<_>>() {
            let path = self.directory.join(folder);
            if !self.is_occupied(folder) {
                arriving.push((folder.to_owned(), Arrival::Folder));
            } else if path.is_symlink() || !path.is_dir() {
                let help = "move it out of the directory, or pass --force to replace it";
                return Err(refusal(&path, "is not a plain folder").help(help));
            }
        }
        arriving.extend(files);
        Ok(Transaction { leaving, arriving })
    }

    fn is_occupied(&self, path: &str) -> bool {
        let is_cleared = self.cleared.iter().any(|folder| Path::new(path).starts_with(folder));
        !is_cleared && inside(&self.directory, path).is_some_and(|path| exists(&path))
    }

    fn failure(&self, error: &io::Error) -> Error {
        let message = format!("cannot write to {}: {error}", self.directory.display());
        ErrorKind::Unforeseen.because(printable(&message)).help(
            "name a directory that this user may write to and that has room; in a pod, an emptyDir volume",
        )
    }
}

impl Drop for Writer {
    /// A run that wrote nothing leaves no directory behind. Only an empty one can be removed.
    fn drop(&mut self) {
        if self.is_created {
            let _ = fs::remove_dir(&self.directory);
        }
    }
}

pub fn refusal(path: &Path, why: &str) -> Error {
    ErrorKind::Usage.because(printable(&format!("{} {why}", path.display())))
}
