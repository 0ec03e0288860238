//! `launch --dry-run`, which shows all that a launch would create.

use std::io::{Seek, Write};
use std::process::Command;

use serde_json::{Value, json};

use crate::pull::signatures::signer::Signer;
use crate::support::{Run, Scratch, unpacker};

const IMAGE: &str = "registry.example/team/demo:v1";
const UNPACKER: &str = "registry.example/bundle-unpacker:v1";

fn launch(arguments: &[&str]) -> Command {
    let mut command = unpacker();
    command.args(["launch", "--install-plan=plan", "--install-plan-uid=1234", "-n", "operators"]);
    command.args(["--unpacker-image", UNPACKER, "--dry-run"]).args(arguments);
    command
}

struct Printed(Vec<Value>);

impl Printed {
    fn by(command: &mut Command) -> Self {
        let list = command.args(["-o", "json"]).run().exits(0).json();
        assert_eq!(list["kind"], "List");
        Self(list["items"].as_array().unwrap().clone())
    }

    fn with(flags: &[&str]) -> Self {
        Self::by(launch(&[IMAGE]).args(flags))
    }

    fn the(&self, kind: &str) -> &Value {
        self.0.iter().find(|object| object["kind"] == kind).unwrap()
    }

    fn pod(&self) -> &Value {
        &self.the("Job")["spec"]["template"]["spec"]
    }

    fn container(&self) -> &Value {
        &self.pod()["containers"][0]
    }

    #[track_caller]
    fn passes(&self, argument: &str) {
        let arguments = self.container()["args"].as_array().unwrap();
        assert!(arguments.contains(&argument.into()), "no {argument} in {arguments:?}");
    }
}

#[test]
fn the_objects_for_one_bundle() {
    insta::assert_snapshot!(launch(&[IMAGE]).run().exits(0).stdout);
}

/// Users' clusters hold these values. With others, the next launch would replace their objects.
#[test]
fn the_spec_hash_and_the_names_are_those_of_earlier_releases() {
    let flags = [
        "--toleration=a=b:NoSchedule,c",
        "--node-selector=x=y",
        "--priority-class=high",
        "--split",
        "--pull-secret=own",
        "--pull-secret=other/copied",
        "--ca-file=tests/fixtures/tls/ca.pem",
        "--https-proxy=http://user:word@proxy.example",
    ];
    for (method, hash) in [
        ("job", "6fef2dd56b50eb8f"),
        ("image-volume", "2cb1affc1eb852c9"),
        ("init-container", "3ef42d1161c07bb8"),
    ] {
        let printed = Printed::by(launch(&[IMAGE, "--pull-by", method]).args(flags));
        let metadata = &printed.the("Job")["metadata"];
        assert_eq!(metadata["annotations"]["bundle-unpacker/spec-hash"], hash, "{method}");
        assert_eq!(metadata["name"], "plan-demo-19c868add2");
        assert_eq!(printed.pod()["imagePullSecrets"][1]["name"], "plan-copied-4b3a90b1ed");
    }

    let printed = Printed::with(&flags);
    assert_eq!(printed.the("ConfigMap")["metadata"]["name"], "plan-settings-20b9b6e26f");
    let proxy = &printed.container()["env"][0]["valueFrom"]["secretKeyRef"];
    assert_eq!(proxy["name"], "plan-proxy-ddbda23857");
}

#[test]
fn each_bundle_gets_its_own_objects_once_however_it_is_spelled() {
    let printed = Printed::with(&[&format!("docker://{IMAGE}"), "registry.example/team/demo:v2"]);
    let kinds: Vec<_> = printed.0.iter().map(|object| object["kind"].clone()).collect();
    assert_eq!(kinds, ["ServiceAccount", "Role", "RoleBinding", "Job"].repeat(2));
    assert_ne!(printed.0[0]["metadata"]["name"], printed.0[4]["metadata"]["name"]);
}

#[test]
fn names_are_legal_label_values_at_any_length() {
    let printed = Printed::by(&mut launch(&[&format!("a.example/{}:v1", "b_c".repeat(70))]));
    let name = printed.the("Job")["metadata"]["name"].as_str().unwrap();
    assert!(name.len() <= 63 && !name.contains('_'), "{name}");
}

