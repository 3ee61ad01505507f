//! `slabline check`.

use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;

use slabline_persistence::disk::{Disk, LocalDisk};

pub struct Check {
    pub path: PathBuf,
    pub fixes: bool,
}

impl Check {
    /// Prints the report. It is an error if the files, as they now are, have a fault.
    pub fn run(&self) -> Result<(), Box<dyn Error>> {
        let disk: Arc<dyn Disk> = Arc::new(LocalDisk);
        let inspect = if self.fixes { slabline_persistence::fix } else { slabline_persistence::check };
        let report = inspect(&disk, &self.path)?;
        println!("{report}");
        match (report.is_sound(), self.fixes) {
            (true, _) => Ok(()),
            (false, true) => Err("--fix cannot repair this fault, and changed nothing".into()),
            (false, false) => Err("there is a fault; --fix keeps what precedes it, and the original".into()),
        }
    }
}
