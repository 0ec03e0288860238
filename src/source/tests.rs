//! Builds layers in memory, and checks which files of a bundle are read from them.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use proptest::prelude::*;
use serde_json::json;
use tar::{EntryType, Header};

use super::image::BundleReader;
use crate::bundle::Files;
use crate::error::{ErrorKind, Result};
use crate::oci::blob::BlobStream;
use crate::oci::digest::Digest;
use crate::oci::image::{BlobKind, BlobStore, Image, ImageReader};
use crate::oci::limits::MAX_LAYERS;
use crate::oci::manifest::{Descriptor, ImageManifest, Manifest};

struct Memory {
    blobs: Vec<Vec<u8>>,
    layers_opened: AtomicUsize,
}

impl BlobStore for Memory {
    fn open<'a>(
        &'a self,
        kind: BlobKind,
        content: &'a Descriptor,
    ) -> BoxFuture<'a, Result<BlobStream>> {
        self.layers_opened.fetch_add(usize::from(kind == BlobKind::Layer), Relaxed);
        let blob = self.blobs.iter().find(|blob| Digest::of(blob) == content.digest).unwrap();
        // A first chunk shorter than any magic number.
        let (start, rest) = blob.split_at(blob.len().min(1));
        let chunks = stream::iter([start, rest].map(|chunk| Ok(Bytes::copy_from_slice(chunk))));
        async move { Ok(BlobStream::new(None, chunks.boxed())) }.boxed()
    }
}

/// Also counts the layers that were read.
fn read_with(working_dir: &str, mut blobs: Vec<Vec<u8>>) -> Result<(Files, usize)> {
    let describe =
        |blob: &Vec<u8>| Descriptor { digest: Digest::of(blob), size: blob.len() as u64 };
    let config = json!({"config": {"WorkingDir": working_dir}}).to_string().into_bytes();
    let image =
        ImageManifest { config: describe(&config), layers: blobs.iter().map(describe).collect() };
    blobs.push(config);
    let store = Memory { blobs, layers_opened: 0.into() };
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let image = runtime.block_on(Image::open(&store, None, Manifest::Image(image)))?;
    let files = runtime.block_on(BundleReader(|_, _| Box::new(drop)).read(image))?;
    Ok((files, store.layers_opened.into_inner()))
}

fn entry(kind: EntryType, path: &[u8], target: &str, mode: u32, content: &[u8]) -> Vec<u8> {
    let mut header = Header::new_gnu();
    // The setters refuse the spellings that we must accept.
    header.as_old_mut().name[..path.len()].copy_from_slice(path);
    header.set_link_name_literal(target).unwrap();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(content.len() as u64);
    header.set_cksum();
    let mut bytes = [header.as_bytes(), content].concat();
    bytes.resize(bytes.len().next_multiple_of(512), 0);
    bytes
}

/// Entries between spaces: `file=text`, `folder/`, `link->target` or `hard=>target`, each with an
/// optional `#mode`. A `~` in a text is a space.
fn tar(entries: &str) -> Vec<u8> {
    let one = |word: &str| {
        let (word, mode) = word.split_once('#').unwrap_or((word, "755"));
        let (kind, path, target, text) = if let Some((path, target)) = word.split_once("->") {
            (EntryType::Symlink, path, target, "")
        } else if let Some((path, target)) = word.split_once("=>") {
            (EntryType::Link, path, target, "")
        } else if word.ends_with('/') {
            (EntryType::Directory, word, "", "")
        } else {
            let (path, text) = word.split_once('=').unwrap_or((word, ""));
            (EntryType::Regular, path, "", text)
        };
        let mode = u32::from_str_radix(mode, 8).unwrap();
        entry(kind, path.as_bytes(), target, mode, text.replace('~', " ").as_bytes())
    };
    entries.split_whitespace().flat_map(one).collect()
}

/// Layers between bars, where `M` is short for `manifests`.
fn layers(text: &str) -> Vec<Vec<u8>> {
    text.replace('M', "manifests").split('|').map(tar).collect()
}

fn listing(files: &Files) -> String {
    let text = |content| String::from_utf8_lossy(content).into_owned();
    let manifests =
        files.manifests.iter().map(|file| format!("{}={}", file.name(), text(&file.content)));
    let non_files = files.non_files.iter().map(|entry| format!("{}:{:?}", entry.path, entry.kind));
    manifests.chain(non_files).collect::<Vec<_>>().join(" ").replace("manifests/", "")
}

