//! The public items, as a controller would use them.

use bundle_unpacker::{
    Change, Error, ErrorKind, Fetcher, Files, PackOptions, PullOptions, Severity, Store,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::json;

use super::api_server::ApiServer;
use crate::support::{Run, Scratch};

fn client(cluster: &ApiServer) -> kube::Client {
    let mut config = kube::Config::new(format!("http://{}", cluster.server.host).parse().unwrap());
    config.default_namespace = "ns".into();
    config.try_into().unwrap()
}

async fn fetch(bundle: &Scratch) -> Files {
    let source = bundle.path().to_str().unwrap().parse().unwrap();
    Fetcher::new(PullOptions::default()).fetch(&source).await.unwrap()
}

#[tokio::test]
async fn a_spawned_task_stores_a_bundle_with_its_own_client_and_fetches_it_again() {
    let (cluster, bundle) = (ApiServer::start(), Scratch::demo());
    let owner = OwnerReference { name: "plan".into(), uid: "1234".into(), ..Default::default() };
    let store = Store::new(client(&cluster), "ns").owner(owner);
    let fetcher = Fetcher::new(PullOptions::default()).client(client(&cluster));
    let reconcile = tokio::spawn(async move {
        let packed = fetch(&bundle).await.check()?.into_bundle()?.pack(PackOptions::default())?;
        assert_eq!(store.write("demo", &packed).await?[0].to_string(), "configmap/demo created");
        assert_eq!(store.write("demo", &packed).await?[0].change, Change::Unchanged);
        let stored = fetcher.fetch(&"configmap:demo".parse()?).await?;
        Ok::<_, Error>(stored.check()?.into_bundle()?.package().to_owned())
    });
    assert_eq!(reconcile.await.unwrap().unwrap(), "demo");
    let stored = cluster.get("ns/configmaps/demo");
    assert_eq!(stored["metadata"]["ownerReferences"][0]["uid"], "1234");
}

#[tokio::test]
async fn the_configmap_is_the_one_that_the_command_prints() {
    let bundle = Scratch::demo();
    let checked = fetch(&bundle).await.check().unwrap();
    let packed = checked.into_bundle().unwrap().pack(PackOptions::default()).unwrap();
    assert_eq!(packed.to_configmaps("Bad/name").unwrap_err().kind, ErrorKind::Usage);
    let mut command = crate::support::unpacker();
    command.args(["unpack", "--configmap=demo", "--dry-run", "-o=json"]).arg(bundle.path());
    assert_eq!(json!(packed.to_configmaps("demo").unwrap()), json!([command.run().json()]));
}

#[tokio::test]
async fn findings_have_a_code_and_a_place_and_an_error_withholds_the_bundle() {
    let bundle = Scratch::demo();
    bundle.write("manifests/broken.yaml", "kind: [");
    let checked = fetch(&bundle).await.check().unwrap();
    let [finding] = checked.findings.as_slice() else { panic!("{:?}", checked.findings) };
    assert_eq!(finding.severity, Severity::Error);
    assert_eq!(finding.code(), "unparsable-manifest");
    assert_eq!((finding.file(), finding.line()), ("manifests/broken.yaml", Some(1)));
    assert_eq!(checked.into_bundle().unwrap_err().kind, ErrorKind::Invalid);
}

#[tokio::test]
async fn a_bundle_that_nearly_fills_its_configmap_is_packed_with_a_warning() {
    let bundle = fetch(&Scratch::demo()).await.check().unwrap().into_bundle().unwrap();
    let mut options = PackOptions::default();
    let roomy = bundle.pack(options).unwrap();
    options.max_size = roomy.size();
    assert_eq!(roomy.findings, []);
    assert_eq!(bundle.pack(options).unwrap().findings[0].code(), "nearly-full");
}

#[tokio::test]
async fn a_store_refuses_other_content_unless_it_is_forced() {
    let cluster = ApiServer::start();
    cluster.put("ns/configmaps/demo", json!({"data": {"theirs": "precious"}}));
    let bundle = fetch(&Scratch::demo()).await.check().unwrap().into_bundle().unwrap();
    let packed = bundle.pack(PackOptions::default()).unwrap();
    let store = Store::new(client(&cluster), "ns");
    assert_eq!(store.write("demo", &packed).await.unwrap_err().kind, ErrorKind::Refused);
    assert_eq!(store.write("../demo", &packed).await.unwrap_err().kind, ErrorKind::Usage);
    let forced = store.force(true);
    forced.clone().dry_run(true).write("demo", &packed).await.unwrap();
    cluster.assert_writes(&[]);
    forced.write("demo", &packed).await.unwrap();
    cluster.assert_writes(&["update ns/configmaps/demo"]);
}

#[tokio::test]
async fn the_store_adds_labels_and_annotations_and_gives_a_reason() {
    let cluster = ApiServer::start();
    let bundle = fetch(&Scratch::demo()).await.check().unwrap().into_bundle().unwrap();
    let packed = bundle.pack(PackOptions::default()).unwrap();
    let store = Store::new(client(&cluster), "ns").label("team", "a").annotation("note", "b");
    store.write("demo", &packed).await.unwrap();
    let metadata = &cluster.get("ns/configmaps/demo")["metadata"];
    assert_eq!(metadata["labels"]["team"], "a");
    assert_eq!(metadata["annotations"]["note"], "b");

    let error = store.label("olm.managed", "no").write("demo", &packed).await.unwrap_err();
    assert_eq!(error.reason, bundle_unpacker::Reason::InvalidArgument);
}
