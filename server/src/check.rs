//! `slabline check`. Files that read as sound are then loaded as a start would, so that the two agree.

use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;

use slabline_persistence::disk::{Disk, LocalDisk};
use slabline_persistence::log::Replay;

use crate::config::Config;
use crate::durability::rehearse;
use crate::engine::Replayer;

pub struct Check {
    pub path: PathBuf,
    pub fixes: bool,
    /// Of the server that is to load the files.
    pub config: Box<Config>,
}

impl Check {
    /// Prints the report. It is an error if the files, as they now are, have a fault.
    pub fn run(&self) -> Result<(), Box<dyn Error>> {
        let disk: Arc<dyn Disk> = Arc::new(LocalDisk);
        let inspect = if self.fixes { slabline_persistence::fix } else { slabline_persistence::check };
        let mut report = inspect(&disk, &self.path)?;
        if report.is_sound() || matches!(report.fault, Some(slabline_persistence::Error::Torn(_))) {
            report.refusal = self.load(&disk).err().map(|error| error.to_string());
        }
        println!("{report}");
        match (report.is_sound(), self.fixes) {
            (true, _) => Ok(()),
            _ if report.refusal.is_some() => {
                Err("a start would be refused, and --fix cannot repair that. If \
                the server has settings of its own, such as databases, name its file with --config"
                    .into())
            }
            (false, true) => Err("--fix cannot repair this fault, and changed nothing".into()),
            (false, false) => Err("there is a fault; --fix keeps what precedes it, and the original".into()),
        }
    }

    fn load(&self, disk: &Arc<dyn Disk>) -> Result<(), Box<dyn Error>> {
        let mut replay = slabline_persistence::replay_at(disk, &self.path)?;
        if !Replay::is_increment(&self.path) {
            return rehearse(replay, &self.config, crate::system::unix_time_us());
        }
        // Its commands need the data of the files before it, so they cannot be run.
        while let Some(chunk) = replay.next_chunk()? {
            Replayer::verify(&self.config, chunk.commands)
                .map_err(|it| it.describe(chunk.path, chunk.offset))?;
        }
        Ok(())
    }
}
