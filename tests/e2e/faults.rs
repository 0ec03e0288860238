//! Races, kills and an API server that goes away. Each must leave the old bundle or the new one
//! whole, and the next run must tidy up.
//!
//! The tests print their tallies: see them with `e2e/run faults:: -- --show-output`.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::io::{BufRead, BufReader, Lines};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::time::Duration;

use crate::harness::*;
use crate::support::{Ran, Run, Scratch};

const WRITERS: usize = 16;
const RACES: usize = 5;
const KILLS: usize = 100;

/// One version of a bundle, in the registry.
struct Version {
    files: Scratch,
    image: String,
    parts: usize,
}

impl Version {
    /// Versions that take these numbers of ConfigMaps.
    fn of<const N: usize>(namespace: &Namespace, parts: [usize; N]) -> [Self; N] {
        std::array::from_fn(|index| {
            let files = bundle_in_parts(2 * parts[index], index as u64);
            let image = push_bundle(files.path(), &format!("{}/{index}", namespace.name));
            Self { files, image, parts: parts[index] }
        })
    }

    fn writer(&self, namespace: &Namespace) -> Command {
        let mut command = namespace.unpacker(["unpack", &self.image, "--configmap", "bundle"]);
        command.args(SMALL_PARTS);
        command
    }

    /// A run that nothing disturbs must leave this version, and no part of another.
    #[track_caller]
    fn mend(&self, namespace: &Namespace) {
        self.writer(namespace).run().exits(0);
        assert_eq!(found(namespace, &[self]), 0);
        assert_eq!(namespace.list("configmaps", "olm.managed").len(), self.parts);
    }
}

/// Which of `versions` a reader finds. All else fails the test.
#[track_caller]
fn found(namespace: &Namespace, versions: &[&Version]) -> usize {
    let files = read_back(namespace, "bundle").unwrap();
    let same = |version: &&Version| manifests_of(version.files.path()) == files;
    versions.iter().position(same).expect("the reader took a mix for a bundle")
}

fn old_or_new(namespace: &Namespace, old: &Version, new: &Version) -> &'static str {
    ["old", "new"][found(namespace, &[old, new])]
}

#[derive(Default)]
struct Tally(BTreeMap<String, usize>);

impl Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(what, count)| write!(f, "\n{count:5} {what}"))
    }
}

impl Tally {
    fn add(&mut self, what: impl Into<String>) {
        *self.0.entry(what.into()).or_default() += 1;
    }
}

fn all_at_once(writers: impl Iterator<Item = Command>) -> Vec<Ran> {
    std::thread::scope(|scope| {
        let running: Vec<_> = writers.map(|mut writer| scope.spawn(move || writer.run())).collect();
        running.into_iter().map(|writer| writer.join().unwrap().exits(0)).collect()
    })
}

/// Starts a writer whose log tells how far it has come.
fn watched(mut writer: Command) -> (Child, Lines<BufReader<ChildStderr>>) {
    let mut child = writer.arg("-v").stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let log = BufReader::new(child.stderr.take().unwrap()).lines();
    (child, log)
}

#[test]
#[ignore = "needs a cluster"]
fn racing_writers_of_one_bundle_lose_no_owner() {
    let namespace = Namespace::new("race-owners");
    let [version] = Version::of(&namespace, [3]);
    let plans: Vec<_> = (0..WRITERS).map(|index| format!("plan-{index}")).collect();
    for plan in &plans {
        namespace.install_plan(plan);
    }

    let ends = all_at_once(plans.iter().map(|plan| {
        let mut writer = version.writer(&namespace);
        writer.args(["--install-plan", plan]);
        writer
    }));
    let created = ends.iter().filter(|end| end.stdout.contains("configmap/bundle created"));
    assert_eq!(created.count(), 1);
    assert_eq!(found(&namespace, &[&version]), 0);
    for part in namespace.list("configmaps", "olm.managed") {
        assert_eq!(part["metadata"]["ownerReferences"].as_array().unwrap().len(), WRITERS);
    }
}

#[test]
#[ignore = "needs a cluster"]
fn racing_writers_of_different_bundles_leave_no_mix() {
    let mut tally = Tally::default();
    for (kind, parts) in [("whole", [1, 1, 1, 1]), ("split", [1, 2, 4, 4])] {
        let namespace = Namespace::new("race");
        let versions = Version::of(&namespace, parts);
        for race in 0..RACES {
            let writers = versions.iter().cycle().take(WRITERS);
            all_at_once(writers.map(|version| version.writer(&namespace)));
            let left = found(&namespace, &versions.each_ref());
            tally.add(format!("{kind}: version {left}"));
            versions[race % versions.len()].mend(&namespace);
        }
    }
    println!("{} races of {WRITERS} writers, each mended by the next run:{tally}", 2 * RACES);
}