#[test]
fn every_rule_but_a_bare_create_names_its_objects() {
    let printed = Printed::with(&["--split", "--pull-secret=login"]);
    let rules = printed.the("Role")["rules"].as_array().unwrap();
    let unnamed: Vec<_> = rules.iter().filter(|rule| rule["resourceNames"].is_null()).collect();
    assert_eq!(
        unnamed,
        [&json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["create"]})]
    );
    assert_eq!(rules.len(), 5);
    assert_eq!(rules[3]["resourceNames"], json!(["plan"]));
    assert_eq!(rules[4]["resourceNames"], json!(["login"]));
}

#[test]
fn flags_reach_the_pod() {
    let flags = [
        "--encoding=compact",
        "--max-size=900000",
        "--split",
        "--plain-http=a.example",
        "--insecure-skip-tls-verify=b.example",
        "--mirror=registry.example=c.example/cache",
        "--mirror-only",
        "--pull-secret=login",
    ];
    let printed = Printed::with(&flags);
    for flag in &flags {
        printed.passes(flag);
    }
    assert_eq!(printed.pod()["imagePullSecrets"], json!([{"name": "login"}]));
}

#[test]
fn placement_is_passed_on() {
    let printed = Printed::with(&[
        "--node-selector=pool=infra",
        "--toleration=infra=yes:NoSchedule,spot",
        "--priority-class=high",
    ]);
    assert_eq!(
        printed.pod()["nodeSelector"],
        json!({"kubernetes.io/os": "linux", "pool": "infra"})
    );
    let tolerations = json!([
        {"key": "infra", "operator": "Equal", "value": "yes", "effect": "NoSchedule"},
        {"key": "spot", "operator": "Exists"},
    ]);
    assert_eq!(printed.pod()["tolerations"], tolerations);
    assert_eq!(printed.pod()["priorityClassName"], "high");
}

#[test]
fn the_hash_follows_all_that_the_job_is_given() {
    let files = Scratch::demo();
    let conf = format!("--registries-conf={}", files.path().join("registries.conf").display());
    let hash = |flags: &[&str]| Printed::with(flags).the("Job")["metadata"]["annotations"].clone();
    assert_eq!(hash(&[]), hash(&["--parallel=9", "--timeout=1m"]));
    assert_ne!(hash(&[]), hash(&["--split"]));
    files.write("registries.conf", "# one\n");
    let before = hash(&[&conf]);
    files.write("registries.conf", "# two\n");
    assert_ne!(before, hash(&[&conf]));
}

#[test]
fn local_files_are_mounted_without_a_private_key() {
    let certificate = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    let key = "-----BEGIN PRIVATE KEY-----\nBBBB\n-----END PRIVATE KEY-----\n";
    let files = Scratch::demo();
    files.write("both.pem", format!("{key}{certificate}")).write("mirrors", "# none\n");
    let mut command = launch(&[IMAGE, "--ca-file=both.pem", "--registries-conf=mirrors"]);
    let printed = Printed::by(command.current_dir(files.path()));
    let settings = printed.the("ConfigMap");
    assert_eq!(settings["data"], json!({"ca.crt": certificate, "registries.conf": "# none\n"}));
    assert_eq!(printed.pod()["volumes"][0]["configMap"]["name"], settings["metadata"]["name"]);
    let folder = printed.container()["volumeMounts"][0]["mountPath"].as_str().unwrap();
    printed.passes(&format!("--ca-file={folder}/ca.crt"));
    printed.passes(&format!("--registries-conf={folder}/registries.conf"));
}

#[test]
fn no_login_is_printed() {
    let files = Scratch::demo();
    files.write(
        "auth.json",
        r#"{"auths": {"registry.example": {"username": "u", "password": "hunter2"}}}"#,
    );
    let mut command = launch(&[IMAGE, "--auth-file=auth.json", "--pull-secret=other/login", "-v"]);
    command.current_dir(files.path()).arg("--https-proxy=http://u:hunter2@proxy.example:3128");
    let ran = command.run().exits(0).prints("secretKeyRef");
    assert_eq!(ran.stderr.matches("is not printed").count(), 3, "{ran:?}");
    assert!(!format!("{ran:?}").contains("hunter2") && !ran.stdout.contains("kind: Secret"));
}

