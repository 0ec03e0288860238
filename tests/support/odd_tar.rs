//! Entries of a tar, byte by byte, as no builder would write them.

pub const SIZE: usize = 124;
pub const TYPE: usize = 156;
pub const LINK: usize = 157;
pub const MAGIC: usize = 257;
pub const PREFIX: usize = 345;
pub const GNU_MAGIC: &str = "ustar  \0";

#[derive(Clone)]
pub struct Entry {
    header: [u8; 512],
    content: Vec<u8>,
}

impl Entry {
    /// With a sound ustar header.
    pub fn new(entry_type: u8, name: &str, content: impl Into<Vec<u8>>) -> Self {
        let content = content.into();
        let size = format!("{:011o}", content.len());
        let entry = Self { header: [0; 512], content }.with(0, name).with(100, "0000755");
        entry.with(SIZE, size).with(TYPE, [entry_type]).with(MAGIC, "ustar\x0000")
    }

    pub fn pax(records: &[(&str, &str)]) -> Self {
        let mut text = String::new();
        for (key, value) in records {
            let rest = format!(" {key}={value}\n");
            let length =
                (rest.len()..).find(|total| total.to_string().len() + rest.len() == *total);
            text += &format!("{}{rest}", length.unwrap());
        }
        Self::new(b'x', "records", text)
    }

    pub fn with(mut self, offset: usize, bytes: impl AsRef<[u8]>) -> Self {
        self.header[offset..][..bytes.as_ref().len()].copy_from_slice(bytes.as_ref());
        self
    }
}

/// It has no end marker, so that one such tar can be the content of an entry of another.
pub fn tar(entries: &[Entry]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for entry in entries {
        let blank = entry.clone().with(148, [b' '; 8]);
        let sum: u32 = blank.header.iter().map(|byte| u32::from(*byte)).sum();
        bytes.extend(blank.with(148, format!("{sum:06o}\0")).header);
        bytes.extend(&entry.content);
        bytes.resize(bytes.len().next_multiple_of(512), 0);
    }
    bytes
}

/// A manifest that any bundle may have.
pub fn configmap(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\n")
}
