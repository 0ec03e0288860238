//! Drives this module's parsers, and asserts what must hold of anything that they accept.

use bytes::Bytes;

use super::digest::Digest;
use super::image::layer::{self, Keep};
use super::image::limits::Allowance;
use super::image::rootfs::Rootfs;
use super::logins::file;
use super::mirrors::{MirrorFlag, Mirrors};
use super::reference::Reference;
use super::select::Selector;
use crate::bundle::Layout;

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
    let allowance = Allowance::default();
    let read = |input: &[u8]| layer::read(input, &Keep::Likely, allowance.clone()).ok();
    let layers = [lower, upper.get(BLOCK..).unwrap_or_default()].into_iter().filter_map(read);
    let Ok(rootfs) = Rootfs::from_layers(layers.collect()) else { return };
    let mut selector = Selector::new(rootfs);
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

/// A reference, a line break, and an auth file.
pub fn auth_file(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let (image, json) = text.split_once('\n').unwrap_or(("app", &text));
    let Ok(logins) = file::parse(json.as_bytes(), "file") else { return };
    let rewritten = file::auth_file_logins(json.as_bytes());
    assert!(rewritten.is_ok_and(|json| file::parse(&json, "file").is_ok()));
    if let Ok(image) = Reference::parse(image) {
        std::hint::black_box(logins.iter().filter(|login| login.is_for(&image)).count());
    }
}

/// A reference, a line break, and a `registries.conf` or the value of `--mirror`.
pub fn registries_conf(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let (image, conf) = text.split_once('\n').unwrap_or(("app", &text));
    let mut mirrors = Mirrors::parse(conf).unwrap_or_default();
    mirrors.flags.extend(MirrorFlag::parse(conf));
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
