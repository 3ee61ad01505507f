//! The file that holds the process id.

use std::path::PathBuf;
use std::{fs, process};

/// Removes the file when dropped.
pub struct Pidfile(PathBuf);

impl Pidfile {
    /// A failure is only a warning, as in Redis, whose stock config names a place that only root can write.
    pub fn write(path: PathBuf) -> Option<Self> {
        let written = fs::write(&path, format!("{}\n", process::id()));
        written.inspect_err(|error| log::warn!("Cannot write pidfile {}: {error}", path.display())).ok()?;
        Some(Self(path))
    }
}

impl Drop for Pidfile {
    fn drop(&mut self) {
        // Configs name /dev/null to have no pidfile.
        if self.0.is_file()
            && let Err(error) = fs::remove_file(&self.0)
        {
            log::warn!("Cannot remove pidfile {}: {error}", self.0.display());
        }
    }
}
