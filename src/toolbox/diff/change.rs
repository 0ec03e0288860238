//! One change, and every kind of change with its stable code and its severity.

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

macro_rules! codes {
    ($($severity:ident: $($variant:ident $name:literal),+;)*) => {
        /// The worst come first.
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
    /// `kind/name`.
    pub subject: String,
    pub message: String,
}

/// Takes the changes of one subject.
pub struct Changes<'a> {
    subject: String,
    all: &'a mut Vec<Change>,
}

impl<'a> Changes<'a> {
    pub fn of(kind: &str, name: &str, all: &'a mut Vec<Change>) -> Self {
        Self { subject: format!("{:.60}/{name:.320}", kind.to_lowercase()), all }
    }

    /// A message quotes the bundle, and is cut where no published one would be.
    pub fn add(&mut self, code: Code, message: impl ToString) {
        let (subject, message) = (self.subject.clone(), format!("{:.1000}", message.to_string()));
        self.all.push(Change { severity: code.severity(), code, subject, message });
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
