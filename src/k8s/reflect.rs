//! Asks k8s-openapi's types for their fields, so that we keep no copy of those lists.
//!
//! A `Deserialize` implementation tells the deserializer which type it wants next, and for a struct
//! it passes the names of the fields. The deserializers here read no input, and only take notes.

use std::vec;

use serde::de::value::{Error, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Error as _, Expected, IntoDeserializer, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};

use super::schema::{Schema, Struct, StructField, StructKind};

/// The names of the fields of the struct `T`.
pub fn field_names<T: DeserializeOwned>() -> &'static [&'static str] {
    let mut names: &[&str] = &[];
    // This always fails, once the names are recorded.
    let _ = T::deserialize(NameRecorder(&mut names));
    names
}

impl Schema {
    /// Describes `T` and all the types within it, except for a CRD's schema, which contains itself.
    pub fn of<T: DeserializeOwned>() -> Self {
        let mut schema = Self::Any;
        match T::deserialize(TypeRecorder { schema: &mut schema, is_root: true }) {
            Ok(_) => schema,
            Err(_) => Self::Any,
        }
    }
}

/// Stops at the first struct. The types within it then add no code to the program.
struct NameRecorder<'a>(&'a mut &'static [&'static str]);

impl<'de> Deserializer<'de> for NameRecorder<'_> {
    type Error = Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        *self.0 = fields;
        self.deserialize_any(visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, _visitor: V) -> Result<V::Value, Error> {
        Err(Error::custom("there is no value to read"))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

/// Makes up a value in which every field is set and every list and map has one entry, so that each
/// type is asked for once.
struct TypeRecorder<'a> {
    schema: &'a mut Schema,
    is_root: bool,
}

impl<'a> TypeRecorder<'a> {
    fn inner(schema: &'a mut Schema) -> Self {
        Self { schema, is_root: false }
    }
}

/// The one type of map that all structs are read from, so that each has its code only once.
type Entries<'a, 'de> =
    MapDeserializer<'de, vec::IntoIter<(&'static str, TypeRecorder<'a>)>, Error>;

fn entries_for<'a, 'de>(fields: &'a mut [StructField]) -> Entries<'a, 'de> {
    // A whole object accepts only its own type's names in `apiVersion` and `kind`.
    let is_object = fields.iter().any(|field| field.name == "metadata");
    let mut entries = Vec::new();
    for field in fields {
        if is_object && matches!(field.name, "apiVersion" | "kind") {
            field.schema = Schema::String;
        } else {
            entries.push((field.name, TypeRecorder::inner(&mut field.schema)));
        }
    }
    MapDeserializer::new(entries.into_iter())
}

impl<'de> Deserializer<'de> for TypeRecorder<'_> {
    type Error = Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if name == "JSONSchemaProps" && !self.is_root {
            return visitor.visit_map(entries_for(&mut []));
        }
        let mut recorded = Struct::new(StructKind::Kubernetes).with(fields, Schema::Any);
        let value = visitor.visit_map(entries_for(&mut recorded.fields))?;
        *self.schema = recorded.into();
        Ok(value)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let mut recorded = Schema::Any;
        let entries = std::iter::once(("", TypeRecorder::inner(&mut recorded)));
        let value = visitor.visit_map(MapDeserializer::new(entries))?;
        *self.schema = Schema::map(recorded);
        Ok(value)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let mut recorded = Schema::Any;
        let items = std::iter::once(TypeRecorder::inner(&mut recorded));
        let value = visitor.visit_seq(SeqDeserializer::new(items))?;
        *self.schema = Schema::list(recorded);
        Ok(value)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        *self.schema = match name {
            "Quantity" => Schema::Quantity,
            "Time" => Schema::Time,
            "CustomResourceSubresourceStatus" => Schema::map(Schema::Any),
            _ => Schema::Any,
        };
        // A time is the one string that each of these types accepts.
        visitor.visit_newtype_struct("1970-01-01T00:00:00Z".into_deserializer())
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        *self.schema = Schema::String;
        visitor.visit_str("")
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        *self.schema = Schema::Bool;
        visitor.visit_bool(false)
    }

    fn deserialize_i32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        *self.schema = Schema::Int32;
        visitor.visit_i32(0)
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        *self.schema = Schema::Int64;
        visitor.visit_i64(0)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        *self.schema = Schema::Number;
        visitor.visit_f64(0.0)
    }

    /// Only `ByteString` asks for this.
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        *self.schema = Schema::Bytes;
        visitor.visit_str("")
    }

    /// `IntOrString` asks for this, and so do the keywords that may hold a schema.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if (&visitor as &dyn Expected).to_string() != "IntOrString" {
            return visitor.visit_map(entries_for(&mut []));
        }
        *self.schema = Schema::IntOrString;
        visitor.visit_i32(0)
    }

    forward_to_deserialize_any! {
        i8 i16 i128 u8 u16 u32 u64 u128 f32 char bytes byte_buf unit unit_struct tuple tuple_struct
        enum identifier ignored_any
    }
}

impl IntoDeserializer<'_, Error> for TypeRecorder<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::apps::v1::DeploymentSpec;
    use k8s_openapi::api::rbac::v1::RoleRef;

    use super::*;

    /// Follows field names. `*` stands for an entry of a list or a map.
    fn at<'a>(mut schema: &'a Schema, path: &str) -> &'a Schema {
        for step in path.split('/') {
            schema = match schema {
                Schema::Struct(fields) => &fields.field(step).expect(step).schema,
                Schema::List(inner) | Schema::Map(inner) if step == "*" => inner,
                _ => panic!("nothing has {step}"),
            };
        }
        schema
    }

    #[test]
    fn a_struct_gives_its_field_names() {
        assert_eq!(field_names::<RoleRef>(), ["apiGroup", "kind", "name"]);
    }

    #[test]
    fn a_deployment_is_described_down_to_its_scalars() {
        let spec = Schema::of::<DeploymentSpec>();
        assert!(matches!(at(&spec, "replicas"), Schema::Int32));
        assert!(matches!(at(&spec, "template/metadata/creationTimestamp"), Schema::Time));
        let container = at(&spec, "template/spec/containers/*");
        assert!(matches!(at(container, "resources/limits/*"), Schema::Quantity));
        assert!(matches!(at(container, "livenessProbe/httpGet/port"), Schema::IntOrString));
    }
}
