//! Saves renewed tokens in the kubeconfig that they came from.

use std::fs::{self, File};
use std::io::{self, Write};

use serde_json::Value;

use crate::cluster::kubeconfig::{Entry, is_named};
use crate::yaml;

/// Sets keys in the user's `auth-provider.config`, under kubectl's lock.
pub fn save_provider_config(user: &Entry, changes: &[(&str, &str)]) -> io::Result<()> {
    let lock = user.file.with_added_extension("lock");
    File::create_new(&lock)
        .map_err(|error| io::Error::other(format!("{}: {error}", lock.display())))?;
    // In place, as kubectl does: the file may be a mount, a link or another group's.
    let save = |text: String| {
        let mut file = File::options().write(true).open(&user.file)?;
        file.write_all(text.as_bytes())?;
        file.set_len(text.len() as u64)
    };
    changed(user, changes).and_then(save).and(fs::remove_file(&lock))
}

fn changed(user: &Entry, changes: &[(&str, &str)]) -> io::Result<String> {
    let mut documents = yaml::to_values(&fs::read(&user.file)?).map_err(io::Error::other)?;
    let users = documents.iter_mut().filter_map(|it| it.get_mut("users")?.as_array_mut());
    let entry = users.flatten().find(|entry| is_named(entry, &user.name));
    let config = entry.and_then(|it| it.pointer_mut("/user/auth-provider/config"));
    let config = config.and_then(Value::as_object_mut).ok_or(io::ErrorKind::NotFound)?;
    config.extend(changes.iter().map(|(key, value)| ((*key).into(), (*value).into())));
    Ok(Vec::from_iter(documents.iter().map(yaml::to_yaml)).join("---\n"))
}
