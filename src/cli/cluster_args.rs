//! The flags that choose a cluster and a namespace, spelled as kubectl spells them.

use std::path::PathBuf;

use crate::cluster::{ClusterOptions, Connection};
use crate::retry::Deadline;

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterArgs {
    /// The namespace [default: the context's, or the pod's]
    #[arg(short, long, env = "BUNDLE_UNPACKER_NAMESPACE", value_parser = super::values::namespace)]
    pub namespace: Option<String>,

    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig context
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl ClusterArgs {
    pub fn connection(&self, deadline: Deadline) -> Connection {
        let Self { namespace, kubeconfig, context } = self.clone();
        Connection::new(ClusterOptions { namespace, kubeconfig, context }, deadline)
    }
}
