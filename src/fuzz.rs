//! Entry points for the targets in `fuzz/`. Each must end without a panic, whatever the input, and
//! asserts what must hold of anything that its parser accepts.

#![allow(clippy::unwrap_used)]

use std::sync::Arc;

use bytes::Bytes;

use crate::bundle::{Entry, File, Layout, Rules, documents, manifest};
use crate::catalog::{self, Catalog, Request};
use crate::oci::credentials;
use crate::oci::digest::Digest;
use crate::oci::layer::{self, Keep};
use crate::oci::limits::{ImageBudget, SharedLimit};
use crate::oci::mirrors::{MirrorFlag, Mirrors, conf, sets};
use crate::oci::reference::Reference;
use crate::oci::rootfs::Rootfs;
use crate::oci::signature::{
    self, Policy, PolicySubject, PublicKey, Signature, SignatureRequirement,
};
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
    let allowance = ImageBudget::new(LIMITS);
    let keep: Keep = Arc::new(|_, _| true);
    let read = |input: &[u8]| layer::read(input, &keep, &|_, _, _| Ok(()), allowance.clone()).ok();
    let layers = [lower, upper.get(BLOCK..).unwrap_or_default()].into_iter().filter_map(read);
    let Ok(rootfs) = Rootfs::from_layers(layers.collect(), LIMITS.files) else { return };
    let mut selector = FileSelector::new(rootfs);
    let _ = selector.annotations(Some(""));
    let Ok(selection) = selector.folders(&Layout::default()) else { return };
    let files = selection.read(None, |file| {
        assert!(file.handle.kept.as_ref().is_none_or(|kept| kept.len() as u64 == file.size));
        Ok(Bytes::new())
    });
    for file in files.iter().flat_map(|files| &files.manifests) {
        assert_eq!(file.path, format!("manifests/{}", file.name()));
        assert!(!matches!(file.name(), "" | "." | "..") && !file.name().starts_with(".wh."));
    }
}

/// One file of a catalog. Each package is resolved, and upgraded from each of its versions.
pub fn catalog(mut data: &[u8]) {
    let file = catalog::file::CatalogFile::read(&mut data, SharedLimit::new(1 << 20)).unwrap();
    let Ok(it) = Catalog::new(String::new(), vec![(String::new(), Ok(file))]) else { return };
    let all = [it];
    for package in all.iter().flat_map(|it| it.packages.values()).filter(|it| it.fault.is_none()) {
        let request = Request { package: package.name.clone(), channel: None, versions: None };
        if let Ok(solution) =
            catalog::resolve(&all, std::slice::from_ref(&request), Default::default())
        {
            let packages = std::collections::BTreeSet::from_iter(
                solution.choices.iter().map(|it| &it.package),
            );
            assert!(packages.contains(&package.name) && packages.len() == solution.choices.len());
        }
        for bundle in package.bundles.values() {
            let _ = crate::toolbox::upgrade_path(
                &all,
                &request,
                &bundle.operator.provides.version,
                &Default::default(),
            );
        }
    }
}

/// A Sigstore bundle, a payload, a list of attachments or a key. None may pass for this key's word.
pub fn signature(data: &[u8]) {
    // Ed25519's base point.
    let pem = "-----BEGIN PUBLIC KEY-----\n\
        MCowBQYDK2VwAyEAWGZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmY=\n\
        -----END PUBLIC KEY-----";
    let demand = SignatureRequirement {
        origin: String::new(),
        keys: PublicKey::all_in(pem).unwrap(),
        identity: None,
    };
    let listed = signature::listed_in(data).unwrap_or_default();
    let simple = listed.iter().flat_map(|it| &it.annotations).map(|it| Signature::simple(data, it));
    for signature in simple.chain([Signature::bundle(data)]).flatten() {
        assert!(signature.meets(&demand, &Digest::of(b"")).is_err());
    }
    // What a key has signed is read further, and no statement has the name that a policy wants.
    let name = signature::SignedName::AnyVersionOf("docker.io/library/app".into());
    let check =
        |is_statement| signature::check_payload(data, is_statement, Some(&name), &Digest::of(b""));
    assert!(check(true).is_err());
    std::hint::black_box((check(false).is_ok(), name.admits(&String::from_utf8_lossy(data))));
    for text in [String::from_utf8_lossy(data).into_owned(), crate::net::pem("PUBLIC KEY", data)] {
        for key in PublicKey::all_in(&text).unwrap_or_default() {
            assert_eq!(
                PublicKey::all_in(&key.pem()).unwrap().pop().unwrap().fingerprint,
                key.fingerprint
            );
            std::hint::black_box(key.verifies(data, data));
        }
    }
}

/// A reference, a line break, and a policy. What a Job is given must demand the same of the image.
pub fn signature_policy(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let (image, json) = text.split_once('\n').unwrap_or(("app", &text));
    // It would have files opened.
    let json = json.replace("keyP", "key_").replace("\\u", "");
    let (Ok(image), Ok(policy)) = (Reference::parse(image), Policy::parse(&json)) else { return };
    let portable = Policy::parse(&policy.to_portable_json().to_string()).unwrap();
    let demands = |it: Policy| format!("{:?}", it.requirements(PolicySubject::Image(&image)).ok());
    assert_eq!(demands(policy), demands(portable));
}

/// A reference, a line break, and an auth file.
pub fn auth_file(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let (image, json) = text.split_once('\n').unwrap_or(("app", &text));
    let Ok(entries) = credentials::parse(json.as_bytes(), "file") else { return };
    let rewritten = credentials::without_helpers(json.as_bytes());
    assert!(rewritten.is_ok_and(|json| credentials::parse(&json, "file").is_ok()));
    if let Ok(image) = Reference::parse(image) {
        std::hint::black_box(entries.iter().filter(|entry| entry.is_for(&image)).count());
    }
}

/// A reference, a line break, and a `registries.conf` or the value of `--mirror`.
pub fn registries_conf(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let (image, conf) = text.split_once('\n').unwrap_or(("app", &text));
    let objects = yaml::to_values(conf.as_bytes()).unwrap_or_default();
    let mirrors = Mirrors {
        flags: Vec::from_iter(MirrorFlag::parse(conf)),
        sets: sets::tables(&objects).unwrap_or_default(),
        conf: conf::parse(conf, &drop).unwrap_or_default(),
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
    let Ok(contents) = manifest::read(&file, Rules::Ours, &documents::Limits::default()) else {
        return;
    };
    for entry in contents.entries.iter().filter(|entry| entry.object.is_some()) {
        let value = entry.value().unwrap();
        if let Some(json) = entry.minified() {
            assert_eq!(Entry { content: json.into(), ..entry.clone() }.value().unwrap(), value);
        }
    }
}
