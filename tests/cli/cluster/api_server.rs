//! Keeps objects in memory, and answers as an API server with OLM's CRDs and no controllers would.
//!
//! An object's key is `NAMESPACE/RESOURCE/NAME`, where the namespace may be empty.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::server::{Fault, Reply, Request, Server};
use crate::support::unpacker;

/// So small that most lists take several pages.
const PAGE_SIZE: usize = 2;
const DISCOVERED: [(&str, &str); 6] = [
    ("v1", "Namespace"),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
    ("operators.coreos.com/v1alpha1", "ClusterServiceVersion"),
    ("operators.coreos.com/v1alpha1", "InstallPlan"),
    ("operators.coreos.com/v1alpha1", "Subscription"),
    ("operators.coreos.com/v1", "OperatorGroup"),
];

/// Sees each write as `VERB KEY` before it is made, and may give a status code in its place. It does
/// not see dry runs.
type Script = Box<dyn FnMut(&str, &mut Objects) -> Option<u16> + Send>;
type Interlude = Box<dyn FnOnce() + Send>;
pub type Objects = BTreeMap<String, Value>;

#[derive(Default)]
struct State {
    objects: Objects,
    writes: Vec<String>,
    script: Option<Script>,
    /// With the number of requests to let pass first.
    interlude: Option<(usize, Interlude)>,
    unreadable: Vec<String>,
    unserved: Vec<&'static str>,
    mutation: Option<fn(&mut Value)>,
    /// Another group for discovery to list, and the status with which that answers.
    failing_group: Option<u16>,
    rejections: Vec<(String, Value)>,
    uids: usize,
    versions: usize,
}

pub struct ApiServer {
    pub server: Server,
    state: Arc<Mutex<State>>,
    kubeconfig: NamedTempFile,
}

