use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use super::Settings;
use crate::bundle::{Bundle, Rules};
use crate::oci::reference::Reference;
use crate::toolbox::images::{images_of, mentions_in_bundle};
use crate::{Fetcher, PullOptions, Source};

fn settings(json: Value) -> Settings {
    serde_json::from_value(json).unwrap()
}

fn bundle_with_images() -> Bundle {
    let container = |name: &str| {
        let variable = json!({"name": "RELATED_IMAGE_A", "value": format!("{name}/operand")});
        let args = ["--sidecars=a.example/b:1,a.example/c:1"];
        json!({"name": name, "Image": format!("a.example/{name}:1"), "env": [variable], "args": args})
    };
    let pod = json!({
        "initContainers": [container("init")],
        "containers": [container("main")],
        "volumes": [{"name": "v", "image": {"reference": "a.example/volume"}}],
    });
    let deployment = json!({"name": "d", "spec": {"template": {"spec": pod}}});
    let csv = json!({
        "kind": "ClusterServiceVersion",
        "metadata": {"name": "a.v1", "annotations": {"containerImage": "a.example/annotated"}},
        "spec": {
            "relatedImages": [{"image": "busybox"}],
            "install": {"spec": {"deployments": [deployment]}},
        },
    });
    Bundle::of_objects("a", &[csv]).unwrap()
}

fn images(bundle: &Bundle) -> Vec<Reference> {
    let mentions = mentions_in_bundle(bundle).unwrap();
    mentions.into_iter().filter_map(|(_, mention)| mention.image.ok()).collect()
}

fn hosts(bundle: &Bundle) -> BTreeSet<String> {
    images(bundle).into_iter().map(|image| image.host).collect()
}

fn assert_every_image_moves(mut bundle: Bundle) {
    let relocations: Vec<_> =
        hosts(&bundle).iter().map(|host| format!("{host}=mirror.example/all")).collect();
    let mut expected = images(&bundle);
    for image in &mut expected {
        image.host = "mirror.example".into();
        image.repository.insert_str(0, "all/");
    }
    settings(json!({"relocations": relocations})).apply_to(&mut bundle).unwrap();
    assert_eq!(images(&bundle), expected);
}

#[test]
fn every_image_that_is_listed_is_relocated() {
    assert_eq!(images(&bundle_with_images()).len(), 11);
    assert_every_image_moves(bundle_with_images());
}

#[test]
fn the_images_of_shipped_workloads_are_listed_and_relocated() {
    let args = [r#"--config={"a":"a.example\/b:1","b":"${B:-a.example/c:1}"}"#];
    let pod = json!({"spec": {"containers": [{"image": "a.example/a:1", "args": args}]}});
    let job = json!({"spec": {"template": pod}});
    for (api_version, kind, mut object) in [
        ("v1", "Pod", pod.clone()),
        ("v1", "PodTemplate", json!({"template": pod})),
        ("apps/v1", "DaemonSet", job.clone()),
        ("batch/v1", "CronJob", json!({"spec": {"jobTemplate": job}})),
    ] {
        object["apiVersion"] = api_version.into();
        object["kind"] = kind.into();
        object["metadata"] = json!({"name": "a"});
        let bundle = Bundle::of_objects("a", &[object]).unwrap();
        assert_eq!(images_of(&bundle).unwrap().len(), 3, "{kind}");
        assert_every_image_moves(bundle);
    }
}

#[tokio::test]
#[ignore = "needs BUNDLE_CORPUS"]
async fn every_image_of_a_published_bundle_is_relocated() {
    let corpus = Path::new(&std::env::var("BUNDLE_CORPUS").unwrap()).join("bundles");
    let fetcher = Fetcher::new(PullOptions::default());
    let mut count = 0;
    for folder in std::fs::read_dir(corpus).unwrap() {
        let source = Source::directory(folder.unwrap().path());
        let Ok(files) = fetcher.fetch(&source).await else { continue };
        let checked = files.check_without_lint(Rules::Standard).unwrap();
        if let Some(bundle) = checked.bundle {
            assert_every_image_moves(bundle);
            count += 1;
        }
    }
    println!("{count} bundles are relocated");
    assert!(count > 0);
}

#[test]
fn settings_that_change_nothing_leave_every_byte() {
    let original = bundle_with_images();
    let mut bundle = original.clone();
    let idle = json!({"config": {"env": [], "annotations": {}}, "relocations": ["b.io=c.io"]});
    settings(idle).apply_to(&mut bundle).unwrap();
    assert_eq!(bundle.entries, original.entries);
}

#[test]
fn only_what_is_set_is_stored() {
    for stored in [
        json!({}),
        json!({"config": {"nodeSelector": {}}}),
        json!({"config": {"env": [{"name": "A"}]}, "relocations": ["a.example=b.example/c"]}),
    ] {
        assert_eq!(settings(stored.clone()).is_empty(), stored == json!({}));
        assert_eq!(json!(settings(stored.clone())), stored);
    }
}
