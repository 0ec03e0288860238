//! One change, and every kind of change with its stable code and its severity.

use std::fmt::Display;

use serde::Serialize;

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Breaking,
    Privilege,
    Info,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Breaking => "breaking",
            Self::Privilege => "privilege",
            Self::Info => "info",
        }
    }
}

/// Defines `Code` from groups of the form `SEVERITY: VARIANT "name", ...;`.
macro_rules! codes {
    ($($severity:ident: $($variant:ident $name:literal),+;)*) => {
        /// The codes sort with the worst first.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
        pub enum Code {
            $($(#[serde(rename = $name)] $variant,)+)*
        }

        impl Code {
            #[cfg(test)]
            const ALL: &[Self] = &[$($(Self::$variant,)+)*];

            pub fn name(self) -> &'static str {
                match self { $($(Self::$variant => $name,)+)* }
            }

            fn severity(self) -> Severity {
                match self { $($(Self::$variant)|+ => Severity::$severity,)* }
            }
        }
    };
}

codes! {
    Breaking:
        CrdRemoved "crd-removed",
        VersionRemoved "version-removed",
        ApiServiceRemoved "api-service-removed",
        ScopeChanged "scope-changed",
        KindChanged "kind-changed",
        InstallModeRemoved "install-mode-removed",
        ImmutableFieldChanged "immutable-field-changed",
        ConversionRemoved "conversion-removed",
        SubresourceRemoved "subresource-removed",
        FieldRemoved "field-removed",
        PruningEnabled "pruning-enabled",
        TypeChanged "type-changed",
        FieldRequired "field-required",
        EnumNarrowed "enum-narrowed",
        BoundNarrowed "bound-narrowed",
        SchemaUnclassified "schema-unclassified";
    Privilege:
        PodPrivilegeAdded "pod-privilege-added",
        WebhookAdded "webhook-added",
        WebhookWidened "webhook-widened",
        PermissionAdded "permission-added";
    Info:
        PackageChanged "package-changed",
        UpgradeEdge "upgrade-edge",
        NoUpgradeEdge "no-upgrade-edge",
        MinKubeVersionChanged "min-kube-version-changed",
        DependencyAdded "dependency-added",
        DependencyRemoved "dependency-removed",
        InstallModeAdded "install-mode-added",
        ImageChanged "image-changed",
        RelatedImageChanged "related-image-changed",
        ApiAdded "api-added",
        FieldAdded "field-added",
        SchemaWidened "schema-widened",
        DefaultChanged "default-changed",
        DescriptionChanged "description-changed",
        CrdChanged "crd-changed",
        PermissionRemoved "permission-removed",
        WebhookChanged "webhook-changed",
        ObjectAdded "object-added",
        ObjectRemoved "object-removed",
        ObjectChanged "object-changed";
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    pub severity: Severity,
    pub code: Code,
    /// The object that changes, as `kind/name`.
    pub subject: String,
    pub message: String,
}

/// Adds the changes of one subject to a list.
pub struct Changes<'a> {
    subject: String,
    all: &'a mut Vec<Change>,
}

impl<'a> Changes<'a> {
    pub fn of(kind: &str, name: &str, all: &'a mut Vec<Change>) -> Self {
        Self { subject: format!("{:.60}/{name:.320}", kind.to_lowercase()), all }
    }

    /// The message quotes the bundle, so it is cut at a length that no published bundle reaches.
    pub fn add(&mut self, code: Code, message: impl AsRef<str>) {
        self.all.push(Change {
            severity: code.severity(),
            code,
            subject: self.subject.clone(),
            message: format!("{:.1000}", message.as_ref()),
        });
    }
}

/// Gives words such as `a, b, c, d, e and 2 more`.
pub fn short_list(items: impl IntoIterator<Item = impl Display>) -> String {
    /// This is enough to show what kind of change it is.
    const SHOWN: usize = 5;

    let mut items = items.into_iter();
    let shown: Vec<String> =
        items.by_ref().take(SHOWN).map(|item| format!("{:.200}", item.to_string())).collect();
    match items.count() {
        0 => shown.join(", "),
        omitted => format!("{} and {omitted} more", shown.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_has_each_code_under_its_severity() {
        let manual = include_str!("../../../docs/diff.md");
        for code in Code::ALL {
            let name = format!("`{}`", code.name());
            let (before, _) = manual.rsplit_once(&name).expect(&name);
            let heading = before.rsplit("\n### ").next().unwrap().to_lowercase();
            assert!(heading.starts_with(code.severity().name()), "{}", code.name());
        }
    }
}
