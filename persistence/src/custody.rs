//! The one way in which a snapshot or an AOF takes another's place.
//!
//! A file that the server wrote or loaded is replaced. Any other that holds data is first set aside, under a
//! name that ends in `.aside`. It may have been copied in while the server ran, or come into view through
//! `CONFIG SET`, so the check is made at the moment of replacement.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::disk::{Disk, PendingFile, folder_of, free_name, name_of};
use crate::ledger::{Entry, Ledger};
use crate::log::{Layout, LogPosition, strays};
use crate::snapshot::{self, Identity};
use crate::{Error, Names};

pub(crate) const ASIDE: &str = "aside";

/// Of a file that is accounted for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Replaceable,
    /// It was passed over as the earlier data, but never loaded, so it is set aside when its name is needed.
    Kept,
}

/// Each file of an AOF, with its length.
type LogFiles = Vec<(PathBuf, u64)>;

/// Any thread may use it, but only one at a time may change the files.
pub struct Custody {
    disk: Arc<dyn Disk>,
    snapshots: Mutex<HashMap<PathBuf, (Identity, Standing)>>,
    log: Mutex<Option<LogFiles>>,
}

impl Custody {
    pub fn new(disk: Arc<dyn Disk>) -> Self {
        Self { disk, snapshots: Mutex::default(), log: Mutex::default() }
    }

    pub fn disk(&self) -> &Arc<dyn Disk> {
        &self.disk
    }

    /// Accounts for the snapshot as it now is.
    pub fn adopt_snapshot(&self, names: &Names, standing: Standing) -> io::Result<()> {
        let path = names.snapshot_path();
        if standing == Standing::Kept {
            log::warn!(
                "{} is older than the AOF, and is not loaded. The next save sets it aside",
                path.display()
            );
        }
        let identity = Identity::of(&*self.disk, &path)?;
        self.snapshots.lock().extend(identity.map(|identity| (path, (identity, standing))));
        Ok(())
    }

    /// Lets the AOF as it now is be replaced. One that cannot be read stays unaccounted for.
    pub fn adopt_log(&self, names: &Names) {
        let layout = Layout::find(&*self.disk, names).ok().flatten();
        *self.log.lock() = layout.and_then(|layout| self.files_of(&layout).ok());
    }

    /// Makes `file` the snapshot. `position` is the AOF's at its instant, if that was on.
    pub fn commit_snapshot(
        &self,
        names: &Names,
        mut file: PendingFile,
        position: Option<LogPosition>,
    ) -> io::Result<()> {
        let (disk, path) = (&*self.disk, names.snapshot_path());
        file.sync()?;
        let identity = Identity::of_file(&file.handle())?;
        let known = self.snapshots.lock().get(&path).copied();
        let is_foreign = |found| known != Some((found, Standing::Replaceable));
        // A file that cannot even be read may still be somebody's only copy.
        if disk.stat(&path)?.is_some_and(|stat| !stat.is_folder && stat.len > 0)
            && Identity::of(disk, &path).ok().flatten().is_none_or(is_foreign)
            && !snapshot::holds_nothing(disk, &path).unwrap_or(false)
        {
            self.set_aside(&path)?;
        }
        file.rename(&path)?;
        self.snapshots.lock().insert(path, (identity, Standing::Replaceable));
        disk.sync_folder(&names.folder)?;
        position.inspect(|&position| self.try_to_record(names, position));
        Ok(())
    }

    /// Notes that the AOF at `position` is later than the snapshot that is accounted for. A new AOF needs
    /// this before its first base is installed.
    pub fn record(&self, names: &Names, position: LogPosition) -> io::Result<()> {
        let snapshot = self.snapshots.lock().get(&names.snapshot_path()).copied();
        Ledger::record(&self.disk, names, Entry { position, snapshot })
    }

    /// For an AOF that is whole already, and starts without the note.
    pub fn try_to_record(&self, names: &Names, position: LogPosition) {
        if let Err(error) = self.record(names, position) {
            log::warn!("The next start may not notice an earlier snapshot that is put back: {error}");
        }
    }

    /// Comes before a new AOF is created.
    pub fn make_way_for_log(&self, names: &Names) -> io::Result<()> {
        let disk = &*self.disk;
        let is_replaceable = || -> Result<bool, Error> {
            let Some(layout) = Layout::find(disk, names)? else { return Ok(true) };
            let is_adopted = !layout.is_single_file && *self.log.lock() == Some(self.files_of(&layout)?);
            Ok(is_adopted || layout.holds_nothing(&self.disk)? || layout.is_one_off(&self.disk)?)
        };
        if is_replaceable().unwrap_or(false) {
            return Ok(());
        }
        let (mut files, single) = (Layout::all_files(disk, names)?, names.single_log_path());
        if disk.stat(&single)?.is_some() && !files.iter().any(|path| name_of(path) == names.log) {
            files.insert(0, single);
        }
        let Some(from) = files.last().map(|path| folder_of(path).to_owned()) else { return Ok(()) };
        let aside = free_name(disk, &names.log_folder_path(), ASIDE)?;
        disk.create_folder(&aside)?;
        disk.sync_folder(&names.folder)?;
        // The manifest goes last. Until then a start is refused, where it might take the rest for litter.
        files.iter().try_for_each(|path| disk.rename(path, &aside.join(name_of(path))))?;
        disk.sync_folder(&aside)?;
        warn_of_move(&from.join(&names.log), &aside);
        disk.sync_folder(&from)
    }

    /// Comes before litter is removed. `end` is where the AOF that was loaded ends.
    pub fn set_aside_strays(&self, names: &Names, end: Option<LogPosition>) -> Result<(), Error> {
        Ok(strays(&self.disk, names, end)?.iter().try_for_each(|path| self.set_aside(path))?)
    }

    fn set_aside(&self, path: &Path) -> io::Result<()> {
        let aside = free_name(&*self.disk, path, ASIDE)?;
        self.disk.rename(path, &aside).inspect(|()| warn_of_move(path, &aside))
    }

    fn files_of(&self, layout: &Layout) -> io::Result<LogFiles> {
        let with_len = |path: PathBuf| Ok((path.clone(), self.disk.stat(&path)?.map_or(0, |stat| stat.len)));
        layout.paths().into_iter().map(with_len).collect()
    }
}

fn warn_of_move(from: &Path, to: &Path) {
    log::warn!("Moved {} to {}, since it may hold data that is nowhere else", from.display(), to.display());
}
