//! Reads a catalog from a directory or an image. Its files are parsed as streams, and never held
//! whole.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fs, mem};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use tokio::task::spawn_blocking;

use crate::bundle::{PACKAGE_KEY, threads};
use crate::catalog::Catalog;
use crate::catalog::file::{CatalogFile, Reading};
use crate::catalog::walk::{self, Found, IGNORE_FILE};
use crate::error::{Error, ErrorKind, Result};
use crate::oci::directory::{Directory, unreadable};
use crate::oci::image::{FileQuery, Image, ImageReader, Progress, Scanner};
use crate::oci::limits::ImageLimits;
use crate::oci::rootfs::{FileContent, FileId, Rootfs};
use crate::oci::tree::{NonFileKind, Tree, TreeNode, UnreadFile, clean, join};
use crate::reason::Reason;
use crate::text::printable;

/// The labels of an image that name the folder of a file-based catalog, or the file of an SQLite
/// one.
pub const LABELS: [&str; 2] = [CONFIGS_LABEL, DATABASE_LABEL];
const CONFIGS_LABEL: &str = "operators.operatorframework.io.index.configs.v1";
const DATABASE_LABEL: &str = "operators.operatorframework.io.index.database.v1";

pub const LIMITS: ImageLimits = ImageLimits {
    // A catalog that holds whole manifests has gigabytes of them, and as much again in its cache.
    image_bytes: 8 << 30,
    files: walk::MAX_FILES,
    // Only the `.indexignore` files are kept.
    kept_bytes: 8 << 20,
};

const ARCHIVE_EXTENSIONS: [&str; 3] = [".tar", ".tar.gz", ".tgz"];

/// A path of the catalog as messages show it, and either its file or what is there instead.
pub type Listed<T> = (String, Result<T, NonFileKind>);

/// `path` may also be a single file, or a pipe. This blocks.
pub fn read_directory(path: &Path, reading: &Reading) -> Result<Catalog> {
    let name = path.display().to_string();
    let is_archive =
        path.is_file() && ARCHIVE_EXTENSIONS.iter().any(|extension| name.ends_with(extension));
    if is_archive || path.join("oci-layout").is_file() {
        return Err(ErrorKind::Usage
            .because("it is an image on disk, which needs its format in front")
            .help("write oci:DIR, oci-archive:FILE or docker-archive:FILE"));
    }

    let listed = if path.exists() && !path.is_dir() {
        vec![(name.clone(), Ok(path.to_owned()))]
    } else {
        list_directory(path)?
    };
    let files = threads::try_map(&listed, |_| 0, |file| parse_listed(file, reading))?;
    Catalog::new(name, files)
}

pub fn list_directory(path: &Path) -> Result<Vec<Listed<PathBuf>>> {
    let found = walk::files(&mut Directory::open(path)?, "", &read_ignore_file)?;
    Ok(distinct(found, |below| path.join(below).display().to_string(), PathBuf::clone))
}

fn read_ignore_file(file: &UnreadFile<PathBuf>) -> Result<Bytes> {
    fs::read(&file.handle).map(Into::into).map_err(|error| unreadable(&file.handle, &error))
}

pub fn parse_listed(
    (name, file): &Listed<PathBuf>,
    reading: &Reading,
) -> Result<Listed<CatalogFile>> {
    let path = match file {
        Ok(path) => path,
        Err(kind) => return Ok((name.clone(), Err(*kind))),
    };
    let parsed = fs::File::open(path)
        .and_then(|mut file| CatalogFile::read(&mut file, reading.clone()))
        .map_err(|error| unreadable(path, &error))?;
    Ok((name.clone(), Ok(parsed)))
}

/// Lists a file only once, however many links lead to it. `id_of` identifies the file.
fn distinct<Handle, Id: Ord + Clone>(
    found: Vec<Found<Handle>>,
    display_path: impl Fn(&str) -> String,
    id_of: fn(&Handle) -> Id,
) -> Vec<Listed<Id>> {
    let mut seen = BTreeSet::new();
    let mut listed = Vec::new();
    for (path, node) in found {
        match node {
            TreeNode::File(file) => {
                let id = id_of(&file.handle);
                if seen.insert(id.clone()) {
                    listed.push((display_path(&path), Ok(id)));
                }
            }
            TreeNode::Other(kind) => listed.push((display_path(&path), Err(kind))),
        }
    }
    listed
}

pub struct CatalogReader {
    /// The image as the user typed it.
    pub typed_name: String,
    /// The image without a tag or a digest.
    pub repository: String,
    pub progress: Progress,
    pub reading: Reading,
}

impl ImageReader for CatalogReader {
    type Output = Catalog;

