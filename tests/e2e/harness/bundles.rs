//! Bundles of any size, made from the demo, and the way back from a ConfigMap.

use std::collections::BTreeMap;

use super::{Namespace, manifests_of, unpacker};
use crate::support::{Ran, Run, Scratch};

/// The demo, and `count` more CRDs that each take about `bytes` in a gzipped ConfigMap. All the
/// content of those differs from one `seed` to the next.
pub fn demo_with_crds(count: usize, bytes: usize, seed: u64) -> Scratch {
    let (bundle, mut random) = (Scratch::demo(), fastrand::Rng::with_seed(seed));
    let template = bundle.read("manifests/greetings.crd.yaml");
    for index in 0..count {
        let noise: String = std::iter::repeat_with(|| random.alphanumeric()).take(bytes).collect();
        let crd = template.replace("demo.example.com", &format!("demo{index}.example.com"));
        let described = format!("{crd}                  description: x{noise}\n");
        bundle.write(&format!("manifests/extra-{index}.crd.yaml"), described);
    }
    bundle
}

/// The flags under which [`bundle_in_parts`] takes a ConfigMap for each two CRDs.
pub const SMALL_PARTS: [&str; 3] = ["--split", "--max-size=28000", "--encoding=gzip"];

pub fn bundle_in_parts(crds: usize, seed: u64) -> Scratch {
    demo_with_crds(crds, 10_000, seed)
}

/// The manifests that our reader gives for a stored bundle, or how it refused.
pub fn read_back(namespace: &Namespace, name: &str) -> Result<BTreeMap<String, Vec<u8>>, Ran> {
    let folder = tempfile::tempdir().unwrap();
    let source = format!("configmap:{}/{name}", namespace.name);
    let ran = unpacker(["unpack", &source, "--output-dir"]).arg(folder.path()).run();
    if ran.code == Some(0) { Ok(manifests_of(folder.path())) } else { Err(ran) }
}
