//! Images on disk.

use std::fs;
use std::path::Path;

use serde_json::json;

use super::image::{Image, demo_layer, digest, gzip, tar_of_folder};
use super::unpack;
use crate::support::{Ran, Run};

fn read(format: &str, path: &Path, image: &str) -> Ran {
    unpack(&format!("{format}:{}{image}", path.display()), &[]).run()
}

#[test]
fn a_layout_is_read_as_a_folder_or_an_archive() {
    let folder = tempfile::tempdir().unwrap();
    let (layout, archive) = (folder.path().join("layout"), folder.path().join("archive"));
    Image::demo().write_layout(&layout, &["v1"]);
    read("oci", &layout, "").gives_the_demo().prints(&Image::demo().digest());
    for bytes in [tar_of_folder(&layout), gzip(&tar_of_folder(&layout))] {
        fs::write(&archive, bytes).unwrap();
        read("oci-archive", &archive, ":v1").gives_the_demo();
    }
    read("docker-archive", &archive, "").exits(3).says("no file manifest.json");
    read("oci-archive", &folder.path().join("absent"), "").exits(5);
}

#[test]
fn one_of_several_images_must_be_named() {
    let layout = tempfile::tempdir().unwrap();
    Image::demo().write_layout(layout.path(), &["v1", "v2"]);
    read("oci", layout.path(), "").exits(2).says("v1, v2");
    read("oci", layout.path(), ":v3").exits(5).says("v1, v2");
    read("oci", layout.path(), ":v2").gives_the_demo();
    read("oci", layout.path(), ":@1").gives_the_demo();
}

#[test]
fn what_docker_saved_is_checked_against_its_config() {
    let (folder, archive) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
    let write = |name, content: &[u8]| fs::write(folder.path().join(name), content).unwrap();
    let saved = json!([{"Config": "c.json", "RepoTags": ["demo:v1"], "Layers": ["b/layer.tar"]}]);
    write("manifest.json", saved.to_string().as_bytes());
    write("a.tar", &demo_layer());
    fs::create_dir(folder.path().join("b")).unwrap();
    std::os::unix::fs::symlink("../a.tar", folder.path().join("b/layer.tar")).unwrap();
    let read_with = |diff_id: String| {
        write("c.json", json!({"rootfs": {"diff_ids": [diff_id]}}).to_string().as_bytes());
        fs::write(&archive, tar_of_folder(folder.path())).unwrap();
        read("docker-archive", archive.path(), ":docker.io/library/demo:v1")
    };
    read_with(digest(&demo_layer())).gives_the_demo();
    read_with(digest(b"another")).exits(3).says("the content's digest is");
}

#[test]
fn an_archive_must_be_a_regular_file() {
    super::unpack("docker-archive:/dev/stdin", &[]).run().exits(5).says("not a regular file");
}
