//! Signs images in memory, in both of cosign's formats. `tests/e2e` holds us to cosign itself.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::rand::SystemRandom;
use ring::signature::{self, EcdsaKeyPair, EcdsaSigningAlgorithm, Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::pull::image::{INDEX, Image, MANIFEST, digest, index};

pub const NAME: &str = "registry.example/team/demo";
pub const SIGNING: &str = "https://sigstore.dev/cosign/sign/v1";
const IN_TOTO: &str = "application/vnd.in-toto+json";

type Sign = Box<dyn Fn(&[u8]) -> Vec<u8>>;

pub struct Signer {
    sign: Sign,
    der: Vec<u8>,
    pub file: NamedTempFile,
}

impl Signer {
    pub fn new() -> Self {
        let head = "3059301306072a8648ce3d020106082a8648ce3d030107034200";
        Self::ecdsa(&signature::ECDSA_P256_SHA256_ASN1_SIGNING, head)
    }

    pub fn of_each_kind() -> [Self; 3] {
        let p384 = "3076301006072a8648ce3d020106052b81040022036200";
        let pair = Ed25519KeyPair::from_seed_unchecked(&[7; 32]).unwrap();
        let bits = pair.public_key().as_ref().to_vec();
        let sign: Sign = Box::new(move |message| pair.sign(message).as_ref().into());
        [
            Self::new(),
            Self::ecdsa(&signature::ECDSA_P384_SHA384_ASN1_SIGNING, p384),
            Self::of("302a300506032b6570032100", &bits, sign),
        ]
    }

    fn ecdsa(algorithm: &'static EcdsaSigningAlgorithm, head: &str) -> Self {
        let random = SystemRandom::new();
        let secret = EcdsaKeyPair::generate_pkcs8(algorithm, &random).unwrap();
        let pair = EcdsaKeyPair::from_pkcs8(algorithm, secret.as_ref(), &random).unwrap();
        let bits = pair.public_key().as_ref().to_vec();
        Self::of(
            head,
            &bits,
            Box::new(move |message| pair.sign(&random, message).unwrap().as_ref().into()),
        )
    }

    /// `head` is the DER that precedes such a key's bits.
    fn of(head: &str, bits: &[u8], sign: Sign) -> Self {
        let der = [&hex::decode(head).unwrap(), bits].concat();
        let signer = Self { sign, der, file: NamedTempFile::new().unwrap() };
        std::fs::write(&signer.file, signer.pem()).unwrap();
        signer
    }

    pub fn pem(&self) -> String {
        format!("-----BEGIN PUBLIC KEY-----\n{}\n-----END PUBLIC KEY-----\n", base64(&self.der))
    }

    pub fn fingerprint(&self) -> String {
        digest(&self.der)
    }

    pub fn flag(&self) -> String {
        format!("--verify-key={}", self.file.path().display())
    }

    /// Adds a signature in the older format, which says that `name` has the digest `signed`.
    pub fn sign_as(&self, image: &mut Image, name: &str, signed: &str) {
        self.sign_payload(image, &payload(name, signed));
    }

    pub fn sign_payload(&self, image: &mut Image, payload: &Value) {
        let mut layer =
            image.add("application/vnd.dev.cosign.simplesigning.v1+json", payload.to_string());
        let signature = base64((self.sign)(payload.to_string().as_bytes()));
        layer["annotations"] = json!({"dev.cosignproject.cosign/signature": signature});
        append(image, ".sig", "layers", layer);
    }

    pub fn sign(&self, image: &mut Image) {
        self.sign_as(image, NAME, &image.digest());
    }

    /// A Sigstore bundle with a statement about the digest `signed`.
    pub fn bundle(&self, predicate: &str, signed: &str) -> Value {
        let subject = json!([{"digest": {"sha256": signed.trim_start_matches("sha256:")}}]);
        let payload = json!({"subject": subject, "predicateType": predicate}).to_string();
        let message = format!("DSSEv1 {} {IN_TOTO} {} {payload}", IN_TOTO.len(), payload.len());
        let signatures = json!([{"sig": base64((self.sign)(message.as_bytes()))}]);
        json!({
            "verificationMaterial": {"publicKey": {"hint": base64(Sha256::digest(&self.der))}},
            "dsseEnvelope": {"payload": base64(payload), "payloadType": IN_TOTO, "signatures": signatures},
        })
    }

    pub fn sign_with_a_bundle(&self, image: &mut Image) {
        attach(image, &self.bundle(SIGNING, &image.digest()));
    }

    pub fn signed_demo(&self) -> Image {
        let mut image = Image::demo();
        self.sign(&mut image);
        image
    }
}

pub fn payload(name: &str, signed: &str) -> Value {
    json!({"optional": null, "critical": {
        "identity": {"docker-reference": name},
        "image": {"docker-manifest-digest": signed},
        "type": "cosign container image signature",
    }})
}

/// Lists a referrer under the fallback tag, as uninformatively as cosign does. Gives its entry.
pub fn attach(image: &mut Image, bundle: &Value) -> Value {
    let layer = image.add("application/vnd.dev.sigstore.bundle.v0.3+json", bundle.to_string());
    let manifest =
        json!({"schemaVersion": 2, "layers": [layer], "subject": {"digest": image.digest()}});
    let mut entry = image.add(MANIFEST, manifest.to_string());
    entry["artifactType"] = "application/vnd.oci.empty.v1+json".into();
    append(image, "", "manifests", entry.clone());
    entry
}

fn append(image: &mut Image, suffix: &str, list: &str, item: Value) {
    let tag = image.digest().replace(':', "-") + suffix;
    let earlier =
        image.tags.get(&tag).map(|descriptor| &image.blobs[descriptor["digest"].as_str().unwrap()]);
    let earlier: Value =
        earlier.map_or(json!({list: []}), |blob| serde_json::from_slice(blob).unwrap());
    let items = earlier[list].as_array().unwrap().iter().cloned().chain([item]);
    let descriptor = match list {
        "manifests" => image.add(INDEX, index(items).to_string()),
        _ => image
            .add(MANIFEST, json!({"schemaVersion": 2, list: items.collect::<Value>()}).to_string()),
    };
    image.tags.insert(tag, descriptor);
}

pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}
