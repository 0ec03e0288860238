//! Saves renewed tokens in the kubeconfig that they came from.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};

use serde_json::{Map, Value};

use crate::cluster::kubeconfig::EntryOrigin;
use crate::yaml;

/// Sets keys in the user's `auth-provider.config`, while it holds the lock file that kubectl uses.
pub fn save_provider_config(
    user: &EntryOrigin,
    changes: &HashMap<String, String>,
) -> io::Result<()> {
    let lock = user.file.with_added_extension("lock");
    File::create_new(&lock)
        .map_err(|error| io::Error::other(format!("{}: {error}", lock.display())))?;
    let saved = rewrite(user, changes);
    let unlocked = fs::remove_file(&lock);
    saved.and(unlocked)
}

/// The file is edited as untyped YAML, so that entries which we cannot read are kept too.
fn rewrite(user: &EntryOrigin, changes: &HashMap<String, String>) -> io::Result<()> {
    let mut documents = yaml::to_values(&fs::read(&user.file)?).map_err(io::Error::other)?;
    let config = documents
        .iter_mut()
        .find_map(|document| provider_config(document, &user.name))
        .ok_or(io::ErrorKind::NotFound)?;
    for (key, value) in changes {
        config.insert(key.clone(), value.as_str().into());
    }
    let texts: Vec<_> = documents.iter().map(yaml::to_yaml).collect();
    let text = texts.join("---\n");

    // As kubectl does, we write in place. The file may be a mount or a link, or have another group.
    let mut file = File::options().write(true).open(&user.file)?;
    file.write_all(text.as_bytes())?;
    file.set_len(text.len() as u64)
}

fn provider_config<'a>(document: &'a mut Value, user: &str) -> Option<&'a mut Map<String, Value>> {
    let users = document.get_mut("users")?.as_array_mut()?;
    let entry =
        users.iter_mut().find(|entry| entry.get("name").is_some_and(|name| name == user))?;
    entry.pointer_mut("/user/auth-provider/config")?.as_object_mut()
}
