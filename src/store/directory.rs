//! Writes a bundle's two folders into a directory, whole or not at all.
//!
//! The directory may be a mount point, which cannot be renamed. So both folders are staged inside
//! it and then moved into place. `metadata/` leaves first and arrives last: even after a kill, a
//! reader that finds `annotations.yaml` finds all of the manifests that go with it.

use std::path::Path;
use std::{fs, io};

use crate::bundle::{ANNOTATIONS_FILE, Bundle, PACKAGE_KEY};
use crate::error::{ErrorKind, Result};
use crate::text::printable;

const STAGE: &str = ".bundle-unpacker";
const MANIFESTS: &str = "manifests";
const METADATA: &str = "metadata";

/// Unless forced, refuses to replace anything but an earlier copy of the same package, whole or
/// interrupted. `read` gives the bundle in the directory, if that is all it holds.
pub fn check(
    bundle: &Bundle,
    directory: &Path,
    force: bool,
    read: fn(&Path) -> Option<Bundle>,
) -> Result<()> {
    let refused = |what: &str| ErrorKind::Usage.because(format!("{} {what}", directory.display()));
    if directory.exists() && !directory.is_dir() {
        return Err(refused("is not a directory").help("choose another --output-dir"));
    }
    let is_filled = |it| fs::read_dir(directory.join(it)).is_ok_and(|mut it| it.next().is_some());
    if force || !is_filled(MANIFESTS) && !is_filled(METADATA) {
        return Ok(());
    }
    let own = bundle.annotations.to_file();
    let what = match (interrupted(directory), read(directory)) {
        (Some(staged), _) if package_line(&staged) == package_line(&own) => return Ok(()),
        (Some(_), _) => "holds half of another package's bundle".into(),
        (_, Some(earlier)) if earlier.package() == bundle.package() => return Ok(()),
        (_, Some(it)) => format!("holds a bundle of the package {}", printable(it.package())),
        (_, None) => "has content that is not a bundle".into(),
    };
    let help =
        "choose another --output-dir, or pass --force to replace its manifests/ and metadata/";
    Err(refused(&what).help(help))
}

/// The annotations of a run that was killed between its moves. They are the last file to be staged.
fn interrupted(directory: &Path) -> Option<Vec<u8>> {
    let staged = fs::read(directory.join(STAGE).join(METADATA).join(ANNOTATIONS_FILE)).ok();
    staged.filter(|it| !it.is_empty() && directory.join(METADATA).symlink_metadata().is_err())
}

fn package_line(annotations: &[u8]) -> Option<&str> {
    str::from_utf8(annotations).ok()?.lines().find(|line| line.contains(PACKAGE_KEY))
}

pub fn write(bundle: &Bundle, directory: &Path) -> Result<()> {
    let existed = directory.exists();
    let written = write_locked(bundle, directory);
    if written.is_err() && !existed {
        let _ = fs::remove_dir(directory);
    }
    written.map_err(|error| {
        ErrorKind::Unforeseen
            .because(format!("cannot write to {}: {error}", directory.display()))
            .help("name a directory that this user may write to and that has room; in a pod, an emptyDir volume")
    })
}

fn write_locked(bundle: &Bundle, directory: &Path) -> io::Result<()> {
    fs::create_dir_all(directory)?;
    // Two runs take turns. Where the file system has no locks, one run is the rule anyway.
    let lock = fs::File::open(directory)?;
    let _ = lock.lock();
    let stage = directory.join(STAGE);
    // Its manifests go before the proof that they are ours, in case this run is killed too.
    if interrupted(directory).is_some() && directory.join(MANIFESTS).is_dir() {
        fs::remove_dir_all(directory.join(MANIFESTS))?;
    }
    if stage.exists() {
        fs::remove_dir_all(&stage)?;
    }
    let written = write_files(bundle, &stage).and_then(|()| swap(directory, &stage));
    let cleaned = fs::remove_dir_all(&stage);
    written.and(cleaned)
}

fn write_files(bundle: &Bundle, stage: &Path) -> io::Result<()> {
    [MANIFESTS, METADATA].iter().try_for_each(|folder| fs::create_dir_all(stage.join(folder)))?;
    for entry in &bundle.entries {
        fs::write(stage.join(entry.folder.name()).join(entry.file_name()), &entry.content)?;
    }
    let annotations = bundle.annotations.in_usual_layout().to_file();
    fs::write(stage.join(METADATA).join(ANNOTATIONS_FILE), annotations)
}

fn swap(directory: &Path, stage: &Path) -> io::Result<()> {
    let leaving = [METADATA, MANIFESTS]
        .map(|folder| (directory.join(folder), stage.join(format!("old-{folder}"))));
    let arriving = [MANIFESTS, METADATA].map(|folder| (stage.join(folder), directory.join(folder)));
    let leaving = leaving.into_iter().filter(|(from, _)| from.symlink_metadata().is_ok());
    let moves: Vec<_> = leaving.chain(arriving).collect();
    for (done, (from, to)) in moves.iter().enumerate() {
        if let Err(error) = fs::rename(from, to) {
            moves.iter().take(done).rev().try_for_each(|(from, to)| fs::rename(to, from))?;
            return Err(error);
        }
    }
    Ok(())
}
