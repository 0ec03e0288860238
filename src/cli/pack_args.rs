//! The flags that say how a bundle is stored.

use crate::pack::options::MAX_CONFIGMAP_BYTES;
use crate::pack::{Encoding, PackOptions};

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Storage")]
pub struct EncodingArgs {
    /// How to store the manifests
    #[arg(long, value_enum, default_value_t = EncodingArg::Auto, env = "BUNDLE_UNPACKER_ENCODING")]
    encoding: EncodingArg,

    /// Lower the limit on a ConfigMap's size, such as 900000 or 512Ki
    #[arg(long, value_name = "BYTES", default_value_t = MAX_CONFIGMAP_BYTES, value_parser = size, env = "BUNDLE_UNPACKER_MAX_SIZE")]
    max_size: usize,
}

// The same flags, for a command that splits a bundle only when it is told to.
#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Storage")]
pub struct PackArgs {
    #[command(flatten)]
    encoding: EncodingArgs,

    /// Let a bundle that does not fit one ConfigMap span several
    #[arg(long, env = "BUNDLE_UNPACKER_SPLIT", value_parser = clap::builder::BoolishValueParser::new())]
    split: bool,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
enum EncodingArg {
    /// The cheapest form that fits: gzip at rising effort, then compact
    Auto,
    /// Each file as it is
    Plain,
    /// Each file gzipped, as OLM's own Job stores it
    Gzip,
    /// Each object as minified JSON, gzipped at the highest effort
    Compact,
}

impl PackArgs {
    pub fn options(&self) -> PackOptions {
        PackOptions { split: self.split, ..self.encoding.options() }
    }
}

impl EncodingArgs {
    pub fn options(&self) -> PackOptions {
        let encoding = match self.encoding {
            EncodingArg::Auto => None,
            EncodingArg::Plain => Some(Encoding::Plain),
            EncodingArg::Gzip => Some(Encoding::Gzip),
            EncodingArg::Compact => Some(Encoding::Compact),
        };
        PackOptions { encoding, max_size: self.max_size, split: false }
    }
}

fn size(text: &str) -> Result<usize, String> {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let number = text.strip_suffix(unit).and_then(|digits| digits.parse::<usize>().ok());
    let scale = match unit {
        "" => Some(1),
        "k" | "K" | "kB" | "KB" => Some(1000),
        "Ki" | "KiB" => Some(1 << 10),
        "M" | "MB" => Some(1_000_000),
        "Mi" | "MiB" => Some(1 << 20),
        _ => None,
    };
    if let Some((number, scale)) = number.zip(scale)
        && let Some(bytes @ 1..=MAX_CONFIGMAP_BYTES) = number.checked_mul(scale)
    {
        return Ok(bytes);
    }
    Err(format!(
        "give a whole number, with k or Ki if you like, up to the API server's \
         {MAX_CONFIGMAP_BYTES} bytes"
    ))
}
