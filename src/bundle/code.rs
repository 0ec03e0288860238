//! Every kind of finding: its stable code, how grave it is, and what to do about it.

use serde::Serialize;

/// How grave a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// OLM would fail or install the wrong thing, and no repair is possible without guessing.
    Error,
    /// The bundle can be stored all the same.
    Warning,
}

macro_rules! codes {
    ($($severity:ident $variant:ident $name:literal: $remedy:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
        pub enum Code {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl Code {
            #[cfg(test)]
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
    Error TooLarge "too-large": "pass --split, or shorten the largest files",

    Warning SeveralObjects "several-objects": "give each object a file of its own",
    Warning EmptyDocument "empty-document": "remove what stands before the object, or the `---` after it",
    Warning YamlDirective "yaml-directive": "remove the line",
    Warning CrowdedSeparator "crowded-separator": "put `---` on a line of its own",
    Warning Utf16 "utf-16": "save the file as UTF-8",
    Warning EmptyFile "empty-file": "remove the file",
    Warning LeftoverFile "leftover-file": "remove the file, and list it in .dockerignore",
    Warning NotAManifest "not-a-manifest": "move the file out of the manifests folder",
    Warning KeyCollision "key-collision": "rename one of the files",
    Warning ObjectInMetadata "object-in-metadata": "move the file to the manifests folder to install it, or remove it",
    Warning StrayInMetadata "stray-in-metadata": "keep only plain files in the metadata folder",

    Warning DuplicateKey "duplicate-key": "remove one of the two",
    Warning DuplicateObject "duplicate-object": "remove one of the two",
    Warning MissingApiVersion "missing-api-version": "add the object's apiVersion",
    Warning MissingKind "missing-kind": "add apiVersion and kind, or remove the document",
    Warning MissingOwnedCrd "missing-owned-crd": "add the CRD to the bundle, or list it under `required`",
    Warning V1beta1Crd "v1beta1-crd": "convert the CRD to apiextensions.k8s.io/v1",
    Warning UnsupportedKind "unsupported-kind": "have the operator create the object when it runs",
    Warning MissingChannel "missing-channel": "set operators.operatorframework.io.bundle.channels.v1, such as to stable",
    Warning OddChannel "odd-channel": "list each channel once, separated by commas, with the default among them",
    Warning LabelMismatch "label-mismatch": "rebuild the image with labels that repeat annotations.yaml",
    Warning UnparsableMetadata "unparsable-metadata": "fix the syntax; tools that build catalogs read this file",
    Warning MetadataElsewhere "metadata-elsewhere":
        "set operators.operatorframework.io.bundle.metadata.v1 to the folder that holds this file",
    Warning NotWorldReadable "not-world-readable": "run `chmod -R a+rX` on the bundle before building its image",
    Warning TooLargeForOlm "too-large-for-olm": "shorten the largest files, or have OLM unpack with this program",
    Warning NearlyFull "nearly-full": "shorten the largest files before the bundle outgrows its ConfigMap",
}
