//! `diff`'s privilege lines beside the rights that OLM really gives.
//!
//! Each seed makes a small family of versions that differ by an edit or two. Each version is
//! installed by itself, and the API server lists the rights of its pods and of some bystanders, as
//! it does for `kubectl auth can-i --list`. Every two versions of the family are then one upgrade.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::install::RBAC;
use super::olm;
use crate::harness::{
    Feed, Namespace, eventually, eventually_ok, kubectl, seeds, unique, unpacker,
};
use crate::install::demo::IMAGE;
use crate::support::{Run, Scratch};

/// Each takes about twenty seconds.
const FAMILIES: u64 = 3;
const VERSIONS: usize = 5;
const MODES: [&str; 3] = ["OwnNamespace", "SingleNamespace", "AllNamespaces"];
const USER_ROLES: [&str; 3] = ["view", "edit", "admin"];
/// The index of `default` among a version's accounts.
const DEFAULT: usize = 3;

#[derive(Clone, Debug)]
struct Version {
    accounts: [String; 4],
    /// The name of each Deployment, and the index of its account.
    pods: [(String, usize); 2],
    grants: Vec<Grant>,
    /// The index of the pod that serves a webhook.
    server: Option<usize>,
    owns_foreign_crd: bool,
}

#[derive(Clone, Debug)]
struct Grant {
    account: usize,
    way: Way,
    group: &'static str,
    resource: &'static str,
    verb: &'static str,
}

#[derive(Clone, Copy, Debug)]
enum Way {
    Permissions,
    ClusterPermissions,
    /// A shipped role of this kind, with a binding for the subject of this kind.
    Shipped(&'static str, &'static str),
    /// A ClusterRoleBinding to one of Kubernetes' roles.
    BuiltIn(&'static str),
    /// A role that this one aggregates. The account does not count.
    Aggregated(&'static str),
}

fn random_grant(random: &mut Rng) -> Grant {
    let role = random.choice(["Role", "ClusterRole"]).unwrap();
    let way = match random.u8(..10) {
        0..3 => Way::Permissions,
        3..6 => Way::ClusterPermissions,
        6..8 => Way::Shipped(role, random.choice(["ServiceAccount", "User", "Group"]).unwrap()),
        8 => Way::BuiltIn(
            random.choice(["cluster-admin", "system:auth-delegator", "system:heapster"]).unwrap(),
        ),
        _ => Way::Aggregated(random.choice(USER_ROLES).unwrap()),
    };
    // `OWN` stands for the family's API group. Other tests share the roles that aggregate.
    let targets = [
        ("OWN", "things"),
        ("OWN", "*"),
        ("OWN", "things/status"),
        ("", "secrets"),
        ("", "namespaces"),
        ("", "configmaps"),
        ("authentication.k8s.io", "tokenreviews"),
        ("*", "*"),
    ];
    let choices = if matches!(way, Way::Aggregated(_)) { 3 } else { targets.len() };
    let (group, resource) = targets[random.usize(..choices)];
    let verb = random.choice(["get", "create", "*"]).unwrap();
    Grant { account: random.usize(..=DEFAULT), way, group, resource, verb }
}

impl Version {
    fn random(random: &mut Rng) -> Self {
        Self {
            accounts: ["a", "b", "c", "default"].map(String::from),
            pods: ["first", "second"].map(|name| (name.into(), random.usize(..=DEFAULT))),
            grants: (0..random.usize(3..8)).map(|_| random_grant(random)).collect(),
            server: random.choice([None, None, Some(0), Some(1)]).unwrap(),
            owns_foreign_crd: false,
        }
    }

    fn edited(&self, random: &mut Rng) -> Self {
        let mut new = self.clone();
        let (grant, pod) = (random.usize(..new.grants.len()), random.usize(..2));
        match random.u8(..9) {
            0 => new.grants.push(random_grant(random)),
            1 => drop(new.grants.remove(grant)),
            2 => new.grants[grant].account = random.usize(..=DEFAULT),
            3 => new.grants[grant].way = Way::Permissions,
            4 => new.grants[grant].way = Way::ClusterPermissions,
            5 => new.pods[pod].1 = random.usize(..=DEFAULT),
            6 => new.server = if new.server == Some(pod) { None } else { Some(pod) },
            7 => new.owns_foreign_crd = true,
            _ => {}
        }
        if random.u8(..3) == 0 {
            for account in &mut new.accounts[..DEFAULT] {
                account.insert_str(0, "new-");
            }
        }
        if random.u8(..4) == 0 {
            new.pods[pod].0.insert_str(0, "new-");
        }
        new
    }
}

/// Where one family is installed.
struct Site {
    name: String,
    mode: &'static str,
    /// The operator's own, the one for `SingleNamespace`, and one more.
    namespaces: [Namespace; 3],
}

/// A request that a rule names: its namespace, group, resource, resource name and verb.
type Right = [String; 5];
/// The rights of each pod and each bystander.
type Rights = BTreeMap<String, BTreeSet<Right>>;

impl Site {
    fn new(mode: &'static str) -> Self {
        let namespaces = ["home", "watched", "other"].map(Namespace::new);
        let site = Self { name: unique("rights"), mode, namespaces };
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
        let names = json!({"kind": "Thing", "plural": "things"});
        site.home().apply(&json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": site.foreign_crd()},
            "spec": {"group": site.group(), "names": names, "scope": "Namespaced", "versions": [version]},
        }));
        // No pod is started, but `install` would check them against the restricted level.
        kubectl(["label", "namespace", &site.home().name, "pod-security.kubernetes.io/enforce-"])
            .run()
            .exits(0);
        for role in USER_ROLES {
            let flags = [format!("--clusterrole={role}"), format!("--user={role}")];
            site.home().kubectl(["create", "rolebinding", role]).args(flags).run().exits(0);
        }
        site
    }

