//! A catalog in a directory or an image. Its files are parsed as they pass, and never held.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fs, mem};

use futures_util::future::BoxFuture;
use tokio::task::spawn_blocking;

use crate::bundle::PACKAGE_KEY;
use crate::bundle::threads;
use crate::catalog::Catalog;
use crate::catalog::file::{CatalogFile, MAX_KEPT_BYTES};
use crate::catalog::walk::{self, Found, IGNORE_FILE};
use crate::error::{Error, ErrorKind, Result};
use crate::oci::directory::{Directory, unreadable};
use crate::oci::image::{FileQuery, Image, ImageReader, Progress, Scanner};
use crate::oci::limits::{ImageLimits, SharedLimit};
use crate::oci::rootfs::FileContent;
use crate::oci::tree::{NonFileKind, Tree, TreeNode, UnreadFile, clean, join};
use crate::text::printable;

/// The folder of a file-based catalog, and the file of an SQLite one.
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

/// `path` may also be one file, or a pipe. It blocks.
pub fn read_directory(path: &Path) -> Result<Catalog> {
    let name = path.display().to_string();
    let is_archive =
        path.is_file() && [".tar", ".tar.gz", ".tgz"].iter().any(|it| name.ends_with(it));
    if is_archive || path.join("oci-layout").is_file() {
        return Err(ErrorKind::Usage
            .because("it is an image on disk, which needs its format in front")
            .help("write oci:DIR, oci-archive:FILE or docker-archive:FILE"));
    }
    let shown = |below: &str| path.join(below).display().to_string();
    let found = if path.exists() && !path.is_dir() {
        vec![(name.clone(), Ok(path.to_owned()))]
    } else {
        let content = |file: &UnreadFile<PathBuf>| {
            fs::read(&file.handle).map(Into::into).map_err(|it| unreadable(&file.handle, &it))
        };
        distinct(walk::files(&mut Directory::open(path)?, "", &content)?, shown, PathBuf::clone)
    };
    let kept = SharedLimit::new(MAX_KEPT_BYTES);
    let read = |(shown, file): &(String, Result<PathBuf, NonFileKind>)| match file {
        Ok(path) => {
            let file =
                fs::File::open(path).and_then(|mut it| CatalogFile::read(&mut it, kept.clone()));
            Ok((shown.clone(), Ok(file.map_err(|error| unreadable(path, &error))?)))
        }
        Err(kind) => Ok((shown.clone(), Err(*kind))),
    };
    Catalog::new(name, threads::try_map::<_, _, Error>(&found, |_| 0, read)?)
}

/// A file that several links lead to counts once.
fn distinct<H, K: Ord + Clone>(
    found: Vec<Found<H>>,
    shown: impl Fn(&str) -> String,
    key: fn(&H) -> K,
) -> Vec<(String, Result<K, NonFileKind>)> {
    let mut seen = BTreeSet::new();
    let keyed = found.into_iter().map(|(path, node)| match node {
        TreeNode::File(file) => (shown(&path), Ok(key(&file.handle))),
        TreeNode::Other(kind) => (shown(&path), Err(kind)),
    });
    keyed.filter(|(_, file)| file.as_ref().map_or(true, |it| seen.insert(it.clone()))).collect()
}

pub struct CatalogReader {
    /// As it was typed, and without a tag or a digest.
    pub names: (String, String),
    pub progress: Progress,
}

impl ImageReader for CatalogReader {
    type Output = Catalog;

    fn read<'a>(&'a self, image: Image<'a>) -> BoxFuture<'a, Result<Catalog>> {
        Box::pin(async move {
            let (typed, bare) = &self.names;
            let folder = folder_in(image.config().await?.labels.unwrap_or_default(), typed)?;
            let files = self.files(&image, folder).await?;
            let name = image.digest.map_or(typed.clone(), |digest| format!("{bare}@{digest}"));
            spawn_blocking(move || Catalog::new(name, files)).await?
        })
    }
}

