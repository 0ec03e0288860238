//! Checks a new catalog as `opm serve` would load it, and writes it into a directory.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::draft::{Draft, Mode};
use crate::bundle::{Code, Severity};
use crate::catalog::file::{CatalogFile, Reading};
use crate::catalog::walk::IGNORE_FILE;
use crate::catalog::{Catalog, ignore};
use crate::error::{Error, ErrorKind, Result};
use crate::names::is_dns_label;
use crate::reason::Reason;
use crate::source::catalog::{Listed, list_directory, parse_listed};
use crate::store::directory::decide::{File, Output};
use crate::store::directory::record;
use crate::store::directory::writer::{self, Options, Unrecorded, Writer};
use crate::text::{count, printable, some_of};
use crate::toolbox::catalog::check::{Mistake, check};
use crate::toolbox::catalog::documents::Spool;

/// In the record, all files belong to this one owner, so a package that is left out is removed.
const OWNER: &str = "the catalog";
/// No package has this name, since it is no DNS label.
const FILE_WITHOUT_PACKAGE: &str = "others.json";
const MAX_MISTAKES_SHOWN: usize = 10;

#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub directory: &'a Path,
    /// Whether the draft holds all that the directory's files hold.
    pub is_base: bool,
    pub force: bool,
}

pub fn write(draft: &mut Draft, mode: Mode, destination: Destination<'_>) -> Result<()> {
    let Destination { directory, force, .. } = destination;
    let owners = BTreeSet::from([OWNER.to_owned()]);
    let mut output = Output {
        packages: owners.clone(),
        files: Vec::new(),
        is_never_removed: |_| false,
        effect_of_force: "overwrites or removes them",
    };
    for (package, text) in draft.finish(mode)? {
        output.files.push(File {
            path: path_of(&package)?,
            content: text.into(),
            needed_by: owners.clone(),
        });
    }

    let writer = Writer::open(directory, Options { force, dry_run: false })?;
    let mut plan = writer.plan(&output)?;
    refuse_ignored_files(&output.files, &writer, directory)?;
    let mut others = other_files(directory, &output.files, &plan.to_remove)?;
    if destination.is_base && !others.is_empty() {
        if !force {
            let why =
                format!("has the base in files that would be replaced: {}", some_of(others.keys()));
            let help =
                "choose another --output-dir; --force replaces them, and their comments are lost";
            return Err(writer::refusal(directory, &why).help(help));
        }
        plan.to_remove.extend(std::mem::take(&mut others).into_keys());
    }
    check_result(&output.files, others.into_values(), draft)?;

    let files = ignore_file(&writer)?.map(|content| (IGNORE_FILE.into(), content.into()));
    writer.commit(
        &plan,
        Unrecorded { files: files.into_iter().collect(), index: IGNORE_FILE.into() },
    )?;
    for path in &plan.to_remove {
        tracing::info!("removed {}", printable(path));
        if let Some((folder, _)) = path.split_once('/') {
            // This fails, as it should, if the folder has other files.
            let _ = std::fs::remove_dir(directory.join(folder));
        }
    }
    Ok(())
}

fn path_of(package: &str) -> Result<String> {
    if package.is_empty() {
        Ok(FILE_WITHOUT_PACKAGE.into())
    } else if is_dns_label(package) {
        Ok(format!("{package}/catalog.json"))
    } else {
        Err(ErrorKind::Invalid
            .because(printable(&format!("opm refuses the package name \"{package:.100}\"")))
            .reason(Reason::InvalidCatalog)
            .help(Code::InvalidPackageName.remedy()))
    }
}

/// opm reads every file of the directory, so it must be told to pass over the record. Returns
/// `None` if it has been.
fn ignore_file(writer: &Writer) -> Result<Option<Vec<u8>>> {
    let mut content = writer.read(IGNORE_FILE)?.unwrap_or_default();
    if String::from_utf8_lossy(&content).lines().any(|line| line == record::FILE_NAME) {
        return Ok(None);
    }
    if content.last().is_some_and(|last| *last != b'\n') {
        content.push(b'\n');
    }
    content.extend(format!("{}\n", record::FILE_NAME).bytes());
    Ok(Some(content))
}