    fn home(&self) -> &Namespace {
        &self.namespaces[0]
    }

    fn group(&self) -> String {
        format!("{}.example.com", self.name)
    }

    fn foreign_crd(&self) -> String {
        format!("things.{}", self.group())
    }

    fn rule(&self, grant: &Grant) -> Value {
        let group = grant.group.replace("OWN", &self.group());
        json!({"apiGroups": [group], "resources": [grant.resource], "verbs": [grant.verb]})
    }

    fn subject(&self, kind: &str, account: &str) -> Value {
        let home = &self.home().name;
        match kind {
            "User" => {
                json!({"kind": kind, "name": format!("system:serviceaccount:{home}:{account}")})
            }
            "Group" => json!({"kind": kind, "name": format!("system:serviceaccounts:{home}")}),
            _ => json!({"kind": kind, "name": account, "namespace": home}),
        }
    }

    fn bundle(&self, version: &Version) -> Scratch {
        let (mut permissions, mut cluster_permissions) = (Vec::new(), Vec::new());
        let mut objects = Vec::new();
        for (index, grant) in version.grants.iter().enumerate() {
            let (account, rules) = (&version.accounts[grant.account], [self.rule(grant)]);
            let name = format!("{}-{index}", self.name);
            let role = |kind: &str, labels: Value| json!({"apiVersion": RBAC, "kind": kind, "metadata": {"name": name, "labels": labels}, "rules": rules});
            let binding = |kind: &str, role: &str, subject: &str| {
                let (role, subjects) =
                    (json!({"kind": kind, "name": role}), [self.subject(subject, account)]);
                json!({"apiVersion": RBAC, "kind": format!("{kind}Binding"), "metadata": {"name": name}, "roleRef": role, "subjects": subjects})
            };
            let permission = json!({"serviceAccountName": account, "rules": rules});
            match grant.way {
                Way::Permissions => permissions.push(permission),
                Way::ClusterPermissions => cluster_permissions.push(permission),
                Way::Shipped(kind, subject) => {
                    objects.extend([role(kind, json!({})), binding(kind, &name, subject)])
                }
                Way::BuiltIn(role) => objects.push(binding("ClusterRole", role, "ServiceAccount")),
                Way::Aggregated(into) => {
                    let label = format!("rbac.authorization.k8s.io/aggregate-to-{into}");
                    objects.push(role("ClusterRole", json!({label: "true"})));
                }
            }
        }
        for account in &version.accounts[..DEFAULT] {
            let mut all = permissions.iter().chain(&cluster_permissions);
            if all.all(|permission| permission["serviceAccountName"] != *account) {
                objects.push(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": account}}));
            }
        }
        if self.mode == "AllNamespaces" {
            // If the accounts have all their `permissions` cluster-wide already, chance decides
            // whether OLM makes ClusterRoles of them. This last entry leaves it no choice.
            let rules = [json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]})];
            permissions.push(json!({"serviceAccountName": "last", "rules": rules}));
        }
        objects.push(self.csv(version, permissions, cluster_permissions));

        let bundle = Scratch::demo();
        std::fs::remove_dir_all(bundle.path().join("manifests")).unwrap();
        bundle.replace("metadata/annotations.yaml", "demo", &self.name);
        for (index, object) in objects.iter().enumerate() {
            bundle.write(&format!("manifests/{index}.json"), object.to_string());
        }
        bundle
    }

    fn csv(
        &self,
        version: &Version,
        permissions: Vec<Value>,
        cluster_permissions: Vec<Value>,
    ) -> Value {
        // The names of OLM's bindings for a webhook are cluster-wide, and come from the Deployment's.
        let deployment_name = |pod: usize| format!("{}-{}", self.name, version.pods[pod].0);
        let deployments = [0, 1].map(|pod| {
            let (name, account) = (deployment_name(pod), &version.accounts[version.pods[pod].1]);
            let spec = json!({"serviceAccountName": account, "containers": [{"name": "operator", "image": IMAGE}]});
            let template = json!({"metadata": {"labels": {"app": name}}, "spec": spec});
            // The rights are there without a pod, and the install is quicker.
            json!({"name": name, "spec": {"replicas": 0, "selector": {"matchLabels": {"app": name}}, "template": template}})
        });
        let webhook = version.server.map(|pod| {
            json!({
                "type": "ValidatingAdmissionWebhook",
                "generateName": self.group(),
                "deploymentName": deployment_name(pod),
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
            })
        });
        let mut owned = Vec::new();
        if version.owns_foreign_crd {
            owned.push(json!({"name": self.foreign_crd(), "version": "v1", "kind": "Thing"}));
        }
        let strategy = json!({"permissions": permissions, "clusterPermissions": cluster_permissions, "deployments": deployments});
        json!({
            "apiVersion": "operators.coreos.com/v1alpha1",
            "kind": "ClusterServiceVersion",
            "metadata": {"name": self.name},
            "spec": {
                "displayName": "Rights",
                "version": "1.0.0",
                "installModes": [{"type": self.mode, "supported": true}],
                "customresourcedefinitions": {"owned": owned},
                "webhookdefinitions": webhook.as_slice(),
                "install": {"strategy": "deployment", "spec": strategy},
            },
        })
    }

    /// Installs the version, lists the rights, and removes it again.
    fn measure(&self, version: &Version, bundle: &Scratch) -> Rights {
        let (home, watched) = (self.home(), &self.namespaces[1].name);
        let mode = self.mode.replace("SingleNamespace", &format!("SingleNamespace={watched}"));
        let mut install = home.unpacker(["install", "--install-mode", &mode]);
        install.arg(bundle.path()).run().exits(0);

        // OLM makes some roles only after the install.
        eventually("the OperatorCondition's role", || {
            home.find(&format!("rolebinding/{}", self.name))
        });
        self.wait_for_copies(version);
        let mut rights = self.rights(version);
        eventually("the rights to settle", || {
            std::thread::sleep(Duration::from_millis(500));
            let earlier = std::mem::replace(&mut rights, self.rights(version));
            (earlier == rights).then_some(())
        });

        home.unpacker(["uninstall", &self.name]).run().exits(0);
        // OLM's roles for an owned CRD stay as long as the CRD.
        let roles = ["admin", "edit", "view", "crdview"]
            .map(|role| format!("{}-v1-{role}", self.foreign_crd()));
        kubectl(["delete", "clusterrole", "--ignore-not-found"]).args(roles).run().exits(0);
        rights
    }

    fn wait_for_copies(&self, version: &Version) {
        let place = &self.namespaces[MODES.iter().position(|mode| *mode == self.mode).unwrap()];
        if self.mode == "AllNamespaces" {
            let wanted = [&place.name, "", "pods", "", "list"].map(String::from);
            let is_copied = || allows(&self.rights_of(&self.user("last")), &wanted);
            eventually("the last ClusterRole", || is_copied().then_some(()));
        }
        for grant in version.grants.iter().filter(|grant| matches!(grant.way, Way::Permissions)) {
            let group = grant.group.replace("OWN", &self.group());
            let wanted = [&place.name, &group, grant.resource, "", grant.verb].map(String::from);
            eventually_ok("the permissions in a watched namespace", || {
                let rights = self.rights_of(&self.user(&version.accounts[grant.account]));
                if allows(&rights, &wanted) { Ok(()) } else { Err((&wanted, rights)) }
            });
        }
    }

    fn user(&self, account: &str) -> String {
        format!("system:serviceaccount:{}:{account}", self.home().name)
    }

    fn rights(&self, version: &Version) -> Rights {
        let mut rights = Rights::new();
        for (index, account) in version.accounts.iter().enumerate() {
            let of_account = self.rights_of(&self.user(account));
            let pods: Vec<usize> = (0..2).filter(|&pod| version.pods[pod].1 == index).collect();
            for pod in &pods {
                rights.insert(format!("pod {pod}"), of_account.clone());
            }
            // The operator may run pods of its own as these. Every CSV has an OperatorCondition.
            if pods.is_empty() || index == DEFAULT {
                let mut of_account = of_account;
                of_account.retain(|right| right[2] != "operatorconditions");
                rights.insert(format!("account {index}"), of_account);
            }
        }
        for role in USER_ROLES {
            let mut of_user = self.rights_of(role);
            of_user.retain(|right| right[1..].concat().contains(&self.name));
            rights.insert(role.into(), of_user);
        }
        rights
    }

    fn rights_of(&self, user: &str) -> BTreeSet<Right> {
        let mut places: Vec<&str> =
            self.namespaces.iter().map(|namespace| &*namespace.name).collect();
        places.push("kube-system");
        let review = |place| {
            json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectRulesReview", "spec": {"namespace": place}}).to_string()
        };
        let ran = kubectl(["create", "--validate=false", "-o=json", "-f=-", "--as", user])
            .feed(places.iter().map(review).collect::<String>())
            .run()
            .exits(0);
        let reviews = serde_json::Deserializer::from_str(&ran.stdout).into_iter::<Value>();
        let reviews: Vec<Value> = reviews.map(Result::unwrap).collect();
        assert_eq!(reviews.len(), places.len());

        let mut rights = BTreeSet::new();
        for (place, review) in places.into_iter().zip(reviews) {
            let rules = ["resourceRules", "nonResourceRules"].map(|list| &review["status"][list]);
            for rule in rules.into_iter().flat_map(|list| list.as_array().unwrap()) {
                add_rights(place, rule, &mut rights);
            }
        }
        rights
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        kubectl(["delete", "crd", &self.foreign_crd(), "--wait=false"]).run();
    }
}