impl CatalogReader {
    async fn files(
        &self,
        image: &Image<'_>,
        folder: String,
    ) -> Result<Vec<(String, Result<CatalogFile, NonFileKind>)>> {
        let parser = Arc::new(Parser {
            prefix: join(&folder, ""),
            kept: SharedLimit::new(MAX_KEPT_BYTES),
            state: Mutex::default(),
        });
        let paths = Arc::new(|path: &str| path.rsplit('/').next() == Some(IGNORE_FILE));
        let query = FileQuery {
            paths,
            scanner: Some(parser.clone()),
            limits: LIMITS,
            progress: self.progress,
        };
        let mut rootfs = image.rootfs(&query).await?;
        if !matches!(rootfs.find(&folder)?, TreeNode::Other(NonFileKind::Folder)) {
            let what = format!(
                "its label names the folder /{}, which it does not have",
                printable(&folder)
            );
            return Err(ErrorKind::Invalid.because(what));
        }
        let content = |file: &UnreadFile<FileContent>| {
            file.handle.kept.clone().ok_or_else(|| unread(IGNORE_FILE))
        };
        let found = walk::files(&mut rootfs, &folder, &content)?;
        drop(rootfs);
        let found = distinct(
            found,
            |path| format!("/{}", join(&folder, path)),
            |it| (it.layer, it.position),
        );

        // A link may lead to a file outside the folder, which has passed unread.
        if parser.ask_for(found.iter().filter_map(|(_, place)| place.ok())) {
            image.rootfs(&query).await?;
        }
        let mut parsed = parser.with(|state| mem::take(&mut state.parsed));
        let take = |(path, place): (String, Result<Place, _>)| match place {
            Ok(place) => {
                parsed.remove(&place).ok_or_else(|| unread(&path)).map(|it| (path, Ok(it)))
            }
            Err(kind) => Ok((path, Err(kind))),
        };
        found.into_iter().map(take).collect()
    }
}

fn folder_in(labels: BTreeMap<String, String>, image: &str) -> Result<String> {
    match labels.get(CONFIGS_LABEL) {
        Some(folder) => Ok(clean(folder)),
        None if labels.contains_key(DATABASE_LABEL) => Err(Catalog::sqlite(image)),
        None if labels.contains_key(PACKAGE_KEY) => Err(ErrorKind::Invalid
            .because("it is a bundle, not a catalog")
            .help("give it as a source, without --catalog")),
        None => Err(ErrorKind::Invalid
            .because(format!("it is not a catalog: it lacks the label {CONFIGS_LABEL}"))
            .help("check the reference, or build the image with that label naming the catalog's folder")),
    }
}

fn unread(path: &str) -> Error {
    let what = format!("{} is a sparse file, or a link that cannot be followed", printable(path));
    ErrorKind::Invalid.because(what).help("build the image with a plain file there")
}

/// A layer's number, and a position in it.
type Place = (usize, usize);

struct Parser {
    prefix: String,
    kept: SharedLimit,
    state: Mutex<Parsing>,
}

#[derive(Default)]
struct Parsing {
    parsed: BTreeMap<Place, CatalogFile>,
    /// If there are any, only these are read.
    asked_for: BTreeSet<Place>,
}

impl Parser {
    fn with<T>(&self, work: impl FnOnce(&mut Parsing) -> T) -> T {
        work(&mut self.state.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Whether any of `places` has yet to be read.
    fn ask_for(&self, places: impl Iterator<Item = Place>) -> bool {
        self.with(|state| {
            state.asked_for = places.filter(|it| !state.parsed.contains_key(it)).collect();
            !state.asked_for.is_empty()
        })
    }
}

impl Scanner for Parser {
    fn scan(&self, place: Place, path: &str, content: &mut dyn Read) -> io::Result<()> {
        let is_wanted = self.with(|state| {
            let is_wanted = match state.asked_for.is_empty() {
                true => path.starts_with(&self.prefix),
                false => state.asked_for.contains(&place),
            };
            // What an interrupted download left must not count twice.
            is_wanted.then(|| state.parsed.remove(&place)).is_some()
        });
        if is_wanted {
            let file = CatalogFile::read(content, self.kept.clone())?;
            self.with(|state| state.parsed.insert(place, file));
        }
        Ok(())
    }
}