fn refuse_ignored_files(files: &[File], writer: &Writer, directory: &Path) -> Result<()> {
    let content = writer.read(IGNORE_FILE)?.unwrap_or_default();
    let patterns = ignore::parse(&String::from_utf8_lossy(&content), 0);
    match files.iter().find(|file| ignore::is_ignored(&patterns, &file.path)) {
        Some(file) => {
            let why = format!("would hide {} from opm", file.path);
            Err(writer::refusal(&directory.join(IGNORE_FILE), &why).help("remove that pattern"))
        }
        None => Ok(()),
    }
}

/// The files that opm would read besides ours, by their paths in the directory.
fn other_files(
    directory: &Path,
    ours: &[File],
    removed: &[String],
) -> Result<BTreeMap<String, Listed<PathBuf>>> {
    let mut others = BTreeMap::new();
    for listed in list_directory(directory)? {
        let path = Path::new(&listed.0);
        others.insert(path.strip_prefix(directory).unwrap_or(path).display().to_string(), listed);
    }
    for path in ours.iter().map(|file| &file.path).chain(removed) {
        others.remove(path);
    }
    others.remove(record::FILE_NAME);
    Ok(others)
}

fn check_result(
    files: &[File],
    others: impl Iterator<Item = Listed<PathBuf>>,
    draft: &Draft,
) -> Result<()> {
    let spool = Spool::new()?;
    let reading = Reading::new(Some(spool.clone()));
    let mut parsed = Vec::new();
    for File { path, content, .. } in files {
        let file = CatalogFile::read(&mut content.as_ref(), reading.clone());
        parsed.push((
            path.clone(),
            Ok(file.map_err(|error| ErrorKind::Unforeseen.because(error.to_string()))?),
        ));
    }
    for listed in others {
        parsed.push(parse_listed(&listed, &reading)?);
    }

    let catalog = Catalog::new(String::new(), parsed)?;
    let mut mistakes = check(&catalog, &spool.documents_of(&catalog)?)?;
    let ours: BTreeSet<&str> = files.iter().map(|file| file.path.as_str()).collect();
    let is_ours =
        |mistake: &Mistake| mistake.place.as_ref().is_some_and(|place| ours.contains(&*place.path));
    for warning in mistakes.extract_if(.., |mistake| mistake.code.severity() == Severity::Warning) {
        tracing::warn!("{}", describe(&warning, is_ours(&warning), draft));
    }
    if mistakes.is_empty() {
        return Ok(());
    }
    let lines = mistakes.iter().map(|mistake| describe(mistake, is_ours(mistake), draft));
    Err(refusal(
        lines.take(MAX_MISTAKES_SHOWN).collect(),
        mistakes.len(),
        mistakes.iter().all(is_ours),
    ))
}

/// Our own files have not been written, so their lines would tell nobody anything.
fn describe(mistake: &Mistake, is_ours: bool, draft: &Draft) -> String {
    let source = mistake.bundle.as_deref().and_then(|bundle| draft.source_of(bundle));
    let line = match (&mistake.place, source) {
        (_, Some(source)) if is_ours => format!("{source}: {}", mistake.message),
        (Some(place), _) if !is_ours => {
            format!("{}:{}: {}", place.path, place.line, mistake.message)
        }
        _ => mistake.message.clone(),
    };
    printable(&line).into_owned()
}

fn refusal(lines: Vec<String>, total: usize, are_all_ours: bool) -> Error {
    let faults = count(total, "fault");
    let message =
        format!("opm would not load the catalog, which has {faults}:\n  {}", lines.join("\n  "));
    let help = if are_all_ours {
        "correct that bundle or leave it out; if bundles do not replace each other, pass --mode semver"
    } else {
        "opm reads every file in the directory, so remove the others or name them in .indexignore"
    };
    ErrorKind::Invalid.because(message).reason(Reason::InvalidCatalog).help(help)
}