#[test]
fn the_shells_proxy_is_passed_on_without_its_password_or_not_at_all() {
    for variable in ["HTTPS_PROXY", "https_proxy", "ALL_PROXY"] {
        let mut command = launch(&[IMAGE]);
        command.env(variable, "u:hunter2@proxy.example:3128");
        let ran = command.run().exits(0).never_shows("hunter2").never_shows("secretKeyRef");
        ran.prints("http://proxy.example:3128").says("pass --https-proxy");
    }
    let mut command = launch(&[IMAGE]);
    command.env("HTTPS_PROXY", "u:hunter2").run().exits(2).never_shows("hunter2");
    command.arg("--https-proxy=").run().exits(0).never_shows("hunter2");
}

#[test]
fn proxies_reach_the_pod_but_never_stand_before_its_api_server() {
    let environment = |flags: &[&str], proxy| {
        let mut command = launch(&[IMAGE]);
        command.args(flags).env("HTTPS_PROXY", proxy).env("no_proxy", ".internal");
        Printed::by(&mut command).container()["env"].clone()
    };
    let expected = json!([
        {"name": "HTTPS_PROXY", "value": "http://proxy.example:3128"},
        {"name": "NO_PROXY", "value": ".internal,$(KUBERNETES_SERVICE_HOST)"},
    ]);
    assert_eq!(environment(&[], "http://proxy.example:3128"), expected);
    assert_eq!(
        environment(&["--https-proxy=http://proxy.example:3128"], "other.example"),
        expected
    );
    assert_eq!(environment(&["--https-proxy="], "http://proxy.example:3128"), Value::Null);
    assert_eq!(environment(&[], "http://127.0.0.1:3128"), Value::Null);
}

#[test]
fn the_proxy_variables_mean_to_a_job_what_they_mean_to_a_pull() {
    let proxies = |variables: &[(&str, &str)]| {
        let printed = Printed::by(launch(&[IMAGE]).envs(variables.iter().copied()));
        [0, 1].map(|index| printed.container()["env"][index]["value"].as_str().map(str::to_owned))
    };
    let variables =
        [("HTTPS_PROXY", ""), ("https_proxy", "a.example:1"), ("ALL_PROXY", "b.example:1")];
    assert_eq!(proxies(&variables).map(Option::unwrap), ["a.example:1", "b.example:1"]);
    assert_eq!(proxies(&[("ALL_PROXY", "socks5://b.example:1")]), [None, None]);
}

#[test]
fn an_image_volume_keeps_the_pod_to_one_container() {
    let printed = Printed::with(&["--pull-by=image-volume", "--pull-secret=login"]);
    assert_eq!(
        printed.pod()["volumes"][0]["image"],
        json!({"reference": IMAGE, "pullPolicy": "Always"})
    );
    assert_eq!(printed.container()["image"], UNPACKER);
    assert_eq!(printed.pod()["initContainers"], Value::Null);
    printed.passes(&format!("--source-image={IMAGE}"));
    assert!(!printed.the("Role").to_string().contains("secrets"));
}

#[test]
fn with_no_cluster_to_ask_the_node_gets_the_form_that_works_everywhere() {
    let printed = Printed::with(&["--pull-by=node"]);
    assert_eq!(printed.pod()["initContainers"][0]["image"], UNPACKER);
    assert_eq!(printed.pod()["initContainers"][1]["image"], IMAGE);
}

#[test]
fn the_container_of_the_bundles_image_has_no_token_and_ours_does_the_rest() {
    let printed = Printed::with(&["--pull-by=init-container", "--pull-secret=login"]);
    assert_eq!(printed.pod()["automountServiceAccountToken"], false);
    assert_eq!(printed.container()["image"], UNPACKER);
    let (copier, volumes) = (&printed.pod()["initContainers"][1], &printed.pod()["volumes"]);
    assert_eq!(copier["image"], IMAGE);
    for mount in copier["volumeMounts"].as_array().unwrap() {
        let volume = volumes.as_array().unwrap().iter().find(|v| v["name"] == mount["name"]);
        assert!(volume.unwrap()["emptyDir"].is_object(), "{mount}");
    }
    let mounts = printed.container()["volumeMounts"].as_array().unwrap();
    assert!(mounts.iter().all(|mount| mount["readOnly"] == true && mount["name"] != "tool"));
}

#[test]
fn copy_self_makes_a_program_that_runs() {
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("copy");
    unpacker().arg("copy-self").arg(&copy).run().exits(0);
    Command::new(copy).arg("--version").run().exits(0).prints("bundle-unpacker");
}

