//! What every command is given, and how it tells of its work.

use std::rc::Rc;

use super::cluster_args::ClusterArgs;
use super::console::Console;
use super::findings;
use super::log::{self, LogFormat};
use super::progress::Progress;
use super::pull_args::PullArgs;
use crate::bundle::Finding;
use crate::cluster::Connection;
use crate::error::{Error, Result};
use crate::retry::Deadline;
use crate::source::{Loader, Source};
use crate::termination::Line;
use crate::unpack::Observer;

pub struct Context {
    pub deadline: Deadline,
    pub console: Rc<Console>,
    pub log_format: LogFormat,
}

impl Context {
    pub fn loader(&self, pull: &PullArgs, cluster: &ClusterArgs) -> Result<(Loader, Connection)> {
        let connection = cluster.connection(self.deadline);
        let mut loader = Loader::new(pull.options(), connection.clone(), self.deadline)?;
        loader.progress = Progress::of_layer;
        Ok((loader, connection))
    }
}

impl Observer for Context {
    fn found(&self, source: &Source, all: &[Finding]) {
        for finding in all {
            if finding.is_error() {
                self.console.remember(Line::Text(finding.to_string()));
            }
            findings::log(self.log_format, source, finding);
        }
    }

    fn packed(&self, summary: String) {
        tracing::info!("{summary}");
        self.console.remember(Line::Text(summary));
    }

    fn note(&self, line: Line) {
        self.console.remember(line);
    }

    fn failed(&self, error: &Error) {
        log::error(error);
        self.console.remember(Line::Text(error.message.clone()));
    }

    fn wrote(&self, result: Line) -> Result<()> {
        self.console.result(result)
    }
}
