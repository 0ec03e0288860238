//! The `verify` command.

use serde::Serialize;

use super::table::table;
use crate::cli::cluster_args::ClusterArgs;
use crate::cli::console::ReportFormat;
use crate::cli::context::Context;
use crate::error::{ErrorKind, Result};
use crate::text::count;
use crate::toolbox::operator::{self, OperatorQuery, Report};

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

#[derive(Serialize)]
struct OperatorList<'a> {
    operators: &'a [Report],
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let connection = self.cluster.connection(context.deadline);
        let cluster = connection.open().await?;
        let Some(name) = &self.name else {
            let reports = operator::list_operators(cluster, self.all_namespaces).await?;
            return self.print_list(&reports, context);
        };

        let reports = operator::verify(cluster, vec![OperatorQuery::named(name)]).await?;
        if self.output == ReportFormat::Text {
            return print_reports(&reports, context);
        }
        for report in &reports {
            context.console.json(report)?;
        }
        fail_unless_running(&reports)
    }

    fn print_list(&self, reports: &[Report], context: &Context) -> Result<()> {
        match self.output {
            ReportFormat::Json => context.console.json(&OperatorList { operators: reports })?,
            ReportFormat::Text if reports.is_empty() => tracing::info!("there are no operators"),
            ReportFormat::Text => context.console.print(&overview(reports, self.all_namespaces))?,
        }

        let failing = reports.iter().filter(|report| !report.running).count();
        if failing == 0 {
            return Ok(());
        }
        Err(ErrorKind::NotRunning
            .because(format!("not running: {failing} of {}", count(reports.len(), "operator")))
            .help("name one to wait for it, and to see the whole chain of causes"))
    }
}

fn overview(reports: &[Report], with_namespaces: bool) -> String {
    let mut rows = vec![["NAMESPACE", "NAME", "CSV", "STATUS", "CAUSE"].map(String::from).to_vec()];
    for report in reports {
        rows.push(vec![
            report.namespace.clone(),
            report.name.clone(),
            report.csv.as_deref().unwrap_or("<none>").into(),
            if report.running { "Running" } else { "NotRunning" }.into(),
            report.short_cause(),
        ]);
    }
    if !with_namespaces {
        for row in &mut rows {
            row.remove(0);
        }
    }
    table(rows)
}

/// Prints the operators that run, and fails with the causes of those that do not.
pub(super) fn print_reports(reports: &[Report], context: &Context) -> Result<()> {
    for report in reports.iter().filter(|report| report.running) {
        for line in report.summary() {
            context.console.outcome(&line)?;
        }
    }
    fail_unless_running(reports)
}

/// Returns the last failure, and logs those before it.
pub(super) fn fail_unless_running(reports: &[Report]) -> Result<()> {
    let mut failures: Vec<_> = reports.iter().filter_map(Report::failure).collect();
    let Some(last) = failures.pop() else { return Ok(()) };
    for failure in &failures {
        crate::cli::log::error(failure);
    }
    Err(last)
}
