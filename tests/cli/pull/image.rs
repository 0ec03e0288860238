//! Builds images in memory, and serves them as a registry would.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::server::{Reply, Request, Server};
use crate::support::fixture;

pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const INDEX: &str = "application/vnd.oci.image.index.v1+json";

#[derive(Clone, Default)]
pub struct Image {
    pub blobs: BTreeMap<String, Vec<u8>>,
    /// What the tag `v1` names.
    pub top: Value,
    /// The descriptors of what other tags name.
    pub tags: BTreeMap<String, Value>,
}

impl Image {
    pub fn demo() -> Self {
        Self::configured(&[gzip(&demo_layer())], config_for(&demo_layer()))
    }

    pub fn of(layers: &[Vec<u8>]) -> Self {
        Self::configured(layers, json!({}))
    }

    pub fn configured(layers: &[Vec<u8>], config: Value) -> Self {
        let mut image = Self::default();
        let layer_type = "application/vnd.oci.image.layer.v1.tar+gzip";
        let layers: Vec<_> =
            layers.iter().map(|layer| image.add(layer_type, layer.clone())).collect();
        let config = image.add("application/vnd.oci.image.config.v1+json", config.to_string());
        image.top = json!({"schemaVersion": 2, "config": config, "layers": layers});
        image
    }

    /// Gives the descriptor.
    pub fn add(&mut self, media_type: &str, content: impl Into<Vec<u8>>) -> Value {
        let content = content.into();
        let (digest, size) = (digest(&content), content.len());
        self.blobs.insert(digest.clone(), content);
        json!({"mediaType": media_type, "digest": digest, "size": size})
    }

    /// Stores the top as a blob, for an index to list.
    pub fn describe_top(&mut self) -> Value {
        self.add(self.top_type(), self.top.to_string())
    }

    fn top_type(&self) -> &'static str {
        if self.top["manifests"].is_array() { INDEX } else { MANIFEST }
    }

    pub fn digest(&self) -> String {
        digest(self.top.to_string().as_bytes())
    }

    pub fn reply(&self, request: &Request) -> Reply {
        let name = request.path.split('?').next().unwrap().rsplit('/').next().unwrap();
        let is_tagged = |_: &&Value| request.path.contains("/manifests/");
        let name = self
            .tags
            .get(name)
            .filter(is_tagged)
            .map_or(name, |descriptor| descriptor["digest"].as_str().unwrap());
        match self.blobs.get(name) {
            _ if request.path.contains("/referrers/") => Reply::new(404, "404 page not found"),
            _ if request.path == "/v2/" => Reply::new(200, "{}"),
            Some(blob) => Reply::new(200, blob.clone()),
            None if name == "v1" || name == self.digest() => {
                Reply::new(200, self.top.to_string()).header("content-type", self.top_type())
            }
            None => {
                Reply::new(404, r#"{"errors":[{"code":"NOT_FOUND","message":"no such thing"}]}"#)
            }
        }
    }

    pub fn serve(self) -> Server {
        self.serve_with(|_, reply| reply)
    }

    /// `script` gets each request and the right reply to it.
    pub fn serve_with(
        self,
        script: impl Fn(&Request, Reply) -> Reply + Send + Sync + 'static,
    ) -> Server {
        Server::start(move |request| script(request, self.reply(request)))
    }

    /// Writes an OCI layout that lists the image once under each of `names`.
    pub fn write_layout(mut self, folder: &Path, names: &[&str]) {
        let top = self.describe_top();
        let named = |(name, entry): (&str, &Value)| {
            let mut entry = entry.clone();
            entry["annotations"] = json!({"org.opencontainers.image.ref.name": name});
            entry
        };
        std::fs::create_dir_all(folder.join("blobs/sha256")).unwrap();
        let entries = names
            .iter()
            .map(|name| (*name, &top))
            .chain(self.tags.iter().map(|(tag, it)| (&**tag, it)));
        std::fs::write(folder.join("index.json"), index(entries.map(named)).to_string()).unwrap();
        std::fs::write(folder.join("oci-layout"), r#"{"imageLayoutVersion":"1.0.0"}"#).unwrap();
        for (digest, blob) in self.blobs {
            std::fs::write(folder.join("blobs").join(digest.replace(':', "/")), blob).unwrap();
        }
    }
}

/// The least config with which a node unpacks the one layer `tar`.
pub fn config_for(tar: &[u8]) -> Value {
    let rootfs = json!({"type": "layers", "diff_ids": [digest(tar)]});
    json!({"os": "linux", "architecture": "amd64", "rootfs": rootfs})
}

pub fn index(entries: impl IntoIterator<Item = Value>) -> Value {
    json!({"schemaVersion": 2, "manifests": Vec::from_iter(entries)})
}

pub fn digest(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(content)))
}

pub fn demo_layer() -> Vec<u8> {
    tar_of_folder(&fixture("demo"))
}

pub fn tar_of_folder(folder: &Path) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    builder.follow_symlinks(false);
    builder.mode(tar::HeaderMode::Deterministic);
    builder.append_dir_all(".", folder).unwrap();
    builder.into_inner().unwrap()
}

pub fn tar_of_file(path: &str, content: &str) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.set_size(content.len() as u64);
    header.set_mode(0o644);
    let mut builder = tar::Builder::new(Vec::new());
    builder.append_data(&mut header, path, content.as_bytes()).unwrap();
    builder.into_inner().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}