#[test]
fn slips_are_wrong_usage() {
    launch(&["./tests/fixtures/demo"]).run().exits(2).says("is not in a registry");
    for (flag, words) in [
        ("--toleration=a:Never", "NoSchedule"),
        ("--node-selector=a", "KEY=VALUE"),
        ("--node-selector=a b=c", "letters, digits"),
        ("--node-selector=a/b/c=d", "letters, digits"),
        ("--toleration=a=b c:NoSchedule", "letters, digits"),
        ("--parallel=0", "1 or more"),
        ("--job-timeout=0s", "90s"),
        ("--auth-file=absent", "absent"),
        ("--mirror=nonsense", "PREFIX=MIRROR"),
    ] {
        launch(&[IMAGE, flag]).run().exits(2).says(words);
    }
}

#[test]
fn drop_in_files_and_mirror_sets_reach_the_job_in_their_order() {
    let folder = Scratch::demo();
    folder.write("conf", "# main").write("conf.d/a.conf", "# later");
    let rules = json!([{"source": "registry.example", "mirrors": ["mirror.example"]}]);
    let set =
        json!({"kind": "ImageTagMirrorSet", "spec": {"imageTagMirrors": rules}, "status": {}});
    folder.write("set", set.to_string());
    let mut command = launch(&[IMAGE, "--registries-conf=conf", "--mirror-sets=set"]);
    let printed = Printed::by(command.current_dir(folder.path()));
    printed.passes("--registries-conf=/etc/bundle-unpacker");
    printed.passes("--mirror-sets=/etc/bundle-unpacker/mirror-sets.json");
    let files = &printed.the("ConfigMap")["data"];
    assert_eq!([&files["0000.conf"], &files["0001.conf"]], ["# main", "# later"]);
    assert!(files["mirror-sets.json"].as_str().unwrap().contains(&rules.to_string()));
}

#[test]
fn a_blocked_image_gets_no_job_whoever_would_pull_it() {
    let folder = Scratch::demo();
    folder.write("conf", "[[registry]]\nlocation = 'registry.example'\nblocked = true\n");
    for method in ["job", "node", "image-volume", "init-container"] {
        let mut command = launch(&[IMAGE, "--registries-conf=conf", "--pull-by", method]);
        command.current_dir(folder.path()).run().exits(5).says("it is blocked by");
        command.arg("--mirror=registry.example=mirror.example").run().exits(0);
    }
}

#[test]
fn mirror_only_needs_a_mirror_and_a_job_that_pulls() {
    launch(&[IMAGE, "--mirror-only"]).run().exits(5).says("it is blocked by --mirror-only");
    for method in ["node", "image-volume", "init-container"] {
        let flags = ["--mirror=registry.example=mirror.example", "--mirror-only"];
        launch(&[IMAGE, "--pull-by", method]).args(flags).run().exits(2).says("the node pulls");
    }
}

