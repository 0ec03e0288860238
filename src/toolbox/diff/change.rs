//! One change, and every kind of change with its stable code and its severity.

use std::fmt::Display;
use std::str::FromStr;

use serde::Serialize;

use crate::error::{ErrorKind, Result};
use crate::text::closest;

/// The limit on the text of all changes. A change repeats its field's whole path, so small schemas
/// can give a long list. This is room for some 300,000 changes.
const MAX_TEXT_BYTES: usize = 32 << 20;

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
        SelectableFieldRemoved "selectable-field-removed",
        FieldRemoved "field-removed",
        PruningEnabled "pruning-enabled",
        TypeChanged "type-changed",
        FieldRequired "field-required",
        EnumNarrowed "enum-narrowed",
        BoundNarrowed "bound-narrowed",
        SchemaUnclassified "schema-unclassified",
        StrategyChanged "strategy-changed",
        AggregationRemoved "aggregation-removed",
        ErrorAdded "error-added";
    Privilege:
        PodPrivilegeAdded "pod-privilege-added",
        WebhookAdded "webhook-added",
        WebhookWidened "webhook-widened",
        ConversionRedirected "conversion-redirected",
        ApiClaimed "api-claimed",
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
        CsvChanged "csv-changed",
        ObjectAdded "object-added",
        ObjectRemoved "object-removed",
        ObjectChanged "object-changed";
}

impl FromStr for Code {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::ALL.iter().find(|code| code.name() == text.trim());
        found.copied().ok_or_else(|| {
            let advice = match closest(text, Self::ALL.iter().map(|code| code.name())) {
                Some(meant) => format!("did you mean {meant}?"),
                None => "each change shows its own in brackets".into(),
            };
            format!("there is no such code; {advice}")
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    pub code: Code,
    pub message: String,
    pub severity: Severity,
    /// The object that changes, as `kind/name`.
    pub subject: String,
}

impl Change {
    pub fn text_bytes(&self) -> usize {
        self.subject.len() + self.message.len()
    }
}

/// Refuses a comparison whose changes have this much text.
pub fn check_size(text_bytes: usize) -> Result<()> {
    if text_bytes > MAX_TEXT_BYTES {
        let limit = MAX_TEXT_BYTES >> 20;
        return Err(ErrorKind::TooLarge
            .because(format!("the list of changes is over the limit of {limit} MiB"))
            .help("compare copies of the bundles that have fewer of their CRDs"));
    }
    Ok(())
}

/// Adds the changes of one subject to a list.
pub struct Changes<'a> {
    subject: String,
    /// The text of those added so far.
    bytes: usize,
    all: &'a mut Vec<Change>,
}

impl<'a> Changes<'a> {
    pub fn of(kind: &str, name: &str, all: &'a mut Vec<Change>) -> Self {
        Self { subject: subject(kind, name), bytes: 0, all }
    }

    /// The message quotes the bundle, so it is cut at a length that no published bundle reaches.
    pub fn add(&mut self, code: Code, message: impl AsRef<str>) {
        // The comparison is then refused, so more would only take memory.
        if self.bytes > MAX_TEXT_BYTES {
            return;
        }
        let message = format!("{:.1000}", message.as_ref());
        let change =
            Change { severity: code.severity(), code, subject: self.subject.clone(), message };
        self.bytes += change.text_bytes();
        self.all.push(change);
    }
}

pub fn subject(kind: &str, name: &str) -> String {
    format!("{:.60}/{name:.320}", kind.to_lowercase())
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
