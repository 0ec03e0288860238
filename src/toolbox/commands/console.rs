//! The output that only the toolbox's commands print.

use crate::cli::console::Console;
use crate::cli::termination::Line;
use crate::error::Result;

impl Console {
    /// Like [`Self::result`], for any line of text.
    pub fn outcome(&self, line: &str) -> Result<()> {
        self.result(Line::Text(line.into()))
    }

    /// Prints a stream of YAML documents.
    pub fn documents(&self, documents: impl Iterator<Item = String>) -> Result<()> {
        for document in documents {
            self.write_data(&format!("---\n{document}"))?;
        }
        Ok(())
    }
}