#[test]
fn a_job_that_verifies_gets_the_signature_repository_and_its_login() {
    let (signer, files) = (Signer::new(), Scratch::demo());
    files.write("auth.json", r#"{"auths": {"s.example": {"username": "u", "password": "p"}}}"#);
    let print = |flags: &[&str]| {
        let mut command = launch(&[IMAGE, "--auth-file=auth.json"]);
        command.current_dir(files.path()).env("COSIGN_REPOSITORY", "s.example/all");
        Printed::by(command.args(flags))
    };
    let verifying = print(&[&signer.flag()]);
    let variable = json!({"name": "COSIGN_REPOSITORY", "value": "s.example/all"});
    assert_eq!(verifying.container()["env"], json!([variable]));
    assert!(verifying.pod()["imagePullSecrets"][0].is_object());
    assert_eq!(print(&[]).pod(), Printed::with(&[]).pod());
}

#[test]
fn kubernetes_expands_no_variable_in_what_was_typed() {
    let flags =
        ["--mirror=a.example=b.example/$(HOME)", "--https-proxy=p.example/$(A)", "--no-proxy=$(B)"];
    let container = Printed::with(&flags).container().to_string();
    assert_eq!(
        ["$$(HOME)", "$$(A)", "$$(B),$(KUBERNETES"].map(|text| container.contains(text)),
        [true; 3]
    );
}

#[test]
fn the_job_gets_the_keys_and_a_policy_that_names_no_file() {
    let (signer, files) = (Signer::new(), Scratch::demo());
    let signed = |key| json!([{"type": "sigstoreSigned", "keyPath": key}]);
    let scopes = json!({"registry.example": signed(signer.file.path()), "b.example": signed("/absent".as_ref())});
    files.write(
        "policy",
        json!({"default": [{"type": "reject"}], "transports": {"docker": scopes}}).to_string(),
    );
    let policy = format!("--signature-policy={}/policy", files.path().display());
    let printed = Printed::with(&[&signer.flag(), &policy]);
    printed.passes("--verify-key=/etc/bundle-unpacker/keys.pub");
    printed.passes("--signature-policy=/etc/bundle-unpacker/policy.json");
    let data = &printed.the("ConfigMap")["data"];
    assert_eq!(
        data["keys.pub"].as_str().unwrap().replace('\n', ""),
        signer.pem().replace('\n', "")
    );
    let given: Value = serde_json::from_str(data["policy.json"].as_str().unwrap()).unwrap();
    assert!(given["transports"]["docker"]["registry.example"][0]["keyDatas"][0].is_string());
    assert_eq!(given["transports"]["docker"]["b.example"], json!([{"type": "reject"}]));
    launch(&["c.example/demo", &policy]).run().exits(5).says("default rejects it");
}

#[test]
fn a_node_is_given_the_digest_that_was_verified() {
    let signer = Signer::new();
    let (digest, server) = (signer.signed_demo().digest(), signer.signed_demo().serve());
    let print = |flags: &[&str]| {
        Printed::by(launch(&[&server.image(), "--plain-http", &server.host]).args(flags))
    };
    let pinned = format!("{}@{digest}", server.image());
    let mounting = print(&["--pull-by=image-volume", &signer.flag()]);
    assert_eq!(mounting.pod()["volumes"][0]["image"]["reference"], pinned);
    let running = print(&["--pull-by=init-container", &signer.flag()]);
    assert_eq!(running.pod()["initContainers"][1]["image"], pinned);
    running.passes(&format!("--source-verified-key={}", signer.fingerprint()));
    assert_eq!(running.the("Job")["metadata"]["name"], print(&[]).the("Job")["metadata"]["name"]);
    assert_eq!(server.asked("/blobs/").len(), 2, "only the signature, for each of the two");
}

fn with_config(config: impl AsRef<[u8]>, flags: &[&str]) -> Command {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(config.as_ref()).unwrap();
    file.rewind().unwrap();
    let mut command = launch(&[IMAGE, "--config=/dev/stdin"]);
    command.args(flags).stdin(file);
    command
}

const CONFIG: &str = include_str!("../fixtures/config.yaml");

#[test]
fn each_field_of_a_config_reaches_the_pod_and_the_flags_come_on_top() {
    let flags = ["--node-selector=pool=flag", "--annotation=owner=flag", "--toleration=flag"];
    let printed = Printed::by(with_config(CONFIG, &flags).arg("--pull-by=init-container"));
    let (pod, container) = (printed.pod(), printed.container());
    let resources =
        json!({"requests": {"cpu": "0.05"}, "limits": {"cpu": "500m", "memory": "320Mi"}});
    assert_eq!(container["resources"], resources);
    assert_eq!(container["env"], json!([{"name": "SSL_CERT_DIR", "value": "/trust"}]));
    assert_eq!(container["envFrom"], json!([{"secretRef": {"name": "proxy"}}]));
    assert_eq!(container["volumeMounts"][2]["mountPath"], "/trust");
    assert_eq!(pod["volumes"][3]["configMap"], json!({"name": "trust", "defaultMode": 0o444}));
    assert_eq!(
        pod["nodeSelector"],
        json!({"kubernetes.io/os": "linux", "pool": "flag", "zone": "a"})
    );
    assert_eq!([&pod["tolerations"][0]["key"], &pod["tolerations"][1]["key"]], ["flag", "infra"]);
    assert!(pod["affinity"]["nodeAffinity"].is_object());
    for init in pod["initContainers"].as_array().unwrap() {
        assert_eq!(init["resources"], resources);
        // The bundle's image must not be handed the user's secrets.
        assert!(!init.to_string().contains("trust") && init["envFrom"].is_null(), "{init}");
    }
    let job = printed.the("Job");
    let annotations = json!({"owner": "flag", "linkerd.io/inject": "enabled"});
    assert_eq!(job["spec"]["template"]["metadata"]["annotations"], annotations);
    assert_eq!(job["metadata"]["annotations"]["linkerd.io/inject"], "enabled");
}

#[test]
fn a_config_means_the_same_however_it_was_saved() {
    let printed = |config: Vec<u8>| with_config(config, &[]).run().exits(0).stdout;
    let windows = format!("\u{feff}# Ours\n---\n{CONFIG}\n---\n").replace('\n', "\r\n");
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let expected = printed(CONFIG.into());
    assert_eq!(printed(windows.into()), expected);
    assert_eq!(printed(utf16), expected);
    let json = "{\n\t\"resources\": {\"limits\": {\"cpu\": 2}}, \"env\": null\n}";
    assert_eq!(printed(json.into()), printed("resources: {limits: {cpu: '2'}}".into()));
}

#[test]
fn a_proxy_in_a_config_does_not_take_the_requests_to_the_api_server() {
    let proxy = "env:\n- {name: HTTPS_PROXY, value: 'http://proxy.example'}\n";
    with_config(proxy, &[]).run().exits(0).prints("$(KUBERNETES_SERVICE_HOST)");
    let with_list = format!("{proxy}- {{name: NO_PROXY, value: a.example}}\n");
    with_config(&with_list, &[]).run().exits(0).prints("a.example,$(KUBERNETES_SERVICE_HOST)");
}

#[test]
fn a_mistake_in_a_config_is_named_with_its_line() {
    for (config, words) in [
        ("# a\nresource: {}", "line 2: resource is not a known field; did you mean resources?"),
        ("resources:\n  Limits: {}", "line 2: resources.Limits is not a known field"),
        ("volumes:\n- name: a\n  secret:\n    name: b", "line 4: volumes[0].secret.name is not"),
        ("resources:\n  limits:\n    memory: 1GB", "line 3: resources.limits.memory is a string"),
        ("env:\n- name: A\n  value: 424242", "line 3: env[0].value is a number, but must be a"),
        ("nodeSelector:\n  a: yes", "line 2: nodeSelector.a is a boolean"),
        ("env:\n  A: b", "line 2: env is a map, but must be a list"),
        ("env:\n- name: A\n- value: b", "line 3: env[1] needs name"),
        ("env: []\nenv: []", "line 2: env is given twice"),
        ("env: []\n---\nenv: []", "a second document"),
        ("env: [\n", "line "),
        ("spec:\n  config: {}", "give only what is under spec.config"),
        ("annotations: {bundle-unpacker/tag-digest: a}", "sets it"),
        ("volumes: [{name: bundle, emptyDir: {}}]", "the pod's own volume bundle"),
        ("volumeMounts: [{name: token, mountPath: /a}]", "the pod's own volume token"),
        ("volumeMounts: [{name: a, mountPath: /bundle/manifests}]", "the pod's own folder /bundle"),
    ] {
        with_config(config, &["--pull-by=node"]).run().exits(2).says(words).never_shows("424242");
    }
}

#[test]
fn labels_and_annotations_reach_each_object_and_may_undo_the_opt_out() {
    let flags = [
        "--label=team=a,sidecar.istio.io/inject=true",
        "--annotation=note=b,$(HOME)\nc",
        "--ca-file=./tests/fixtures/tls/ca.pem",
    ];
    let printed = Printed::with(&flags);
    for object in printed.0.iter().chain([&printed.the("Job")["spec"]["template"]]) {
        assert_eq!(object["metadata"]["labels"]["team"], "a");
        assert_eq!(object["metadata"]["labels"]["sidecar.istio.io/inject"], "true");
        assert_eq!(object["metadata"]["annotations"]["note"], "b,$(HOME)\nc");
    }
    printed.passes("--label=team=a");
    printed.passes("--annotation=note=b,$$(HOME)\nc");
}

#[test]
fn each_container_logs_as_launch_does_and_that_is_no_reason_for_another_job() {
    let json = Printed::with(&["--pull-by=init-container", "--log-format=json"]);
    let inits = json.pod()["initContainers"].as_array().unwrap();
    for container in inits.iter().chain([json.container()]) {
        assert_eq!(container["args"].as_array().unwrap().last().unwrap(), "--log-format=json");
    }
    let text = Printed::with(&["--pull-by=init-container"]);
    assert_eq!(json.the("Job")["metadata"], text.the("Job")["metadata"]);
}
