//! Prints the ConfigMap of a bundle as JSON.
//!
//!     cargo run --no-default-features --example unpack -- tests/fixtures/demo

use std::process::ExitCode;

use bundle_unpacker::{Error, Fetcher, PackOptions, PullOptions};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Some(source) = std::env::args().nth(1) else {
        eprintln!("usage: unpack SOURCE");
        return ExitCode::from(2);
    };
    match unpack(&source).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(error.kind.exit_code())
        }
    }
}

async fn unpack(source: &str) -> Result<(), Error> {
    let files = Fetcher::new(PullOptions::default()).fetch(&source.parse()?).await?;
    let checked = files.check()?;
    let warnings = checked.findings.clone();
    let bundle = checked.into_bundle()?;
    for warning in warnings {
        eprintln!("warning: {warning}");
    }
    for configmap in bundle.pack(PackOptions::default())?.to_configmaps("bundle")? {
        println!("{}", serde_json::to_string_pretty(&configmap)?);
    }
    Ok(())
}
