//! The `verify` command.

use serde_json::json;

use super::table::table;
use crate::cli::cluster_args::ClusterArgs;
use crate::cli::console::ReportFormat;
use crate::cli::context::Context;
use crate::error::{ErrorKind, Result};
use crate::text::count;
use crate::toolbox::operator::{self, Report, Sought};

/// Wait until an operator runs, or say why it does not
///
/// With no name, it does not wait, and lists every operator as it stands.
#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The operator's package, its Subscription, or one of its ClusterServiceVersions
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: Option<String>,

    /// List the operators of all namespaces
    #[arg(short = 'A', long, conflicts_with = "name")]
    all_namespaces: bool,

    /// The form of the result
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t = ReportFormat::Text)]
    output: ReportFormat,

    #[command(flatten)]
    cluster: ClusterArgs,
}

const EXAMPLES: &str = "\
Examples:
  bundle-unpacker verify demo -n operators
  bundle-unpacker verify demo.v0.1.0 -n operators --timeout 1m -o json
  bundle-unpacker verify -A";

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let connection = self.cluster.connection(context.deadline);
        let cluster = connection.open().await?;
        let Some(name) = &self.name else {
            return self.list(&operator::survey(cluster, self.all_namespaces).await?, context);
        };
        let reports = operator::verify(cluster, vec![Sought::named(name)]).await?;
        if self.output == ReportFormat::Text {
            return conclude(&reports, context);
        }
        reports.iter().try_for_each(|report| context.console.json(report))?;
        reports.iter().find_map(Report::failure).map_or(Ok(()), Err)
    }

    fn list(&self, reports: &[Report], context: &Context) -> Result<()> {
        match self.output {
            ReportFormat::Json => context.console.json(&json!({"operators": reports}))?,
            ReportFormat::Text if reports.is_empty() => tracing::info!("there are no operators"),
            ReportFormat::Text => context.console.print(&overview(reports, self.all_namespaces))?,
        }
        match reports.iter().filter(|report| !report.running).count() {
            0 => Ok(()),
            failing => Err(ErrorKind::NotRunning
                .because(format!("not running: {failing} of {}", count(reports.len(), "operator")))
                .help("name one to wait for it, and to see the whole chain of causes")),
        }
    }
}

fn overview(reports: &[Report], with_namespaces: bool) -> String {
    let mut rows = vec![["NAMESPACE", "NAME", "CSV", "STATUS", "CAUSE"].map(String::from)];
    for report @ Report { namespace, name, csv, running, .. } in reports {
        let status = if *running { "Running" } else { "NotRunning" };
        let csv = csv.as_deref().unwrap_or("<none>");
        rows.push([namespace, name, csv, status, &report.trouble()].map(String::from));
    }
    table(rows.into_iter().map(|row| row.into_iter().skip(usize::from(!with_namespaces)).collect()))
}

/// Says what runs, and fails with every cause of what does not.
pub(super) fn conclude(reports: &[Report], context: &Context) -> Result<()> {
    for line in reports.iter().filter(|report| report.running).flat_map(Report::summary) {
        context.console.outcome(&line)?;
    }
    let mut failures: Vec<_> = reports.iter().filter_map(Report::failure).collect();
    let last = failures.pop();
    failures.iter().for_each(crate::cli::log::error);
    last.map_or(Ok(()), Err)
}