#[test]
#[ignore = "needs a cluster"]
fn a_run_may_be_killed_at_any_moment() {
    let namespace = Namespace::new("kill");
    let versions = Version::of(&namespace, [1, 1, 1, 3, 5]);
    let (mut random, mut tally) = (fastrand::Rng::with_seed(4), Tally::default());
    // Moments are counted in lines of the log, so that they spread over the run on any machine.
    let lines = versions.each_ref().map(|version| {
        let log = version.writer(&namespace).arg("-v").run().exits(0).stderr;
        log.lines().count()
    });
    let (mut old, mut killed, mut interrupted) = (versions.len() - 1, 0, 0);
    while killed < KILLS {
        let new = (old + random.usize(1..versions.len())) % versions.len();
        let (mut child, mut log) = watched(versions[new].writer(&namespace));
        if random.bool() {
            log.nth(random.usize(..lines[new]));
        } else {
            // The writes are a small share of a run, and the share that matters.
            let writes = log.by_ref().filter(|line| is_a_write(line.as_ref().unwrap()));
            writes.take(random.usize(1..=3 * versions[new].parts)).for_each(drop);
        }
        std::thread::sleep(Duration::from_micros(random.u64(..2000)));
        child.kill().unwrap();
        let end = child.wait().unwrap();

        let left = old_or_new(&namespace, &versions[old], &versions[new]);
        let split = versions[old].parts > 1 || versions[new].parts > 1;
        if end.signal().is_some() {
            killed += 1;
            let first = namespace.get("configmap/bundle")["metadata"]["annotations"].take();
            interrupted += usize::from(first.get("bundle-unpacker/writer").is_some());
            tally.add(format!("{}: {left}", if split { "split" } else { "whole" }));
        } else {
            assert!(end.success() && left == "new", "{end} left: {left}");
        }
        // Whoever comes next mends it, whichever version they bring.
        old = random.usize(..versions.len());
        versions[old].mend(&namespace);
    }
    println!(
        "{KILLS} runs killed, {interrupted} of them between writes, each mended by the next run:{tally}"
    );
    assert!(interrupted > 0, "no kill fell between two writes");
}

mod alone {
    use super::*;

    /// While it lives, the API server is down.
    struct Outage;

    impl Outage {
        /// Kills the API server when `writer` has begun to write. The writer is held meanwhile.
        fn under(writer: &Child, log: &mut Lines<BufReader<ChildStderr>>) -> Self {
            let signal =
                |name: &str| Command::new("kill").args([name, &writer.id().to_string()]).run();
            log.map(Result::unwrap).filter(|line| is_a_write(line)).nth(1).expect("two writes");
            signal("-STOP").exits(0);
            Command::new(variable("TESTBED")).arg("crash-api").run().exits(0);
            signal("-CONT").exits(0);
            Self
        }
    }

    impl Drop for Outage {
        fn drop(&mut self) {
            Command::new(variable("TESTBED")).arg("start-api").run().exits(0);
        }
    }

    #[test]
    #[ignore = "needs the TESTBED"]
    fn a_run_outlasts_an_api_server_restart() {
        let namespace = Namespace::new("restart");
        let [old, new] = Version::of(&namespace, [12, 10]);
        old.mend(&namespace);

        let (mut child, mut log) = watched(new.writer(&namespace));
        let outage = Outage::under(&child, &mut log);
        let noticed = log.find(|line| line.as_ref().unwrap().contains("cannot be reached"));
        drop(outage);
        let rest: Vec<_> = log.map(Result::unwrap).collect();
        assert!(child.wait().unwrap().success(), "{rest:#?}");
        assert!(noticed.is_some(), "the run ended before the outage");
        assert_eq!(old_or_new(&namespace, &old, &new), "new");
        assert_eq!(namespace.list("configmaps", "olm.managed").len(), new.parts);
    }

    #[test]
    #[ignore = "needs the TESTBED"]
    fn an_outage_that_outlasts_the_run_is_temporary() {
        let namespace = Namespace::new("outage");
        let [old, new] = Version::of(&namespace, [12, 10]);
        old.mend(&namespace);

        let mut writer = new.writer(&namespace);
        writer.arg("--timeout=20s");
        let (mut child, mut log) = watched(writer);
        let outage = Outage::under(&child, &mut log);
        let rest: Vec<_> = log.map(Result::unwrap).collect();
        assert_eq!(child.wait().unwrap().code(), Some(75), "{rest:#?}");
        let error = rest.iter().find(|line| line.starts_with("error: ")).unwrap();
        assert!(error.contains(&format!("the API server at {}", host_address())), "{error}");
        drop(outage);

        println!("the outage left: {}", old_or_new(&namespace, &old, &new));
        new.mend(&namespace);
    }
}
