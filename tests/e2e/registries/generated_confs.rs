//! Generated registries.conf files. Where skopeo gets no image, we get none, and else the same one.

use fastrand::Rng;
use sha2::{Digest, Sha256};

use super::{PrivateRegistry, Tls, skopeo};
use crate::harness::{host_address, unpacker};
use crate::support::{Run, Scratch, fixture};

const CASES: u64 = 250;

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

/// `ORIGIN` and `MIRROR` stand for hosts with their ports, and `ADDRESS` for either without.
fn table(random: &mut Rng) -> String {
    let name = pick(
        random,
        &[
            "location = 'ORIGIN'",
            "location = 'ORIGIN'",
            "Location = 'ORIGIN/'",
            "location = 'ORIGIN/demo'",
            "location = 'ORIGIN/de'",
            "location = 'MIRROR'",
            "location = 'ADDRESS'",
            "prefix = 'WILDCARD'",
            "prefix = 'ORIGIN'\nlocation = 'MIRROR'",
            "prefix = 'ORIGIN/demo'",
        ],
    );
    let settings =
        ["", "", "", "blocked = true", "Blocked = true", "blocked = false", "INSECURE = true"];
    let mut lines = vec!["[[registry]]", name, pick(random, &settings)];
    if name.contains("ORIGIN") && random.bool() {
        lines.push(pick(random, &["", "", "", "mirror-by-digest-only = true"]));
        lines.push("[[registry.mirror]]\nlocation = 'MIRROR'");
        lines.push(pick(random, &["", "insecure = false", "insecure = true", "Insecure = true"]));
        lines.push(pick(
            random,
            &["", "", "pull-from-mirror = 'tag-only'", "pull-from-mirror = 'all'"],
        ));
    }
    lines.join("\n") + "\n"
}

fn file(random: &mut Rng) -> String {
    let mut text: String = (0..random.u8(..3)).map(|_| table(random)).collect();
    if random.u8(..8) == 0 {
        let list = pick(random, &["block", "Block", "insecure"]);
        let host = pick(random, &["ORIGIN", "MIRROR", "ADDRESS"]);
        text += &format!("[registries.{list}]\nregistries = ['{host}']\n");
    }
    text
}

#[test]
#[ignore = "needs a cluster, docker-registry, openssl and skopeo"]
fn what_skopeo_blocks_or_refuses_is_not_pulled() {
    // The origin's CA is trusted and the mirror's is not. Their images differ.
    let [origin, mirror] = [(); 2].map(|()| PrivateRegistry::with(Tls::PrivateCa, false));
    let (image, copy) = (origin.push(&fixture("demo"), "demo"), Scratch::demo());
    mirror.push(copy.replace("manifests/settings.configmap.yaml", "hello", "copy").path(), "demo");
    let address = host_address();
    let wildcard = format!("*.{}", address.split_once('.').unwrap().1);
    let spelled = |text: String| {
        let text = text.replace("ORIGIN", &origin.host).replace("MIRROR", &mirror.host);
        text.replace("ADDRESS", &address).replace("WILDCARD", &wildcard)
    };

    let (mut accepted, mut refused) = (0, 0);
    for seed in 0..CASES {
        let (mut random, home) = (Rng::with_seed(seed), Scratch::demo());
        let conf = ".config/containers/registries.conf";
        let main = file(&mut random) + &table(&mut random);
        let main = if random.u8(..6) == 0 { file(&mut random) } else { main };
        let main = main.replace("[[registry", pick(&mut random, &["[[registry", "[[Registry"]));
        let drop_in = if random.u8(..4) == 0 { file(&mut random) } else { String::new() };
        let case = format!("seed {seed}:\n{main}\nand in a drop-in:\n{drop_in}");
        home.write(conf, spelled(main)).write(&format!("{conf}.d/a.conf"), spelled(drop_in));

        let mut theirs = skopeo();
        theirs.args(["inspect", "--raw", &format!("docker://{image}")]).env("HOME", home.path());
        let theirs = theirs.env("SSL_CERT_FILE", origin.ca_file()).run();
        let mut ours = unpacker(["unpack", &image, "-o=json", "--registries-conf"]);
        let ours = ours.arg(home.path().join(conf)).env("SSL_CERT_FILE", origin.ca_file()).run();
        if ours.code == Some(0) {
            let digest = hex::encode(Sha256::digest(&theirs.stdout));
            assert!(theirs.code == Some(0) && ours.stdout.contains(&digest), "{case}\n{theirs:?}");
            accepted += 1;
        } else {
            assert!(matches!(ours.code, Some(2 | 5)), "{case}\n{ours:?}");
            // Only a table that replaces its registry makes us the stricter one here.
            assert!(
                theirs.code != Some(0) || case.contains("prefix = 'ORIGIN'"),
                "{case}\n{ours:?}"
            );
            refused += 1;
        }
    }
    assert!(accepted > CASES / 5 && refused > CASES / 5, "{accepted} accepted, {refused} refused");
}