    fn read<'a>(&'a self, image: Image<'a>) -> BoxFuture<'a, Result<Catalog>> {
        Box::pin(async move {
            let labels = image.config().await?.labels.unwrap_or_default();
            let folder = catalog_folder(&labels, &self.typed_name)?;
            let files = self.parse_files(&image, &folder).await?;
            let name = match image.digest {
                Some(digest) => format!("{}@{digest}", self.repository),
                None => self.typed_name.clone(),
            };
            spawn_blocking(move || Catalog::new(name, files)).await?
        })
    }
}

impl CatalogReader {
    async fn parse_files(
        &self,
        image: &Image<'_>,
        folder: &str,
    ) -> Result<Vec<Listed<CatalogFile>>> {
        let parser = Arc::new(LayerParser {
            prefix: join(folder, ""),
            reading: self.reading.clone(),
            state: Mutex::default(),
        });
        let query = FileQuery {
            keeps_path: Arc::new(|path| path.rsplit('/').next() == Some(IGNORE_FILE)),
            scanner: Some(parser.clone()),
            limits: LIMITS,
            progress: self.progress,
        };
        let listed = list_files(image.rootfs(&query).await?, folder)?;

        // A link may lead to a file outside the folder, which the first pass has not parsed.
        if parser.request_missing(listed.iter().filter_map(|(_, id)| id.ok())) {
            image.rootfs(&query).await?;
        }

        let mut parsed = mem::take(&mut parser.state().parsed);
        let mut files = Vec::new();
        for (path, id) in listed {
            let file = match id {
                Ok(id) => Ok(parsed.remove(&id).ok_or_else(|| not_read(&path))?),
                Err(kind) => Err(kind),
            };
            files.push((path, file));
        }
        Ok(files)
    }
}

fn list_files(mut rootfs: Rootfs, folder: &str) -> Result<Vec<Listed<FileId>>> {
    if !matches!(rootfs.find(folder)?, TreeNode::Other(NonFileKind::Folder)) {
        let folder = printable(folder);
        let message = format!("its label names the folder /{folder}, which it does not have");
        return Err(ErrorKind::Invalid.because(message).reason(Reason::InvalidCatalog));
    }
    let ignore_file = |file: &UnreadFile<FileContent>| {
        file.handle.kept.clone().ok_or_else(|| not_read(IGNORE_FILE))
    };
    let found = walk::files(&mut rootfs, folder, &ignore_file)?;
    // The tree is large, and the list is about to be copied.
    drop(rootfs);
    Ok(distinct(found, |path| format!("/{}", join(folder, path)), |content| content.id))
}

fn catalog_folder(labels: &BTreeMap<String, String>, image: &str) -> Result<String> {
    match labels.get(CONFIGS_LABEL) {
        Some(folder) => Ok(clean(folder)),
        None if labels.contains_key(DATABASE_LABEL) => Err(Catalog::sqlite(image)),
        None if labels.contains_key(PACKAGE_KEY) => Err(ErrorKind::Invalid
            .because("it is a bundle, not a catalog").reason(Reason::InvalidCatalog)
            .help("give it as a source, without --catalog")),
        None => Err(ErrorKind::Invalid
            .because(format!("it is not a catalog: it lacks the label {CONFIGS_LABEL}")).reason(Reason::InvalidCatalog)
            .help("check the reference, or build the image with that label naming the catalog's folder")),
    }
}

fn not_read(path: &str) -> Error {
    let what = format!("{} is a sparse file, or a link that cannot be followed", printable(path));
    ErrorKind::Invalid
        .because(what)
        .reason(Reason::InvalidCatalog)
        .help("build the image with a plain file there")
}

/// Parses the catalog's files while their layers are being read.
struct LayerParser {
    /// The catalog's folder, with a slash at the end.
    prefix: String,
    reading: Reading,
    state: Mutex<ParserState>,
}

#[derive(Default)]
struct ParserState {
    parsed: BTreeMap<FileId, CatalogFile>,
    /// The files to parse in the second pass. It is empty in the first, which goes by the prefix.
    requested: BTreeSet<FileId>,
}

impl LayerParser {
    fn state(&self) -> MutexGuard<'_, ParserState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Requests those of `ids` that are not parsed yet, and returns whether there are any.
    fn request_missing(&self, ids: impl Iterator<Item = FileId>) -> bool {
        let mut state = self.state();
        state.requested = ids.filter(|id| !state.parsed.contains_key(id)).collect();
        !state.requested.is_empty()
    }

    fn wants(&self, id: FileId, path: &str) -> bool {
        let requested = &self.state().requested;
        if requested.is_empty() { path.starts_with(&self.prefix) } else { requested.contains(&id) }
    }
}

impl Scanner for LayerParser {
    fn scan(&self, id: FileId, path: &str, content: &mut dyn Read) -> io::Result<()> {
        if !self.wants(id, path) {
            return Ok(());
        }
        // What an interrupted download has left must not count against the limit a second time.
        self.state().parsed.remove(&id);
        let file = CatalogFile::read(content, self.reading.clone())?;
        self.state().parsed.insert(id, file);
        Ok(())
    }
}
