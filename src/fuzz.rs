//! Entry points for the targets in `fuzz/`. Each must end without a panic, whatever the input, and
//! asserts what must hold of anything that its parser accepts.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeSet;
use std::hint::black_box;
use std::sync::Arc;

use bytes::Bytes;

use crate::bundle::{Entry, File, Layout, Rules, documents, manifest};
use crate::catalog::{self, Catalog, Request};
use crate::oci::credentials;
use crate::oci::digest::Digest;
use crate::oci::layer::{self, KeepFilter};
use crate::oci::limits::ImageBudget;
use crate::oci::mirrors::{MirrorFlag, MirrorSet, Mirrors, conf, sets};
use crate::oci::reference::Reference;
use crate::oci::rootfs::Rootfs;
use crate::oci::signature::cosign::Signature;
use crate::oci::signature::identity::SignedName;
use crate::oci::signature::key::PublicKey;
use crate::oci::signature::payload::{self, PayloadFormat};
use crate::oci::signature::policy::Policy;
use crate::oci::signature::{self, PolicySubject, SignatureRequirement};
use crate::source::image::LIMITS;
use crate::source::select::FileSelector;
use crate::yaml;

const BLOCK: usize = 512;

/// Two layers, divided at the first block that starts with `0xff`.
pub fn layers(data: &[u8]) {
    let mut data = data.to_vec();
    // Few mutations would get past a header's checksum.
    for block in data.chunks_exact_mut(BLOCK) {
        let mut header = tar::Header::from_byte_slice(block).clone();
        if header.as_ustar().is_some() || header.as_gnu().is_some() {
            header.set_cksum();
            block.copy_from_slice(header.as_bytes());
        }
    }
    let division = data.chunks(BLOCK).position(|block| block.starts_with(&[0xff]));
    let (lower, upper) = data.split_at(division.map_or(data.len(), |block| block * BLOCK));
    let budget = ImageBudget::new(LIMITS);
    let keep: KeepFilter = Arc::new(|_, _| true);
    let read = |input: &[u8]| layer::read(input, &keep, &|_, _, _| Ok(()), budget.clone()).ok();
    let layers = [lower, upper.get(BLOCK..).unwrap_or_default()].into_iter().filter_map(read);

    let Ok(rootfs) = Rootfs::from_layers(layers.collect(), LIMITS.files) else { return };
    let mut selector = FileSelector::new(rootfs);
    let _ = selector.annotations(Some(""));
    let Ok(selection) = selector.folders(&Layout::default()) else { return };
    let files = selection.read(None, |file| {
        assert!(file.handle.kept.as_ref().is_none_or(|kept| kept.len() as u64 == file.size));
        Ok(Bytes::new())
    });
    let Ok(files) = files else { return };
    for file in &files.manifests {
        assert_eq!(file.path, format!("manifests/{}", file.name()));
        assert!(!matches!(file.name(), "" | "." | "..") && !file.name().starts_with(".wh."));
    }
}

/// One file of a catalog. Each package is resolved, and upgraded from each of its versions.
pub fn catalog(mut data: &[u8]) {
    let file =
        catalog::file::CatalogFile::read(&mut data, catalog::file::Reading::new(None)).unwrap();
    let Ok(catalog) = Catalog::new(String::new(), vec![(String::new(), Ok(file))]) else { return };
    let catalogs = std::slice::from_ref(&catalog);

    for package in catalog.packages.values().filter(|package| package.fault.is_none()) {
        let request = Request { package: package.name.clone(), channel: None, versions: None };
        let requests = std::slice::from_ref(&request);
        if let Ok(solution) = catalog::resolve(catalogs, requests, Default::default()) {
            let chosen: BTreeSet<_> =
                solution.choices.iter().map(|choice| &choice.package).collect();
            assert!(chosen.contains(&package.name) && chosen.len() == solution.choices.len());
        }
        for bundle in package.bundles.values() {
            let version = &bundle.operator.provides.version;
            let _ = crate::toolbox::upgrade_path(catalogs, &request, version, &Default::default());
        }
    }
}