impl ApiServer {
    /// With the namespace `ns`, which the kubeconfig chooses.
    pub fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let server = Server::start(move |request| {
            // Not under the lock, since it may make requests of its own.
            let interlude = shared.lock().unwrap().due_interlude(request);
            if let Some(interlude) = interlude {
                interlude();
            }
            shared.lock().unwrap().answer(request)
        });
        let config = server.kubeconfig(json!({}));
        let kubeconfig = NamedTempFile::new().unwrap();
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        let it = Self { server, state, kubeconfig };
        it.put("/namespaces/ns", json!({}));
        it
    }

    pub fn unpacker(&self, words: &str) -> Command {
        let mut command = unpacker();
        command.env("KUBECONFIG", self.kubeconfig.path()).args(words.split_whitespace());
        command
    }

    pub fn put(&self, key: &str, object: Value) {
        self.state().put(key, object);
    }

    pub fn remove(&self, key: &str) {
        self.state().objects.remove(key).unwrap();
    }

    /// Null if there is none.
    pub fn get(&self, key: &str) -> Value {
        self.state().objects.get(key).cloned().unwrap_or_default()
    }

    pub fn keys(&self, prefix: &str) -> Vec<String> {
        self.state().objects.keys().filter(|key| key.starts_with(prefix)).cloned().collect()
    }

    pub fn script(&self, script: impl FnMut(&str, &mut Objects) -> Option<u16> + Send + 'static) {
        self.state().script = Some(Box::new(script));
    }

    /// Allows `count` more writes, and forbids the rest.
    pub fn cut_off_after(&self, count: usize) {
        let mut allowed = 0..count;
        self.script(move |_, _| allowed.next().is_none().then_some(403));
    }

    /// Answers each write or dry run that begins with `write` with this `Status`.
    pub fn reject(&self, write: &str, status: Value) {
        self.state().rejections.push((write.into(), status));
    }

    /// Lays `fields` over the object, map by map. As in a JSON merge patch, a null removes its key.
    pub fn patch(&self, key: &str, fields: Value) {
        fn merge(base: &mut Value, over: Value) {
            let Value::Object(over) = over else {
                *base = over;
                return;
            };
            for (key, value) in over {
                if !value.is_null() {
                    merge(&mut base[key], value);
                } else if let Some(fields) = base.as_object_mut() {
                    fields.remove(&key);
                }
            }
        }
        let mut object = self.get(key);
        merge(&mut object, fields);
        self.put(key, object);
    }

    /// Changes each object that is sent from now on, as a mutating webhook does.
    pub fn mutate(&self, mutation: fn(&mut Value)) {
        self.state().mutation = Some(mutation);
    }

    /// Gives a call that puts the object there, for an interlude.
    pub fn later(&self, key: &'static str, object: Value) -> impl FnOnce() + Send + use<> {
        let state = self.state.clone();
        move || drop(state.lock().unwrap().put(key, object))
    }

    pub fn forbid_reading(&self, prefix: &str) {
        self.state().unreadable.push(prefix.into());
    }

    /// Answers as a cluster does that lacks the resource's CRD.
    pub fn stop_serving(&self, resource: &'static str) {
        self.state().unserved.push(resource);
    }

    pub fn list_a_group_that_answers(&self, code: u16) {
        self.state().failing_group = Some(code);
    }

    /// Lets `count` requests pass, and holds the next while `interlude` runs.
    pub fn pause_after(&self, count: usize, interlude: impl FnOnce() + Send + 'static) {
        self.state().interlude = Some((count, Box::new(interlude)));
    }

    /// The writes since the last call, a line for each.
    pub fn take_writes(&self) -> Vec<String> {
        std::mem::take(&mut self.state().writes)
    }

    /// Each line must begin with the one that is expected, so that a test may leave out a hash.
    #[track_caller]
    pub fn assert_writes(&self, expected: &[&str]) {
        let writes = self.take_writes();
        let agree = writes.iter().zip(expected).all(|(write, start)| write.starts_with(start));
        assert!(agree && writes.len() == expected.len(), "{writes:#?}");
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl State {
    /// The many looks for parts past the sixth would only make a test slow.
    fn due_interlude(&mut self, request: &Request) -> Option<Interlude> {
        let part = request.path.rsplit_once("-part-").and_then(|(_, it)| it.parse::<u8>().ok());
        let (count, interlude) =
            self.interlude.take_if(|_| part.is_none_or(|number| number <= 6))?;
        if count == 0 {
            return Some(interlude);
        }
        self.interlude = Some((count - 1, interlude));
        None
    }

    fn answer(&mut self, request: &Request) -> Reply {
        let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
        let query: BTreeMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
        let option = |name: &str| query.get(name).map_or("", |value| value);
        let segments: Vec<_> = path.split('/').collect();
        let (namespace, resource, name) = match segments.as_slice() {
            ["", "apis"] if self.failing_group.is_some() => {
                let group = json!({"name": "failing", "versions": [{"version": "v1"}]});
                return success(&json!({"groups": [group]}));
            }
            ["", "apis", "failing", _] => return failure(self.failing_group.unwrap()),
            ["", "api", version] => return discovery(version),
            ["", "apis", group, version] => return discovery(&format!("{group}/{version}")),
            ["", "api", _, rest @ ..] | ["", "apis", _, _, rest @ ..] => match rest {
                ["namespaces", namespace, resource, name @ ..] => (*namespace, resource, name),
                [resource, name @ ..] => ("", resource, name),
                [] => return failure(404),
            },
            _ => return failure(404),
        };
        if self.unserved.contains(resource) {
            return Reply::new(404, "404 page not found");
        }
        let body: Value = serde_json::from_str(&request.body).unwrap_or_default();
        let given = &body["metadata"];
        let generated =
            given["generateName"].as_str().map(|prefix| format!("{prefix}{}", self.uids));
        let named = given["name"].as_str().or(generated.as_deref()).map(str::to_owned);
        let Some(name) = name.first().copied().or(named.as_deref()) else {
            return match option("watch") {
                "" => self.list(namespace, resource, option),
                _ => Reply::new(200, " ").fault(Fault::Stall),
            };
        };
        let key = format!("{namespace}/{resource}/{name}");
        let verb = match request.method.as_str() {
            "GET" if self.unreadable.iter().any(|prefix| key.starts_with(prefix)) => {
                return failure(403);
            }
            "GET" => return self.objects.get(&key).map_or(failure(404), success),
            "POST" => "create",
            "PUT" if path.ends_with("/status") => "update status of",
            "PUT" => "update",
            _ => "delete",
        };
        let is_dry_run = option("dryRun") == "All" || body["dryRun"] == json!(["All"]);
        self.write(verb, &key, body, is_dry_run)
    }

    fn write(&mut self, verb: &str, key: &str, mut body: Value, is_dry_run: bool) -> Reply {
        let line = format!("{verb} {key}");
        if let Some((_, status)) = self.rejections.iter().find(|(it, _)| line.starts_with(it)) {
            return Reply::new(status["code"].as_u64().unwrap() as u16, status.to_string());
        }
        let script = if is_dry_run { None } else { self.script.as_mut() };
        if let Some(code) = script.and_then(|script| script(&line, &mut self.objects)) {
            return failure(code);
        }
        let uid = self.objects.get(key).map(|object| &object["metadata"]["uid"]);
        let meant = Some(&body["preconditions"]["uid"]).filter(|uid| !uid.is_null());
        let version = self.objects.get(key).map(|object| &object["metadata"]["resourceVersion"]);
        let seen =
            [&body["preconditions"], &body["metadata"]].map(|holder| &holder["resourceVersion"]);
        let is_stale = seen.iter().any(|seen| !seen.is_null() && Some(*seen) != version);
        match (verb, uid) {
            ("create", Some(_)) => return refusal(409, "it already exists"),
            ("create", None) => {}
            (_, None) => return failure(404),
            _ if meant.is_some() && meant != uid => return refusal(409, "the UID differs"),
            _ if is_stale => return refusal(409, "the object has been modified"),
            _ => {}
        }
        if let Some(mutation) = self.mutation {
            mutation(&mut body);
        }
        if is_dry_run {
            return success(&body);
        }
        self.writes.push(line);
        match verb {
            "delete" => success(&self.objects.remove(key).unwrap()),
            _ => success(&self.put(key, body)),
        }
    }

    fn put(&mut self, key: &str, mut object: Value) -> Value {
        let [namespace, _, name] = split(key);
        let metadata = &mut object["metadata"];
        metadata["name"] = name.into();
        if !namespace.is_empty() {
            metadata["namespace"] = namespace.into();
        }
        if metadata["uid"].is_null() {
            self.uids += 1;
            metadata["uid"] = format!("uid-{}", self.uids).into();
        }
        self.versions += 1;
        metadata["resourceVersion"] = self.versions.to_string().into();
        self.objects.insert(key.into(), object.clone());
        object
    }

    fn list<'a>(&self, namespace: &str, resource: &str, option: impl Fn(&str) -> &'a str) -> Reply {
        let selected = self.objects.iter().filter(|(key, object)| {
            let [its_namespace, its_resource, _] = split(key);
            let label = |key: &str| object["metadata"]["labels"][key].as_str();
            let field = |path: &str| path.split('.').fold(*object, |it, key| &it[key]).as_str();
            its_resource == resource
                && [its_namespace, ""].contains(&namespace)
                && selects(option("labelSelector"), label)
                && selects(option("fieldSelector"), field)
        });
        let all: Vec<_> = selected.map(|(_, object)| object).collect();
        let start: usize = option("continue").parse().unwrap_or(0);
        let end = if option("limit").is_empty() { all.len() } else { start + PAGE_SIZE };
        let token = (end < all.len()).then(|| end.to_string());
        let items = &all[start..end.min(all.len())];
        success(&json!({"metadata": {"resourceVersion": "1", "continue": token}, "items": items}))
    }
}

