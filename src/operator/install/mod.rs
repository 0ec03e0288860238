//! Installs bundles: first every check, with no write, and then the writes.

mod apis;
mod course;
mod pull_secrets;
mod release;
mod rivals;
mod site;
mod wait;
mod writes;

use serde_json::Value;

use self::course::Course;
use self::pull_secrets::PullSecrets;
use self::release::Release;
use super::discovery::Discovery;
use super::record::Record;
use super::{InstallMode, Problem, Selector, csv, marks};
use crate::bundle::Bundle;
use crate::cluster::{Cluster, Kind};
use crate::error::{Error, ErrorKind, Result};
use crate::json::Fields;
use crate::pack::{Origin, PackOptions};
use crate::text::{count, printable};

#[derive(Clone, Debug)]
pub struct InstallOptions {
    pub mode: Option<InstallMode>,
    pub selector: Option<Selector>,
    pub create_namespace: bool,
    pub pull_secrets: Vec<String>,
    pub pack: PackOptions,
    pub wait: bool,
}

/// Bundles that have passed every check, and what it takes to install them.
pub struct Installation<'a> {
    cluster: &'a Cluster,
    wait: bool,
    new_namespace: Option<Value>,
    new_group: Option<Value>,
    pull_secrets: PullSecrets,
    tasks: Vec<Task>,
}

struct Task {
    release: Release,
    course: Course,
    /// The package's CSVs.
    installed: Vec<Value>,
    record: Record,
}

impl<'a> Installation<'a> {
    /// Fails with every problem at once.
    pub async fn prepare(
        cluster: &'a Cluster,
        bundles: Vec<(Bundle, Origin)>,
        options: &InstallOptions,
    ) -> Result<Self> {
        let mut discovery = Discovery::new(cluster);
        let mut problems = Vec::from_iter(site::missing_olm(&mut discovery).await?);
        let has_olm = problems.is_empty();
        let new_namespace =
            site::check_namespace(cluster, options.create_namespace, &mut problems).await?;
        let pull_secrets = PullSecrets::read(cluster, &options.pull_secrets, &mut problems).await?;

        let mut sources = Vec::new();
        for (mut bundle, origin) in bundles {
            pull_secrets.add_to(&mut bundle)?;
            sources.push((apis::provided_by(&bundle)?, bundle, origin));
        }
        let provided: Vec<_> = sources.iter().flat_map(|(apis, ..)| apis.clone()).collect();
        for (_, bundle, _) in &sources {
            problems.extend(apis::problems(bundle, &provided, &mut discovery).await?);
        }
        if !has_olm {
            return Err(refusal(problems));
        }
        let csvs: Vec<_> = sources.iter().map(|(_, bundle, _)| &bundle.csv).collect();
        let new_group = site::check_group(cluster, &csvs, options, &mut problems).await?;

        // A CSV waits for its APIs as long as it takes, but a step for an object does not.
        sources.sort_by_cached_key(|(own, bundle, _)| {
            apis::held_by(bundle).iter().any(|api| api.is_among(&provided) && !api.is_among(own))
        });
        let needed = sources.iter().flat_map(|(_, bundle, _)| apis::dependencies(bundle)).collect();
        let mut releases: Vec<Release> = Vec::new();
        for (provides, bundle, origin) in sources {
            let (namespace, pack) = (cluster.namespace.clone(), options.pack);
            let release = move || Release::new(bundle, &origin, provides, namespace, pack);
            let release = tokio::task::spawn_blocking(release).await??;
            if releases.iter().any(|earlier| earlier.package == release.package) {
                let what = format!("two sources hold the package {}", printable(&release.package));
                return Err(ErrorKind::Usage.because(what).help("install one version at a time"));
            }
            releases.push(release);
        }
        warn_of_missing_packages(cluster, needed, &releases).await?;
        let tasks = tasks(cluster, releases, &mut problems).await?;
        if !problems.is_empty() {
            return Err(refusal(problems));
        }
        Ok(Self { cluster, wait: options.wait, new_namespace, new_group, pull_secrets, tasks })
    }
}

async fn tasks(
    cluster: &Cluster,
    releases: Vec<Release>,
    problems: &mut Vec<Problem>,
) -> Result<Vec<Task>> {
    let subscriptions = cluster.objects::<Value>(Kind::SUBSCRIPTION).list().await?;
    let csvs = csv::originals(cluster, Some(&cluster.namespace)).list().await?;
    let plans = cluster.objects::<Value>(Kind::INSTALL_PLAN).list().await?;
    let mut tasks = Vec::new();
    for release in releases {
        let Release { package, csv: wanted, fingerprint, .. } = &release;
        let (installed, neighbours): (Vec<_>, Vec<_>) = csvs.iter().partition(|it| {
            csv::package(it).map_or(it.name() == csv::replaces(wanted), |its| its == *package)
                || it.name() == wanted.name()
        });
        problems
            .extend(neighbours.iter().filter_map(|neighbour| rivals::beside(wanted, neighbour)));
        let plans: Vec<_> =
            plans.iter().filter(|it| it.annotation(marks::PACKAGE) == package).collect();
        let course = match csv::managed_elsewhere(&subscriptions, package, &installed) {
            Some(problem) => Err(problem),
            None => course::choose(wanted, fingerprint, &installed, &plans),
        };
        match course {
            Err(problem) => problems.push(problem),
            Ok(course) => {
                let record = Record::read(cluster, package).await?;
                let installed = installed.into_iter().cloned().collect();
                tasks.push(Task { release, course, installed, record });
            }
        }
    }
    Ok(tasks)
}

/// No error, since what a package stands for may have been installed without OLM.
async fn warn_of_missing_packages(
    cluster: &Cluster,
    mut needed: Vec<Value>,
    releases: &[Release],
) -> Result<()> {
    needed.retain(|dependency| dependency.text("/type").starts_with("olm.package"));
    if needed.is_empty() {
        return Ok(());
    }
    let csvs = cluster.objects::<Value>(Kind::CSV).list().await?;
    let sources = releases.iter().map(|release| release.package.clone());
    let present: Vec<_> = csvs.iter().filter_map(csv::package).chain(sources).collect();
    for package in needed.iter().map(|dependency| dependency.text("/value/packageName")) {
        if !present.iter().any(|name| name == package) {
            let help = "install it first, or add its bundle as a source";
            tracing::warn!(
                help,
                "the package {} is needed, and OLM has not installed it",
                printable(package)
            );
        }
    }
    Ok(())
}

fn refusal(problems: Vec<Problem>) -> Error {
    let problems = match <[Problem; 1]>::try_from(problems) {
        Ok([only]) => return only.into(),
        Err(several) => several,
    };
    let mut message = format!("{} stand in the way:", count(problems.len(), "problem"));
    for Problem { what, help } in &problems {
        message += &format!("\n  - {}\n    help: {}", printable(what), printable(help));
    }
    ErrorKind::Refused.because(message)
}
