//! Copies what `images --to` prints with crane, and then uses the copies alone.

use crate::harness::{KeyPair, crane, push_bundle, registry, unique, unpacker};
use crate::support::{Run, Scratch};

/// A bundle and its operator's image, both pinned, and the place for their copies.
struct Site {
    key: KeyPair,
    bundle: String,
    operator: String,
    prefix: String,
}

impl Site {
    fn new() -> Self {
        let pin = |image: String| {
            let digest = crane(["digest", &image]).run().exits(0).stdout;
            image.replace(":v1", &format!("@{}", digest.trim()))
        };
        let files = Scratch::demo();
        let operator = pin(push_bundle(files.path(), &unique("operator")));
        files.replace(Scratch::DEMO_CSV, "registry.k8s.io/pause:3.10", &operator);
        let bundle = pin(push_bundle(files.path(), &unique("bundle")));
        let prefix = format!("{}/{}", registry(), unique("mirror"));
        Self { key: KeyPair::new(), bundle, operator, prefix }
    }

    /// Gives the number of copies.
    fn copy(&self, variables: &[(&str, &str)]) -> usize {
        let mut images = unpacker(["images", &self.bundle, "--to", &self.prefix, &self.key.flag()]);
        let lines = images.envs(variables.iter().copied()).run().exits(0).stdout;
        for (from, to) in lines.lines().map(|line| line.split_once('=').unwrap()) {
            crane(["copy", from, to]).run().exits(0);
        }
        lines.lines().count()
    }

    fn copy_of(&self, name: &str) -> String {
        name.replace(&registry(), &format!("{}/{}", self.prefix, registry().replace(':', "-")))
    }

    fn render_from_the_copies(&self, variables: &[(&str, &str)]) {
        let pair = format!("{}={}", registry(), self.copy_of(&registry()));
        let mut render = unpacker(["render", &self.bundle, "-n=demo", &self.key.flag()]);
        render.args(["--mirror-only", "--mirror", &pair, "--relocate", &pair]);
        let ran = render.envs(variables.iter().copied()).run().exits(0).says("is signed by");
        ran.prints(&self.copy_of(&self.operator));
    }
}

#[test]
#[ignore = "needs a registry and cosign"]
fn the_copies_verify_in_both_formats_and_keep_a_tag() {
    for as_a_bundle in [false, true] {
        let site = Site::new();
        for image in [&site.bundle, &site.operator] {
            site.key.sign(image, as_a_bundle);
        }
        assert_eq!(site.copy(&[]), 4);

        site.render_from_the_copies(&[]);
        for image in [&site.bundle, &site.operator] {
            let copy = site.copy_of(image);
            site.key.verify(&copy, &[]).exits(0);
            let (_, digest) = image.split_once('@').unwrap();
            crane(["digest", &copy.replace("@sha256:", ":digest-")]).run().exits(0).prints(digest);
        }
    }
}

#[test]
#[ignore = "needs a registry and cosign"]
fn the_repository_of_the_signatures_is_copied_too() {
    let (site, repository) = (Site::new(), format!("{}/{}", registry(), unique("signatures")));
    let variables = [("COSIGN_REPOSITORY", repository.as_str())];
    site.key.command("sign", &site.bundle, false).envs(variables).run().exits(0);
    assert_eq!(site.copy(&variables), 3);

    site.render_from_the_copies(&variables);
    let mut theirs = site.key.verify_command(&site.copy_of(&site.bundle));
    theirs.env("COSIGN_REPOSITORY", site.copy_of(&repository)).run().exits(0);
}
