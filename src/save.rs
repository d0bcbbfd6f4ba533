//! The flags of the commands that find values: `--save`, and those of every study.

use std::path::PathBuf;

use incident_sim::study::Saved;

use crate::exit::{Result, note};
use crate::flags::{Destination, OutputFlags, StudyFlags};
use crate::guard;
use crate::output::{Changes, Output};

#[derive(clap::Args)]
pub struct FindFlags {
    /// Write the scenario to this file, with its comments and what was found
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    #[command(flatten)]
    pub study: StudyFlags,
    #[command(flatten)]
    output: OutputFlags,
}

impl FindFlags {
    /// Checks both outputs before the work starts.
    pub fn open(&self) -> Result<Destination> {
        if let Some(path) = &self.save {
            let Output::File(_) = Output::open(Some(path))? else {
                return Err("--save needs a file, since the report goes to stdout".into());
            };
            guard::check(&self.save.iter().chain(&self.output.out).collect::<Vec<_>>(), &[])?;
        }
        self.output.open()
    }

    /// Writes the report and the scenario together, or neither. With nothing to save, the file is
    /// left as it was.
    pub fn write(
        &self,
        destination: &Destination,
        report: &str,
        saved: Option<&Saved>,
    ) -> Result<()> {
        let mut changes = Changes::default();
        match (&self.save, saved) {
            (Some(path), Some(saved)) => {
                Output::File(path.clone()).stage(saved.file_at(path).as_bytes(), &mut changes)?;
            }
            (Some(path), None) => note(&format!("{} was not written", path.display())),
            (None, _) => {}
        }
        destination.stage(report.as_bytes(), &mut changes)?;
        changes.commit()
    }
}
