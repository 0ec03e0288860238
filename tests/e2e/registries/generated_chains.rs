//! Chains of certificates with each kind of flaw at each place. We trust those that skopeo does.

use std::path::Path;
use std::process::Command;

use super::{Daemon, closed_address, skopeo, unpack};
use crate::harness::{host_address, push_bundle, registry, unique};
use crate::support::{Run, fixture};

const CA: &str = "basicConstraints=critical,CA:TRUE";
const SERVER: &str = "basicConstraints=CA:FALSE";

/// The days that it lasts, and its extensions. With none, it is of version 1.
type Profile = (i32, String);

fn profiles() -> Vec<Profile> {
    let mut profiles =
        vec![(-1, CA.into()), (2, SERVER.into()), (2, "subjectKeyIdentifier=hash".into())];
    for more in [
        "",
        ",pathlen:0",
        ",pathlen:1",
        "\nkeyUsage=keyCertSign",
        "\nkeyUsage=digitalSignature",
        "\nextendedKeyUsage=serverAuth",
        "\nextendedKeyUsage=clientAuth",
        "\n1.2.3.4=ASN1:NULL",
        "\n1.2.3.4=critical,ASN1:NULL",
        "\nnameConstraints=critical,permitted;IP:192.0.2.0/255.255.255.0",
    ] {
        profiles.push((2, format!("{CA}{more}")));
    }
    profiles
}

/// The first is signed by itself and trusted. The last is the server's.
fn issue(folder: &Path, chain: &[Profile]) {
    let openssl = |line: String| {
        Command::new("openssl").args(line.split(' ')).current_dir(folder).run().exits(0)
    };
    let mut shown = String::new();
    for (place, (days, extensions)) in chain.iter().enumerate() {
        let key = format!("-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {place}.key");
        openssl(format!("req {key} -subj /CN={place} -out request"));
        let mut options = match place.checked_sub(1) {
            Some(issuer) => format!("-CA {issuer}.crt -CAkey {issuer}.key"),
            None => "-signkey 0.key".into(),
        };
        if !extensions.is_empty() {
            let name = format!("subjectAltName=IP:{}", host_address());
            std::fs::write(folder.join("extensions"), format!("{extensions}\n{name}")).unwrap();
            options += " -extfile extensions";
        }
        openssl(format!("x509 -req -in request -days {days} {options} -out {place}.crt"));
        if place > 0 || chain.len() == 1 {
            shown.insert_str(
                0,
                &std::fs::read_to_string(folder.join(format!("{place}.crt"))).unwrap(),
            );
        }
    }
    std::fs::write(folder.join("shown.crt"), shown).unwrap();
}

#[test]
#[ignore = "needs a cluster, openssl, socat and skopeo"]
fn a_chain_is_trusted_where_skopeo_trusts_it() {
    let pushed = push_bundle(&fixture("demo"), &unique("chains"));
    let (ca, server): (Profile, Profile) = ((2, CA.into()), (2, SERVER.into()));
    let mut chains = vec![vec![(2, String::new()), server.clone()]];
    for profile in profiles() {
        chains.push(vec![profile.clone()]);
        chains.push(vec![profile.clone(), server.clone()]);
        chains.push(vec![profile.clone(), ca.clone(), server.clone()]);
        chains.push(vec![ca.clone(), profile, server.clone()]);
    }
    // webpki takes these in no other certificate than the root.
    for more in [",pathlen:1000", "\npolicyConstraints=critical,requireExplicitPolicy:0"] {
        chains.push(vec![(2, format!("{CA}{more}")), ca.clone(), server.clone()]);
    }
    let (mut trusted, mut differences) = (0, Vec::new());
    for chain in &chains {
        let (folder, address) = (tempfile::tempdir().unwrap(), closed_address());
        issue(folder.path(), chain);
        let (host, port) = address.rsplit_once(':').unwrap();
        let shown = format!("cert=shown.crt,key={}.key,verify=0", chain.len() - 1);
        let mut socat = Command::new("socat");
        socat.arg(format!("OPENSSL-LISTEN:{port},bind={host},fork,{shown}"));
        let front = Daemon::start(socat.arg(format!("TCP:{}", registry())), folder, &address);

        let (image, root) = (pushed.replace(&registry(), &address), front.path("0.crt"));
        let mut theirs = skopeo();
        theirs.args(["inspect", "--raw", &format!("docker://{image}")]).env("SSL_CERT_FILE", &root);
        let (theirs, ours) = (theirs.run(), unpack(&image).arg("--ca-file").arg(&root).run());
        if ours.code != Some(if theirs.code == Some(0) { 0 } else { 5 }) {
            differences.push((chain, theirs.stderr, ours.stderr));
        }
        trusted += usize::from(theirs.code == Some(0));
    }
    assert!(differences.is_empty(), "{differences:#?}");
    assert!(trusted > 10 && chains.len() - trusted > 10, "{trusted} were trusted");
}
