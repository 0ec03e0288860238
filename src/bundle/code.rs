//! Every kind of finding: its stable code, its severity, and what to do about it.

use std::str::FromStr;

use serde::Serialize;

use crate::text::closest;

/// How serious a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// OLM would fail or install the wrong thing, and no repair is possible without guessing.
    Error,
    /// The bundle can still be stored.
    Warning,
}

/// Defines `Code` from rows of the form `SEVERITY VARIANT "name": "default remedy"`.
macro_rules! codes {
    ($($severity:ident $variant:ident $name:literal: $remedy:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
        pub enum Code {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub fn severity(self) -> Severity {
                match self { $(Self::$variant => Severity::$severity,)* }
            }

            pub fn remedy(self) -> &'static str {
                match self { $(Self::$variant => $remedy,)* }
            }
        }
    };
}

codes! {
    // These errors keep a bundle from being stored. `prevents_storing` relies on their order.
    Error MissingAnnotations "missing-annotations":
        "name the folder or image that holds manifests/ and metadata/annotations.yaml",
    Error InvalidAnnotations "invalid-annotations":
        "the file must hold one map, `annotations`, whose values are strings",
    Error WrongMediaType "wrong-media-type":
        "set operators.operatorframework.io.bundle.mediatype.v1 to registry+v1",
    Error MissingPackage "missing-package":
        "set operators.operatorframework.io.bundle.package.v1 to the operator's name",
    Error PathOutsideBundle "path-outside-bundle": "name a folder inside the bundle, such as manifests/",
    Error NotText "not-text": "save the file as UTF-8",
    Error UnparsableManifest "unparsable-manifest": "fix the syntax; stock OLM would skip this without a word",
    Error FolderInManifests "folder-in-manifests": "move its files up into the manifests folder, or remove it",
    Error UnreadableManifest "unreadable-manifest": "put the file itself in its place, or remove it",
    Error UnnamedObject "unnamed-object": "set metadata.name to a string",
    Error MissingCsv "missing-csv": "add the operator's ClusterServiceVersion to the manifests folder",
    Error SeveralCsvs "several-csvs": "keep one; stock OLM would install whichever file sorts last",
    Error InvalidCsv "invalid-csv": "OLM cannot load the ClusterServiceVersion until this is fixed",
    Error TooLarge "too-large": "shorten the largest files; --split helps only if `install` is to install the bundle",

    // These errors stop an install, but the bundle can be stored.
    Error InvalidName "invalid-name": "choose a name that Kubernetes takes",
    Error InvalidLabel "invalid-label": "correct or remove it; a long or free-form value belongs in an annotation",
    Error MissingField "missing-field": "add the field; OLM cannot run the CSV without it",
    Error MarkedAsCopy "marked-as-copy": "remove that from the CSV's metadata",
    Error InvalidInstallModes "invalid-install-modes": "list each install mode once, with at least one supported",
    Error InvalidMinKubeVersion "invalid-min-kube-version": "write all three numbers; OLM finds no cluster new enough otherwise",
    Error InvalidCrd "invalid-crd": "correct the field; the API server refuses the CRD",
    Error InvalidSchema "invalid-schema": "correct the schema; the API server refuses the CRD",
    Error VersionNotServed "version-not-served": "name a version that the CRD serves; OLM waits for this one for ever",
    Error InvalidDeployment "invalid-deployment": "correct the field; no pod of this Deployment can run",
    Error InvalidRbac "invalid-rbac": "correct the field; the API server refuses the role or its binding",
    Error InvalidWebhook "invalid-webhook": "correct the field; OLM cannot set the webhook up",
    Error InvalidObject "invalid-object": "correct the field; OLM cannot create the object",
    Error V1beta1Crd "v1beta1-crd": "convert the CRD to apiextensions.k8s.io/v1",
    Error UnsupportedKind "unsupported-kind": "have the operator create the object when it runs",
    Error RefusedByServer "refused-by-server": "change the object, or the rule of the cluster that refuses it",
    Error DataLoss "data-loss": "keep those fields in the CRD, or remove them from the resources first",
    Error Outage "outage": "keep that field as it is, or give the object another name",
    Error InvalidCatalog "invalid-catalog": "correct it; opm serves no package of a catalog with this fault",
    Error CelConstraint "cel-constraint": "check for yourself that an operator meets the rule",

    // Warnings about the content of an object.
    Warning UnknownField "unknown-field": "correct its spelling or its indentation, or remove it",
    Warning UnquotedValue "unquoted-value": "put it in quotes; OLM may refuse it, change it or drop it",
    Warning BlankField "blank-field": "fill it in; OLM leaves it blank, and kubectl would refuse the CSV",
    Warning VersionMismatch "version-mismatch": "give spec.version and the CSV's name the same version",
    Warning ReplacesItself "replaces-itself": "name the previous version's CSV, or remove the field",
    Warning ReplacesLaterVersion "replaces-later-version": "name an earlier version; OLM would downgrade the later one",
    Warning DuplicateCsvName "duplicate-csv-name": "give each release a name of its own; a catalog takes only one of them",
    Warning InvalidPackageName "invalid-package-name": "use at most 63 lower-case letters, digits and '-'",
    Warning InvalidSkipRange "invalid-skip-range": "write a range such as \">=1.0.0 <1.2.0\", with three numbers and no v",
    Warning InvalidExamples "invalid-examples": "write a JSON list of objects; consoles offer them as templates",
    Warning ReservedAnnotation "reserved-annotation": "remove the annotation",
    Warning OwnedListDiffers "owned-list-differs": "make customresourcedefinitions.owned and the bundle's CRDs agree",
    Warning MissingServiceAccount "missing-service-account": "give that account permissions in the CSV, or correct the name",
    Warning MissingPriorityClass "missing-priority-class": "add it to the bundle; no pod is made until the cluster has it",
    Warning MissingReference "missing-reference": "add it to the bundle, correct the name, or mark it as optional",
    Warning UnusableValue "unusable-value": "correct the value",
    Warning RepeatedEntry "repeated-entry": "remove one of the two; newer versions of OLM refuse the CSV",
    Warning UnknownPort "unknown-port": "give a port that name, or use its number; this probe can never pass",
    Warning FixedNamespace "fixed-namespace": "grant the role in the CSV's permissions or clusterPermissions instead",
    Warning IgnoredNamespace "ignored-namespace": "remove the field, or have the operator create the object when it runs",
    Warning MistakenKind "mistaken-kind": "have the operator create the object when it runs",
    Warning RemovedApi "removed-api": "use the kind's v1",
    Warning ObjectTooLarge "object-too-large": "shorten it, such as by generating a CRD without descriptions",
    Warning InvalidDependency "invalid-dependency": "correct the entry; opm or OLM's resolver drops it or fails on it",
    Warning NotChecked "not-checked": "use a cluster that has OLM and this kind, as a user who may install the operator",

    // Warnings about a file that was repaired or left out.
    Warning SeveralObjects "several-objects": "give each object a file of its own",
    Warning EmptyDocument "empty-document": "remove what stands before the object, or the `---` after it",
    Warning YamlDirective "yaml-directive": "remove the line",
    Warning CrowdedSeparator "crowded-separator": "put `---` on a line of its own",
    Warning Utf16 "utf-16": "save the file as UTF-8",
    Warning EmptyFile "empty-file": "remove the file",
    Warning LeftoverFile "leftover-file": "remove the file, and list it in .dockerignore",
    Warning NotAManifest "not-a-manifest": "move the file out of the manifests folder",
    Warning MisplacedMetadata "misplaced-metadata": "move the file to the metadata folder",
    Warning KeyCollision "key-collision": "rename one of the files",
    Warning ObjectInMetadata "object-in-metadata": "move the file to the manifests folder to install it, or remove it",
    Warning StrayInMetadata "stray-in-metadata": "keep only plain files in the metadata folder",

    // Other warnings.
    Warning DuplicateKey "duplicate-key": "remove one of the two",
    Warning DuplicateObject "duplicate-object": "remove one of the two",
    Warning MissingApiVersion "missing-api-version": "add the object's apiVersion",
    Warning MissingKind "missing-kind": "add apiVersion and kind, or remove the document",
    Warning MissingOwnedCrd "missing-owned-crd": "add the CRD to the bundle, or list it under `required`",
    Warning MissingChannel "missing-channel": "set operators.operatorframework.io.bundle.channels.v1, such as to stable",
    Warning OddChannel "odd-channel": "list each channel once, separated by commas, with the default among them",
    Warning LabelMismatch "label-mismatch": "rebuild the image with labels that repeat annotations.yaml",
    Warning UnparsableMetadata "unparsable-metadata": "correct the file; opm would drop its requirements without a word",
    Warning MetadataElsewhere "metadata-elsewhere":
        "set operators.operatorframework.io.bundle.metadata.v1 to the folder that holds this file",
    Warning NotWorldReadable "not-world-readable": "run `chmod -R a+rX` on the bundle before building its image",
    Warning TooLargeForOlm "too-large-for-olm": "shorten the largest files, or have OLM unpack with this program",
    Warning NeedsSplit "needs-split": "shorten the largest files, or install it with `bundle-unpacker install`",
    Warning MoreFindings "more-findings": "correct those that are shown, and run it again",
    Warning NearlyFull "nearly-full": "shorten the largest files before the bundle outgrows its ConfigMap",
}

impl FromStr for Code {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(code) = Self::ALL.iter().find(|code| code.name() == text.trim()) {
            return Ok(*code);
        }
        Err(match closest(text, Self::ALL.iter().map(|code| code.name())) {
            Some(meant) => format!("there is no such code; did you mean {meant}?"),
            None => "there is no such code; each finding shows its own in brackets".into(),
        })
    }
}

#[cfg(feature = "cli")]
impl Code {
    /// Whether a bundle with this finding cannot even be stored.
    pub fn prevents_storing(self) -> bool {
        self <= Self::TooLarge
    }
}