fn seen(layers: Vec<Vec<u8>>) -> String {
    listing(&read_with("", layers).unwrap().0)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

#[track_caller]
fn fails(layers: Vec<Vec<u8>>, kind: ErrorKind, words: &str) {
    let error = read_with("", layers).unwrap_err();
    assert!(error.kind == kind && error.message.contains(words), "{error:?}");
}

#[test]
fn layers_apply_as_in_a_container() {
    for (image, expected) in [
        ("M/a=1 M/b=1 | M/a=2", "a=2 b=1"),
        ("M/a=1 M/a=2", "a=2"),
        ("./M/a=1 /M/b=2 M//./c=3 x/../M/d=4 ../../M/e=5", "a=1 b=2 c=3 d=4 e=5"),
        ("M/a=1 | M/", "a=1"),
        ("M/a=1 | M=file | M/b=2", "b=2"),
        ("M/a/b=1 | M/a=2", "a=2"),
        ("M/a=1 | M/a/", "a:Folder"),
        // Whiteouts.
        ("M/a=1 M/b=1 | M/.wh.a", "b=1"),
        ("M/a=1 | .wh.M", ""),
        ("M/a=1 | M/.wh.a | M/a=3", "a=3"),
        ("M/a=1 | M/.wh.a M/a=2", "a=2"),
        ("M/a=1 .wh..wh..opq", "a=1"),
        ("M/a=1 | M/.wh..wh..opq M/b=2", "b=2"),
        ("M/a=1 | M/b=2 M/.wh..wh..opq", "b=2"),
        ("x/a=1 M->x | M/ M/.wh..wh..opq M/b->/x/a", "b=1"),
        ("x=1 M/a->/x M/b->/x | M/.wh.a", "b=1"),
        // Links.
        ("x/y=1 | M/a->../x/y M/b->/x/y M/c->a", "a=1 b=1 c=1"),
        ("M/a->/x | x=1 | x=2", "a=2"),
        ("x=1 M/a=>x | x=2", "a=1"),
        ("x=1 | M/a=>./x | .wh.x", "a=1"),
        ("M/b=1 x/link->b M/a=>x/link", "a=1 b=1"),
        ("x/y/a=1 M->x/y M/b=2", "a=1 b=2"),
        ("x/y/ x/z=1 d->x/y M/a->/d/../z", "a=1"),
        ("x=1 M/a->../../../../x", "a=1"),
        ("M/a->/etc/passwd M/b=>../../etc/passwd", "a:BrokenLink b:BrokenLink"),
        ("M/a->b M/b->a M/c=>M", "a:BrokenLink b:BrokenLink c:BrokenLink"),
        ("x=1 M/a->/x/", "a:BrokenLink"),
    ] {
        assert_eq!(seen(layers(image)), expected, "{image}");
    }
}

#[test]
fn layers_that_runtimes_apply_differently_are_refused() {
    for image in [
        "M/a=1 | M/a=2 M/.wh.a",
        "M/a=1 | M/b=2 .wh.M",
        "M/a=1 | .wh.M M/b=2",
        "M/a=1 | M/.wh.",
        "M/a=1 | M/.wh...",
        "M/a=1 | M/b=2 .wh..wh..opq",
        "x/y/a=1 M->x/y | M/b=2",
    ] {
        fails(layers(image), ErrorKind::Invalid, "from one container runtime to another");
    }
}

#[test]
fn a_layer_is_read_twice_only_for_content_in_an_unusual_place() {
    let reads = |image| read_with("", layers(image)).unwrap().1;
    assert_eq!(reads("bin/sh=1 | M/a=1 metadata/annotations.yaml metadata/b=1"), 2);
    assert_eq!(reads("x=1 y=2 | M/a->/x M/b->/y"), 3);
}

#[test]
fn annotations_are_found_as_olm_finds_them() {
    for (working_dir, image, expected) in [
        ("", "z/A metadata/A", Some("metadata/A")),
        ("", "a/A z/A", Some("z/A")),
        ("", "x/A x/z/A", Some("x/A")),
        ("", "x/A x/a/A", Some("x/A")),
        ("", "a/A proc/A sys/x/A z->proc", Some("a/A")),
        ("/a", "a/x/A z/A", Some("a/x/A")),
        ("", "z/A | z/.wh.A", None),
    ] {
        let spell = |text: &str| text.replace('A', "annotations.yaml");
        let (files, _) = read_with(working_dir, layers(&spell(image))).unwrap();
        assert_eq!(files.annotations.map(|file| file.path), expected.map(spell), "{image}");
    }
}

#[test]
fn the_annotations_name_the_folders() {
    let text = "{annotations:~{operators.operatorframework.io.bundle.manifests.v1:~x/y}}";
    let image = format!("real={text} metadata/annotations.yaml->/real | M/a=1 x/y/b=2");
    assert_eq!(seen(layers(&image)), "b=2");
    let image = format!("app/meta/annotations.yaml={text} app/x/y/a=1 x/y/b=2");
    assert_eq!(listing(&read_with("/app", layers(&image)).unwrap().0), "a=1");
}

#[test]
fn modes_say_who_can_read_and_stop_nothing() {
    for (image, expected) in [
        ("M/a#444", true),
        ("M/a#640", false),
        ("M/#750 M/a", false),
        ("M/#751 M/a", false),
        ("M/#700 M/a | M/", true),
        ("x/#711 x/a M/a->/x/a#000", true),
        ("x/#700 x/a M/a->/x/a", false),
    ] {
        let (files, _) = read_with("", layers(image)).unwrap();
        assert_eq!(files.manifests[0].readable_by_all, expected, "{image}");
    }
}

#[test]
fn every_member_and_frame_is_read() {
    let plain = tar("manifests/a=1 manifests/b=2");
    let (first, second) = plain.split_at(1024);
    let skippable = vec![0x50, 0x2a, 0x4d, 0x18, 1, 0, 0, 0, 0];
    assert_eq!(seen(vec![[gzip(first), gzip(second)].concat()]), "a=1 b=2");
    assert_eq!(seen(vec![[skippable, zstd(first), zstd(second)].concat()]), "a=1 b=2");
}

#[test]
fn odd_but_sound_archives_are_read() {
    let file = |path: &[u8]| entry(EntryType::Regular, path, "", 0o644, b"1");
    let extension = |kind, text: &str| entry(kind, b"x", "", 0, text.as_bytes());
    let after = |kind, text| vec![[extension(kind, text), file(b"manifests/a")].concat()];
    assert_eq!(seen(after(EntryType::GNULongName, "manifests/long")), "long=1");
    assert_eq!(seen(after(EntryType::XHeader, "22 path=manifests/pax\n")), "pax=1");
    assert_eq!(seen(after(EntryType::XGlobalHeader, "13 comment=a\n")), "a=1");
    assert_eq!(seen(after(EntryType::XHeader, "22 GNU.sparse.major=1\n")), "a=1");
    assert_eq!(seen(vec![file(b"manifests/a")[..513].to_vec(), Vec::new()]), "a=1");
    assert_eq!(seen(vec![file(b"manifests/\xfe"), file(b"manifests/\xff")]), r"\xfe=1 \xff=1");
}

#[test]
fn pax_records_end_where_their_lengths_say() {
    let file = |records: &[(&str, &str)]| {
        let mut builder = tar::Builder::new(Vec::new());
        builder
            .append_pax_extensions(records.iter().map(|(key, value)| (*key, value.as_bytes())))
            .unwrap();
        [builder.get_ref().clone(), entry(EntryType::Regular, b"manifests/cut", "", 0o644, b"1")]
            .concat()
    };
    let named = |name| file(&[("SCHILY.xattr.user.a", "line\n"), ("path", name)]);
    assert_eq!(seen(vec![[named("manifests/a"), named("manifests/b")].concat()]), "a=1 b=1");
    let posing = "\n20 path=manifests/x\n9 size=0\n";
    assert_eq!(seen(vec![file(&[("SCHILY.xattr.user.a", posing)])]), "cut=1");
    assert_eq!(
        seen(vec![
            file(&[("path", "manifests/x"), ("path", "manifests/y"), ("size", "0")])[..1536]
                .to_vec()
        ]),
        "y="
    );
    assert_eq!(seen(vec![file(&[("path", "a"), ("path", ""), ("GNU.sparse.name", "b")])]), "cut=1");
    fails(vec![[vec![0; 512], tar("a=1")].concat()], ErrorKind::Invalid, "an empty header");
    let malformed = entry(EntryType::XHeader, b"x", "", 0, b"99 path=a\n");
    fails(vec![[malformed, tar("a=1")].concat()], ErrorKind::Invalid, "PAX record");
}

#[test]
fn a_sparse_file_of_gnus_old_form_has_its_holes() {
    let sparse = |size| {
        let mut bytes = entry(EntryType::GNUSparse, b"manifests/a", "", 0o644, b"12");
        let mut header = Header::from_byte_slice(&bytes[..512]).clone();
        let gnu = header.as_gnu_mut().unwrap();
        gnu.set_real_size(size);
        for (piece, offset) in gnu.sparse.iter_mut().zip([1, 3]) {
            piece.set_offset(offset);
            piece.set_length(1);
        }
        header.set_cksum();
        bytes[..512].copy_from_slice(header.as_bytes());
        vec![bytes]
    };
    assert_eq!(read_with("", sparse(5)).unwrap().0.manifests[0].content, b"\x001\x002\0"[..]);
    fails(sparse(3), ErrorKind::Invalid, "do not add up");
}

#[test]
fn a_byte_and_its_escape_are_two_names() {
    let file = |path: &[u8]| entry(EntryType::Regular, path, "", 0o644, b"1");
    assert_eq!(seen(vec![file(b"manifests/\xe9"), file(br"manifests/\xe9")]), r"\x5cxe9=1 \xe9=1");
}

#[test]
fn damage_is_never_a_shorter_file() {
    for path in ["manifests/a", "elsewhere"] {
        let whole = tar(&format!("{path}=12345"));
        fails(vec![whole[..514].to_vec()], ErrorKind::Invalid, "in the middle of a file");
        fails(vec![whole[..400].to_vec()], ErrorKind::Invalid, "not a readable tar archive");
    }
    let mut compressed = gzip(&[tar("manifests/a=1"), vec![0; 1 << 20]].concat());
    let checksum = compressed.len() - 8;
    compressed[checksum] ^= 1;
    fails(vec![compressed], ErrorKind::Invalid, "not a readable tar archive");
}

#[test]
fn each_limit_is_named() {
    let past = |layers, words| fails(layers, ErrorKind::TooLarge, words);
    let zeros = |mib| zstd(&vec![0; 1 << 20]).repeat(mib);
    let declaring = |kind, size| {
        let mut header = Header::from_byte_slice(&tar("manifests/a")).clone();
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_cksum();
        zstd(header.as_bytes())
    };
    let named = |name: String| {
        [entry(EntryType::GNULongName, b"x", "", 0, name.as_bytes()), tar("x")].concat()
    };
    past(vec![Vec::new(); MAX_LAYERS + 1], "128 layers");
    past(vec![zeros(1025), zeros(1024)], "decompressed data");
    past(vec![declaring(EntryType::Regular, 1 << 40)], "decompressed data");
    past(vec![[declaring(EntryType::Regular, 65 << 20), zeros(65)].concat()], "64 MiB of files");
    for kind in [EntryType::GNULongName, EntryType::GNULongLink, EntryType::XHeader] {
        past(vec![[declaring(kind, 1 << 30), zeros(1024)].concat()], "a tar header");
    }
    past(vec![named("a".repeat(4097))], "a path");
    past(vec![zstd(&named("a".repeat(4096)).repeat(100)).repeat(42)], "all paths");
    past(vec![zstd(&tar("a").repeat(1000)).repeat(151)], "150,000 files");
    past(
        (0..76).map(|index| named(format!("{index}{}", "/a".repeat(2000)))).collect(),
        "150,000 files",
    );
    past(layers("a->a a/b"), "40 links");
    past(vec![named("a".repeat(256) + "/b")], "a folder's name");
    let target = ("a".repeat(200) + "/../").repeat(20);
    let detour = entry(EntryType::GNULongLink, b"x", "", 0, target.as_bytes());
    let detours = [detour, tar("link->x"), tar("link/a").repeat(17_000)].concat();
    past(vec![detours], "all links followed");
    past(vec![vec![0x28, 0xb5, 0x2f, 0xfd, 0, (32 - 10) << 3, 1, 0, 0]], "zstd window");
}

proptest! {
    #![proptest_config(crate::yaml::tests::seeded(64))]

    /// The specification's rule: an opaque whiteout acts as if it came first, wherever it stands.
    #[test]
    fn the_place_of_an_opaque_whiteout_in_its_layer_is_of_no_account(
        lower in prop::collection::vec("M/[abc](/[ab])?=1", 0..6),
        upper in prop::collection::vec(r"M/([ab]|[cd]/[ab])=2|M/\.wh\.\.wh\.\.opq", 0..6),
    ) {
        let image = |upper: &[String]| layers(&format!("{} | {}", lower.join(" "), upper.join(" ")));
        let mut whiteouts_first = upper.clone();
        whiteouts_first.sort_by_key(|entry| !entry.contains(".wh."));
        prop_assert_eq!(seen(image(&upper)), seen(image(&whiteouts_first)));
    }
}
