//! The `verify` command.

use super::cluster_args::ClusterArgs;
use super::console::ReportFormat;
use super::context::Context;
use crate::error::Result;
use crate::operator::{self, Report};

/// Wait until an operator runs, or say why it does not
#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The operator's package, or one of its ClusterServiceVersions
    #[arg(value_name = "PACKAGE|CSV", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: String,

    /// The form of the result
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t = ReportFormat::Text)]
    output: ReportFormat,

    #[command(flatten)]
    cluster: ClusterArgs,
}

const EXAMPLES: &str = "\
Examples:
  bundle-unpacker verify demo -n operators
  bundle-unpacker verify demo.v0.1.0 -n operators --timeout 1m -o json";

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let connection = self.cluster.connection(context.deadline);
        let reports = operator::verify(connection.open().await?, &[&self.name]).await?;
        if self.output == ReportFormat::Text {
            return conclude(&reports, context);
        }
        reports.iter().try_for_each(|report| context.console.json(report))?;
        reports.iter().find_map(Report::failure).map_or(Ok(()), Err)
    }
}

/// Says what runs, and fails with every cause of what does not.
pub(super) fn conclude(reports: &[Report], context: &Context) -> Result<()> {
    for line in reports.iter().filter(|report| report.running).flat_map(Report::summary) {
        context.console.outcome(&line)?;
    }
    let mut failures: Vec<_> = reports.iter().filter_map(Report::failure).collect();
    let last = failures.pop();
    failures.iter().for_each(super::log::error);
    last.map_or(Ok(()), Err)
}
