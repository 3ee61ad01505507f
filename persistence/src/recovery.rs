//! What to load at start-up, when a folder may hold a log, a snapshot or both.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use crate::disk::Disk;
use crate::log::{self, Layout, LogPosition, Replay};
use crate::rdb::Record;
use crate::snapshot::Header;
use crate::{Error, Names};

#[derive(Debug, PartialEq, Eq)]
pub enum Plan {
    /// Start empty. With `appendonly yes`, create a log.
    Nothing,
    /// Load the snapshot. With `appendonly yes`, seed a new log from it before serving.
    Snapshot,
    /// Replay the log and resume it.
    Log,
    /// A peer saved the snapshot after its last write to the log. It does so at every clean shutdown,
    /// but also after a run with the log off, and its files do not say which. Replay the log; if the
    /// snapshot then holds the same data, resume, and otherwise refuse with this.
    LogIfSameData(Box<Conflict>),
}

/// The data set that the settings would ignore may be the later one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Conflict {
    /// The log's folder, or its single file.
    pub log: PathBuf,
    pub snapshot: PathBuf,
    pub appendonly: bool,
    pub relation: Relation,
}

/// How the ignored data set stands to the chosen one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Relation {
    Ahead,
    UnrelatedAndNewer,
    /// There is a log with data, but no snapshot.
    Alone,
}

impl fmt::Display for Conflict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (log, snapshot) = (self.log.display(), self.snapshot.display());
        let (setting, chosen, ignored) =
            if self.appendonly { ("yes", &log, &snapshot) } else { ("no", &snapshot, &log) };
        let relation = match self.relation {
            Relation::Ahead => "holds later writes",
            Relation::UnrelatedAndNewer => "is newer and may hold other data",
            Relation::Alone => "holds the only data",
        };
        write!(out, "\"appendonly {setting}\" would load {chosen} and ignore {ignored}, which {relation}. ")?;
        if self.appendonly {
            write!(
                out,
                "To start from the snapshot, move {log} away. To start from the log, move {snapshot} away."
            )
        } else {
            write!(
                out,
                "To keep the log's data, start with \"appendonly yes\", then run SAVE, stop, and move {log} \
                 away. To go without it, move {log} away now."
            )
        }
    }
}

/// Decides what to load. It changes no file.
pub fn plan(disk: &Arc<dyn Disk>, names: &Names, appendonly: bool) -> Result<Plan, Error> {
    let snapshot = disk.stat(&names.snapshot_path())?;
    let without_log = if snapshot.is_some() { Plan::Snapshot } else { Plan::Nothing };
    let Some(layout) = Layout::find(&**disk, names)? else { return Ok(without_log) };
    let chosen = if appendonly { Plan::Log } else { without_log };
    let log = if layout.is_single_file { names.single_log_path() } else { names.log_folder_path() };
    let conflict =
        |relation| Box::new(Conflict { log, snapshot: names.snapshot_path(), appendonly, relation });

    let Some(snapshot) = snapshot else {
        let is_harmless = appendonly || is_empty(disk, layout)?;
        return if is_harmless { Ok(chosen) } else { Err(Error::Conflict(conflict(Relation::Alone))) };
    };
    let header = Header::read(&**disk, &names.snapshot_path())?;
    if let Some(saved) = header.position
        && let Some(logged) = offset_in_same_log(disk, &layout, saved)?
    {
        let is_ahead = if appendonly { saved.offset > logged } else { logged > saved.offset };
        return if is_ahead { Err(Error::Conflict(conflict(Relation::Ahead))) } else { Ok(chosen) };
    }

    let mut paths = layout.paths();
    // Redis 8 updates its manifest after its last snapshot, which shows that the log was still on.
    paths.extend(appendonly.then(|| names.manifest_path()));
    let mut logged = SystemTime::UNIX_EPOCH;
    for path in paths {
        logged = disk.stat(&path)?.map_or(logged, |stat| stat.modified.max(logged));
    }
    match if appendonly { snapshot.modified > logged } else { logged > snapshot.modified } {
        false => Ok(chosen),
        true if appendonly && !header.is_ours => {
            Ok(Plan::LogIfSameData(conflict(Relation::UnrelatedAndNewer)))
        }
        true => Err(Error::Conflict(conflict(Relation::UnrelatedAndNewer))),
    }
}

/// The log's end, or some offset past `saved`, if that is a position in this log.
fn offset_in_same_log(
    disk: &Arc<dyn Disk>,
    layout: &Layout,
    saved: LogPosition,
) -> Result<Option<u64>, Error> {
    let mut replay = Replay::of(disk, layout.clone(), true)?;
    replay.skip_base()?;
    while replay.position().is_none_or(|at| at.id == saved.id && at.offset <= saved.offset)
        && replay.next_chunk()?.is_some()
    {}
    Ok(replay.position().filter(|at| at.id == saved.id).map(|at| at.offset))
}

fn is_empty(disk: &Arc<dyn Disk>, layout: Layout) -> Result<bool, Error> {
    let mut replay = Replay::of(disk, layout, true)?;
    let path = replay.path().to_owned();
    if let Some(base) = replay.base() {
        while let Some(record) = base.next_record().map_err(|error| Error::in_rdb(&path, error))? {
            if matches!(record, Record::Key(_) | Record::Library(_)) {
                return Ok(false);
            }
        }
    }
    Ok(replay.next_chunk()?.is_none())
}

/// Removes what interrupted saves and rewrites left behind, and returns the paths. Call it with the
/// folder locked for writing, after a successful load and before any save or rewrite.
pub fn remove_litter(disk: &dyn Disk, names: &Names) -> Result<Vec<PathBuf>, Error> {
    log::remove_litter(disk, names)
}
