//! One field's old and new schema, with what the schemas around it mean for the field.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    EMBEDDED_RESOURCE, LIST_MAP_KEYS, LIST_TYPE, PRESERVE_UNKNOWN, VALIDATIONS, whole_values,
};
use crate::k8s::Json;
use crate::toolbox::diff::pair::Pair;
use crate::toolbox::json::JsonExt;

/// Every resource has these fields, whatever its schema says.
const IMPLICIT_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];

pub struct Place<'a> {
    /// The field's path in a resource. It is empty for the resource itself.
    pub path: String,
    pub schemas: Pair<&'a Value>,
    /// Whether the value keeps the fields that its schema does not describe.
    pub keeps_unknown: Pair<bool>,
    /// Whether the schemas only validate, as in a branch of `anyOf` or in a resource's metadata.
    pub only_validates: bool,
    /// Whether the API server knows the type, whatever the schemas say.
    pub has_fixed_type: bool,
    is_resource: bool,
    parent: Option<&'a Place<'a>>,
    /// The words in the new schema's rules about several fields at once.
    words_in_rules: OnceCell<BTreeSet<String>>,
    /// The first word of each name whose value those rules use whole.
    used_whole: OnceCell<BTreeSet<String>>,
}

impl<'a> Place<'a> {
    pub fn root(schemas: Pair<&'a Value>) -> Self {
        Self { has_fixed_type: true, is_resource: true, ..Self::new(schemas, false) }
    }

    pub fn branch(schemas: Pair<&'a Value>) -> Self {
        Self::new(schemas, true)
    }

    fn new(schemas: Pair<&'a Value>, only_validates: bool) -> Self {
        let is_embedded = schemas.map(|schema| schema.is_true(EMBEDDED_RESOURCE));
        Self {
            path: String::new(),
            schemas,
            keeps_unknown: schemas.map(|schema| only_validates || schema.is_true(PRESERVE_UNKNOWN)),
            only_validates,
            has_fixed_type: false,
            is_resource: is_embedded.old && is_embedded.new,
            parent: None,
            words_in_rules: OnceCell::new(),
            used_whole: OnceCell::new(),
        }
    }
}

impl Place<'_> {
    pub fn field<'b>(&'b self, name: &str, schemas: Pair<&'b Value>) -> Place<'b> {
        let is_implicit = self.is_implicit(name);
        Place {
            path: self.path_of(name),
            has_fixed_type: is_implicit || (self.has_fixed_type && self.only_validates),
            parent: Some(self),
            ..Place::new(schemas, self.only_validates || is_implicit)
        }
    }

    pub fn items(&self) -> Place<'_> {
        let items = Place::new(self.schemas.map(|schema| schema.at("items")), self.only_validates);
        // A list passes this setting on to its items, while a map does not.
        let keeps_unknown = Pair {
            old: self.keeps_unknown.old || items.keeps_unknown.old,
            new: self.keeps_unknown.new || items.keeps_unknown.new,
        };
        Place { path: format!("{}[]", self.path), keeps_unknown, parent: Some(self), ..items }
    }

    pub fn path_of(&self, name: &str) -> String {
        format!("{:.600}.{name:.200}", self.path).trim_start_matches('.').to_owned()
    }

    pub fn is_implicit(&self, name: &str) -> bool {
        self.is_resource && IMPLICIT_FIELDS.contains(&name)
    }

    /// Whether a rule here or further out may depend on the value of this place's field `name`.
    pub fn has_rule_about(&self, name: &str) -> bool {
        let first_word = words(name).next().unwrap_or_default();
        let mut next = Some(self);
        while let Some(place) = next {
            let schema = place.schemas.new;
            let compares_whole_values =
                schema.get("enum").is_some() || schema.text(LIST_TYPE) == "set";
            if compares_whole_values || place.mentions(first_word) || place.uses_whole(&self.path) {
                return true;
            }
            next = place.parent;
        }
        false
    }

    /// Under `not` or `oneOf`, a bound on the number of fields can refuse one more or one less.
    pub fn has_branch_that_counts_fields(&self) -> bool {
        let mut places = std::iter::successors(Some(self), |place| place.parent);
        places.any(|place| place.mentions("minProperties") || place.mentions("maxProperties"))
    }

    /// Whether a rule here uses the whole of the value at `path`, or of one that holds it.
    fn uses_whole(&self, path: &str) -> bool {
        let found = self.used_whole.get_or_init(|| {
            let validations = self.schemas.new.items(VALIDATIONS).iter();
            let names = validations.flat_map(|entry| whole_values::names_in(entry.text("rule")));
            names.filter_map(|name| words(name).next()).map(str::to_owned).collect()
        });
        let below = path.strip_prefix(&self.path).unwrap_or(path);
        words(below).chain(["self", "oldSelf"]).any(|word| found.contains(word))
    }

    fn mentions(&self, word: &str) -> bool {
        let found = self.words_in_rules.get_or_init(|| {
            let schema = self.schemas.new;
            let mut found = BTreeSet::new();
            for validation in schema.items(VALIDATIONS) {
                found.extend(words(validation.text("rule")).map(str::to_owned));
            }
            for keyword in ["allOf", "anyOf", "oneOf", "not", LIST_MAP_KEYS] {
                collect_words(schema.at(keyword), &mut found);
            }
            found
        });
        found.contains(word)
    }
}

/// CEL spells the other characters of a field's name with underscores, so those end a word too.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty())
}

fn collect_words(json: &Value, found: &mut BTreeSet<String>) {
    found.extend(words(json.text("")).map(str::to_owned));
    for item in json.items("") {
        collect_words(item, found);
    }
    for (key, value) in json.members("") {
        found.extend(words(key).map(str::to_owned));
        collect_words(value, found);
    }
}
