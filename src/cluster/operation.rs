//! What a request to the API server is for, in the words of kubectl and of RBAC.

use std::fmt::{self, Display};

use bytes::Bytes;
use http::{Method, Request};
use kube::Resource;
use kube::core::{ApiResource, DynamicObject, ObjectMeta};
use percent_encoding::percent_decode_str;
use serde::Deserialize;

/// The objects of one kind, in one namespace or in all.
#[derive(Clone, Debug)]
pub struct Collection {
    pub resource: ApiResource,
    pub namespace: Option<String>,
}

/// An extension of a request that names the object to create, where the body is not JSON.
#[derive(Clone)]
pub struct ObjectName(pub String);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Delete,
}

/// Displays as `get configmap/NAME in NAMESPACE`.
pub struct Operation<'a> {
    pub verb: Verb,
    /// `None` for a path that is no object, such as `/version`.
    pub collection: Option<&'a Collection>,
    /// The object's name, or else the path that is no object.
    pub name: Option<String>,
}

impl<'a> Operation<'a> {
    pub fn of(request: &Request<Bytes>, collection: Option<&'a Collection>) -> Self {
        let path = request.uri().path();
        let name = match collection {
            Some(_) if request.method() == Method::POST => name_of_new_object(request),
            Some(collection) => collection.name_in(path),
            None => Some(path.to_owned()),
        };
        let verb = match *request.method() {
            Method::POST => Verb::Create,
            Method::PUT => Verb::Update,
            Method::DELETE => Verb::Delete,
            _ if name.is_some() => Verb::Get,
            _ if has_parameter(request, "watch=true") => Verb::Watch,
            _ => Verb::List,
        };
        Self { verb, collection, name }
    }

    /// Whether the request is about the kind `K`.
    pub fn is_about<K: Resource<DynamicType = ()>>(&self) -> bool {
        self.collection.is_some_and(|collection| {
            collection.resource.group == K::group(&()) && collection.resource.kind == K::kind(&())
        })
    }
}

impl Collection {
    /// The name in `/api/v1/namespaces/NAMESPACE/pods/NAME/log`, if the path goes that far.
    fn name_in(&self, path: &str) -> Option<String> {
        let prefix = DynamicObject::url_path(&self.resource, self.namespace.as_deref());
        let name = path.strip_prefix(&prefix)?.split('/').nth(1)?;
        Some(percent_decode_str(name).decode_utf8_lossy().into_owned())
    }
}

pub fn has_parameter(request: &Request<Bytes>, wanted: &str) -> bool {
    let query = request.uri().query().unwrap_or_default();
    query.split('&').any(|parameter| parameter == wanted)
}

/// Gives `None` where the API server is to generate the name.
fn name_of_new_object(request: &Request<Bytes>) -> Option<String> {
    #[derive(Deserialize)]
    struct Object {
        metadata: ObjectMeta,
    }

    match request.extensions().get() {
        Some(ObjectName(name)) => Some(name.clone()),
        None => serde_json::from_slice::<Object>(request.body()).ok()?.metadata.name,
    }
}

impl Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Get => "get",
            Self::List => "list",
            Self::Watch => "watch",
            Self::Create => "create",
            Self::Update => "update",
            Self::Delete => "delete",
        })
    }
}

impl Display for Operation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = self.verb;
        let Some(Collection { resource, namespace }) = self.collection else {
            return write!(f, "{verb} {}", self.name.as_deref().unwrap_or_default());
        };
        match &self.name {
            Some(name) => write!(f, "{verb} {}/{name}", resource.kind.to_lowercase())?,
            None => write!(f, "{verb} {}", resource.plural)?,
        }
        if let Some(namespace) = namespace {
            write!(f, " in {namespace}")?;
        }
        Ok(())
    }
}