/// A Sigstore bundle, a payload, a list of attachments or a key. No input may verify as a
/// signature.
pub fn signature(data: &[u8]) {
    // Ed25519's base point.
    let pem = "-----BEGIN PUBLIC KEY-----\n\
        MCowBQYDK2VwAyEAWGZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmY=\n\
        -----END PUBLIC KEY-----";
    let requirement = SignatureRequirement {
        origin: String::new(),
        keys: PublicKey::all_in(pem).unwrap(),
        identity: None,
    };
    let digest = Digest::of(b"");

    let mut signatures = vec![Signature::bundle(data)];
    for descriptor in signature::listed_in(data).unwrap_or_default() {
        if let Some(annotations) = &descriptor.annotations {
            signatures.push(Signature::simple(data, annotations));
        }
    }
    for signature in signatures.into_iter().flatten() {
        assert!(signature.verify(&requirement, &digest).is_err());
    }

    // A payload is parsed only once it is verified, so we call that parser directly. A statement
    // has no name, so it never satisfies a policy.
    let name = SignedName::AnyVersionOf("docker.io/library/app".into());
    let check = |format| payload::check(data, format, Some(&name), &digest);
    assert!(check(PayloadFormat::InTotoStatement).is_err());
    black_box(check(PayloadFormat::SimpleSigning).is_ok());
    black_box(name.matches(&String::from_utf8_lossy(data)));

    let as_text = String::from_utf8_lossy(data).into_owned();
    for text in [as_text, crate::toolbox::pem("PUBLIC KEY", data)] {
        for key in PublicKey::all_in(&text).unwrap_or_default() {
            let read_again = PublicKey::all_in(&key.pem()).unwrap().pop().unwrap();
            assert_eq!(read_again.fingerprint(), key.fingerprint());
            black_box(key.verifies(data, data));
        }
    }
}

/// A reference, a line break, and a policy. The copy for a Job must require the same of the image.
pub fn signature_policy(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let (image, json) = text.split_once('\n').unwrap_or(("app", &text));
    // A `keyPath` would make us open files.
    let json = json.replace("keyP", "key_").replace("\\u", "");
    let (Ok(image), Ok(policy)) = (Reference::parse(image), Policy::parse(&json)) else { return };

    let portable = Policy::parse(&policy.to_portable_json()).unwrap();
    let requirements =
        |policy: Policy| format!("{:?}", policy.requirements(PolicySubject::Image(&image)).ok());
    assert_eq!(requirements(policy), requirements(portable));
}

/// A reference, a line break, and an auth file.
pub fn auth_file(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let (image, json) = text.split_once('\n').unwrap_or(("app", &text));
    let Ok(entries) = credentials::parse(json.as_bytes(), "file") else { return };
    let rewritten = credentials::without_helpers(json.as_bytes());
    assert!(rewritten.is_ok_and(|json| credentials::parse(&json, "file").is_ok()));
    if let Ok(image) = Reference::parse(image) {
        black_box(entries.iter().filter(|entry| entry.is_for(&image)).count());
    }
}

/// A reference, a line break, and a `registries.conf` or the value of `--mirror`.
pub fn registries_conf(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let (image, conf) = text.split_once('\n').unwrap_or(("app", &text));
    let objects = yaml::to_values(conf.as_bytes()).unwrap_or_default();
    let mirror_sets: Vec<_> = objects.iter().map(MirrorSet::of).collect();
    let mirrors = Mirrors {
        flags: MirrorFlag::parse(conf).into_iter().collect(),
        sets: sets::tables(&mirror_sets).unwrap_or_default(),
        conf: conf::parse(conf, &drop).unwrap_or_default(),
        only: true,
    };
    let Ok(image) = Reference::parse(image) else { return };
    for image in [Reference { digest: Some(Digest::of(b"")), ..image.clone() }, image] {
        for endpoint in mirrors.endpoints(&image).unwrap_or_default() {
            assert!(image.digest.is_none() || endpoint.reference.digest == image.digest);
        }
    }
}

/// What a reference displays must name the same image.
pub fn reference(data: &[u8]) {
    let Ok(reference) = Reference::parse(&String::from_utf8_lossy(data)) else { return };
    let again = Reference::parse(&reference.to_string());
    assert_eq!(again.map(|again| again.to_string()), Ok(reference.to_string()));
}

/// Checks `data` as a manifest, and that what we would store of it reads back the same.
pub fn yaml(data: &[u8]) {
    let file = File::new("manifests/fuzzed.yaml", data.to_vec());
    let Ok(contents) = manifest::read(&file, Rules::Standard, &documents::Limits::default()) else {
        return;
    };
    for entry in contents.entries.iter().filter(|entry| entry.object.is_some()) {
        let value = entry.value().unwrap();
        if let Some(json) = entry.minified() {
            assert_eq!(Entry { content: json.into(), ..entry.clone() }.value().unwrap(), value);
        }
    }
}
