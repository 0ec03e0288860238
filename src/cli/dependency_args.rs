//! The flag that adds what the sources require.

use super::lint_args::LintArgs;
use crate::catalog::ResolveContext;
use crate::error::Result;
use crate::source::{Loader, Source, packages};

#[derive(clap::Args, Clone, Copy, Debug)]
pub struct DependencyArgs {
    /// Add the bundles that the sources require, from --catalog
    #[arg(long, env = "BUNDLE_UNPACKER_WITH_DEPENDENCIES", value_parser = clap::builder::BoolishValueParser::new())]
    pub with_dependencies: bool,
}

impl DependencyArgs {
    /// Replaces each package among the sources with its image, as if nothing were installed yet.
    pub async fn pin(
        self,
        loader: &Loader,
        sources: Vec<Source>,
        lint: &LintArgs,
    ) -> Result<Vec<Source>> {
        let mut context = None;
        if self.with_dependencies {
            context = Some(lint.with_allowed_cel_rules(ResolveContext::default()));
        }
        packages::pin(loader, sources, context).await
    }
}