fn add_rights(place: &str, rule: &Value, rights: &mut BTreeSet<Right>) {
    let words = |key: &str| -> Option<Vec<&str>> {
        Some(rule[key].as_array()?.iter().map(|word| word.as_str().unwrap()).collect())
    };
    for group in words("apiGroups").unwrap_or(vec!["URL"]) {
        for resource in words("resources").or(words("nonResourceURLs")).unwrap() {
            for name in words("resourceNames").unwrap_or(vec![""]) {
                // This Secret is named after its Deployment.
                let name = if name.ends_with("-service-cert") { "certificate" } else { name };
                for verb in words("verbs").unwrap() {
                    rights.insert([place, group, resource, name, verb].map(String::from));
                }
            }
        }
    }
}

fn allows(rights: &BTreeSet<Right>, [place, group, resource, name, verb]: &Right) -> bool {
    rights.iter().any(|right| {
        right[0] == *place
            && (right[1] == *group || (right[1] == "*" && group != "URL"))
            && (right[2] == *resource || right[2] == "*")
            && (right[3] == *name || right[3].is_empty())
            && (right[4] == *verb || right[4] == "*")
    })
}

fn first_gain<'a>(old: &Rights, new: &'a Rights) -> Option<(&'a String, &'a Right)> {
    new.iter().find_map(|(who, rights)| {
        let before = old.get(who)?;
        Some((who, rights.iter().find(|right| !allows(before, right))?))
    })
}