fn selects<'a>(selector: &str, value: impl Fn(&str) -> Option<&'a str>) -> bool {
    selector.split_terminator(',').all(|term| {
        match (term.split_once('='), term.strip_prefix('!')) {
            (Some((key, wanted)), _) => value(key) == Some(wanted),
            (None, Some(key)) => value(key).is_none(),
            (None, None) => value(term).is_some(),
        }
    })
}

fn split(key: &str) -> [&str; 3] {
    key.split('/').collect::<Vec<_>>().try_into().unwrap()
}

fn discovery(api_version: &str) -> Reply {
    let namespaced = api_version.starts_with("operators.");
    let kinds = DISCOVERED.iter().filter(|(its, _)| *its == api_version).map(|(_, kind)| kind);
    let resources = kinds.map(
        |kind| json!({"name": kind.to_lowercase() + "s", "kind": kind, "namespaced": namespaced}),
    );
    success(&json!({"resources": resources.collect::<Vec<_>>()}))
}

fn success(body: &Value) -> Reply {
    Reply::new(200, body.to_string())
}

fn failure(code: u16) -> Reply {
    refusal(code, "scripted")
}

fn refusal(code: u16, message: &str) -> Reply {
    let reason = http::StatusCode::from_u16(code).unwrap().canonical_reason().unwrap();
    let status = json!({
        "kind": "Status",
        "status": "Failure",
        "code": code,
        "reason": reason.replace(' ', ""),
        "message": message,
        // A 404 that names no object says that the whole kind is not served.
        "details": {"name": "it"},
    });
    Reply::new(code, status.to_string())
}