/// A webhook's own lines do not count, since they would hide a missing line about its rights.
fn privilege_lines(old: &Scratch, new: &Scratch) -> Vec<Value> {
    let ran = unpacker(["diff", "-o=json"]).args([old.path(), new.path()]).run().exits(0);
    let mut lines = ran.json()["changes"].as_array().unwrap().clone();
    lines.retain(|line| line["severity"] == "privilege" && line["code"] != "webhook-added");
    lines
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_right_that_is_gained_under_olm_is_a_privilege_line() {
    olm::start();
    let (mut gains, mut others, mut false_alarms, mut missed) = (0, 0, 0, Vec::new());
    for seed in seeds(FAMILIES) {
        let random = &mut Rng::with_seed(seed);
        let site = Site::new(MODES[seed as usize % MODES.len()]);
        let base = Version::random(random);
        let mut family = Vec::new();
        for number in 0..VERSIONS {
            let version = if number == 0 { base.clone() } else { base.edited(random) };
            let bundle = site.bundle(&version);
            let rights = site.measure(&version, &bundle);
            family.push((version, bundle, rights));
        }

        for (from, (old, old_bundle, old_rights)) in family.iter().enumerate() {
            for (to, (new, new_bundle, new_rights)) in family.iter().enumerate() {
                if from == to {
                    continue;
                }
                let case = format!("seed {seed}, {}:\n  {old:?}\n  {new:?}", site.mode);
                let lines = privilege_lines(old_bundle, new_bundle);
                if let Some(gain) = first_gain(old_rights, new_rights) {
                    gains += 1;
                    if lines.is_empty() {
                        missed.push(format!("{case}\n  {gain:?}"));
                    }
                } else {
                    others += 1;
                    if let Some(line) = lines.first() {
                        false_alarms += 1;
                        println!("false alarm at {case}\n  {line}");
                    }
                }
            }
        }
    }
    println!("{gains} upgrades gain a right, and diff misses {}", missed.len());
    println!("{others} upgrades gain none, and diff raises {false_alarms} false alarms");
    assert!(missed.is_empty(), "{}", missed.join("\n"));
    assert!(gains > 0 && false_alarms < others, "the sample proves nothing");
}
