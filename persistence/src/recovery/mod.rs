//! What to load at start-up, when a folder may hold an AOF, a snapshot or both.
//!
//! `appendonly` names the one to load. The other is passed over only if it is known to be the earlier, and
//! that is decided by what the files hold, never by their times: those change when a folder is copied.

mod conflict;

use std::path::PathBuf;
use std::sync::Arc;

pub use conflict::{Conflict, Relation};

use crate::custody::{Custody, Standing};
use crate::disk::Disk;
use crate::ledger::{Entry, Ledger};
use crate::log::{self, Layout, LogPosition, Replay};
use crate::snapshot::{Header, Identity};
use crate::{Error, Names};

#[derive(Debug, PartialEq, Eq)]
pub enum Plan {
    /// Start empty. With `appendonly yes`, create an AOF.
    Nothing,
    /// Load the snapshot. With `appendonly yes`, seed a new AOF from it before serving.
    Snapshot,
    /// Replay the AOF and resume it.
    Log,
    /// As `Log`, if a comparison of the data settles the doubt.
    LogUnless(Box<Doubt>),
    /// As `Snapshot`, if a comparison of the data settles the doubt.
    SnapshotUnless(Box<Doubt>),
}

/// How a snapshot's data stands to an AOF's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Likeness {
    Same,
    /// The AOF held just this data at some point, and went on.
    Earlier,
    Different,
}

/// The files do not say which is the later, so their data must.
#[derive(Debug, PartialEq, Eq)]
pub struct Doubt {
    /// Points of the AOF before this offset do not count for [`Likeness::Earlier`].
    pub from_offset: u64,
    /// What lets the start go on, besides [`Likeness::Same`].
    pub harmless: Option<Likeness>,
    conflict: Conflict,
}

impl Doubt {
    pub fn settle(self, likeness: Likeness, custody: &Custody, names: &Names) -> Result<(), Error> {
        match (likeness, self.conflict.appendonly) {
            _ if likeness != Likeness::Same && Some(likeness) != self.harmless => {
                return Err(Error::Conflict(Box::new(self.conflict)));
            }
            (Likeness::Same, true) => custody.adopt_snapshot(names, Standing::Replaceable)?,
            (Likeness::Same, false) => custody.adopt_log(names),
            (_, true) => custody.adopt_snapshot(names, Standing::Kept)?,
            (_, false) => warn_of_unused_log(&self.conflict.log),
        }
        Ok(())
    }
}

/// Whether the folder has an AOF that a server kept up, as opposed to one from a lone `BGREWRITEAOF`.
pub fn has_log(disk: &Arc<dyn Disk>, names: &Names) -> Result<bool, Error> {
    Layout::to_load(disk, names)?.map_or(Ok(false), |layout| Ok(!layout.is_one_off(disk)?))
}

/// Decides what to load, and tells `custody` which files are accounted for. It changes no file.
pub fn plan(custody: &Custody, names: &Names, appendonly: bool) -> Result<Plan, Error> {
    let disk = custody.disk();
    let (ledger, identity) = (Ledger::read(&**disk, names)?, Identity::of(&**disk, &names.snapshot_path())?);
    let without_log = if identity.is_some() { Plan::Snapshot } else { Plan::Nothing };
    if !appendonly && ledger.is_for_other_snapshots(names) {
        ::log::info!("{} goes with another dbfilename, and is not loaded", names.manifest_path().display());
        return Ok(without_log);
    }
    let Some(layout) = Layout::to_load(disk, names)? else { return Ok(without_log) };
    let single = names.single_log_path();
    if !layout.is_single_file && disk.stat(&single)?.is_some_and(|stat| stat.len > 0) {
        ::log::warn!(
            "{} is not loaded, since there is {}",
            single.display(),
            names.manifest_path().display()
        );
    }
    let is_empty = layout.holds_nothing(disk)?;
    if !appendonly && (is_empty || layout.is_one_off(disk)?) {
        return Ok(without_log);
    }
    let conflict = |relation| Conflict::new(&**disk, names, &layout, appendonly, relation);
    let Some(identity) = identity else {
        return if appendonly {
            Ok(Plan::Log)
        } else {
            Err(Error::Conflict(conflict(Relation::Alone)?.into()))
        };
    };

    let evidence = Evidence::gather(disk, names, &layout, &ledger, identity)?;
    let verdict = if appendonly { evidence.for_log(disk, &layout)? } else { evidence.for_snapshot() };
    match (verdict, appendonly) {
        (Verdict::Other(standing), true) if !is_empty || evidence.is_in_history() => {
            custody.adopt_snapshot(names, standing)?;
            if standing == Standing::Replaceable && evidence.offsets.is_none_or(|(saved, end)| saved < end) {
                let snapshot = names.snapshot_path();
                ::log::info!(
                    "The AOF went on from {}; to start from that, move the AOF away",
                    snapshot.display()
                );
            }
            Ok(Plan::Log)
        }
        (_, true) if is_empty => Ok(Plan::Snapshot),
        (Verdict::Other(Standing::Replaceable), _) => {
            custody.adopt_log(names);
            Ok(Plan::Snapshot)
        }
        (Verdict::Other(Standing::Kept), _) => {
            warn_of_unused_log(&layout.path(names));
            Ok(Plan::Snapshot)
        }
        (Verdict::Refuse(relation), _) => Err(Error::Conflict(conflict(relation)?.into())),
        (Verdict::Compare(relation, harmless), _) => {
            let from_offset = evidence.entry.map_or(0, |entry| entry.position.offset);
            let doubt = Box::new(Doubt { from_offset, harmless, conflict: conflict(relation)? });
            Ok(if appendonly { Plan::LogUnless(doubt) } else { Plan::SnapshotUnless(doubt) })
        }
    }
}

fn warn_of_unused_log(log: &std::path::Path) {
    ::log::warn!("{} is not loaded, since appendonly is no. A new AOF would set it aside", log.display());
}

/// On the file that `appendonly` does not name.
enum Verdict {
    /// It can be passed over.
    Other(Standing),
    Compare(Relation, Option<Likeness>),
    Refuse(Relation),
}

struct Evidence {
    snapshot: Header,
    base: Header,
    /// If the snapshot was saved from this AOF: its offset, and the AOF's end or some offset past the first.
    offsets: Option<(u64, u64)>,
    /// Whether the AOF has been kept by a server that writes a ledger.
    has_ledger: bool,
    /// What the ledger last saw under the snapshot's name.
    entry: Option<Entry>,
    /// Its standing, if the snapshot is that very file.
    listed: Option<Standing>,
}

impl Evidence {
    fn gather(
        disk: &Arc<dyn Disk>,
        names: &Names,
        layout: &Layout,
        ledger: &Ledger,
        identity: Identity,
    ) -> Result<Self, Error> {
        let snapshot = Header::read(&**disk, &names.snapshot_path())?;
        let mut replay = Replay::of(disk, layout.clone(), true)?;
        replay.skip_base()?;
        let is_within = |at: LogPosition| {
            snapshot.position.is_some_and(|saved| at.id == saved.id && at.offset <= saved.offset)
        };
        while replay.position().is_none_or(is_within) && replay.next_chunk()?.is_some() {}
        let reached = replay.position();
        let same_log = snapshot.position.zip(reached).filter(|(saved, at)| saved.id == at.id);
        let entry = reached.and_then(|at| ledger.find(at.id, names));
        let listed = entry.and_then(|entry| entry.snapshot).filter(|(known, _)| *known == identity);
        Ok(Self {
            snapshot,
            base: layout.base_header(&**disk)?,
            offsets: same_log.map(|(saved, at)| (saved.offset, at.offset)),
            has_ledger: reached.is_some_and(|at| ledger.knows(at.id)),
            entry,
            listed: listed.map(|(_, standing)| standing),
        })
    }

    /// Whether an AOF that is empty has been emptied since this snapshot, and not just never written to.
    fn is_in_history(&self) -> bool {
        self.listed.is_some() || self.offsets.is_some() || self.base.position.is_some_and(|at| at.offset > 0)
    }

    /// Whether the snapshot is an earlier one than the last that was saved under its name.
    fn is_put_back(&self, saved: u64) -> bool {
        self.has_ledger && self.listed.is_none() && self.entry.is_none_or(|it| saved < it.position.offset)
    }

    fn for_log(&self, disk: &Arc<dyn Disk>, layout: &Layout) -> Result<Verdict, Error> {
        // Only a peer saves a snapshot with no position while its AOF is on.
        let harmless = (!self.snapshot.is_ours).then_some(Likeness::Earlier);
        Ok(match (self.offsets, self.listed) {
            (Some((saved, end)), _) if saved > end => Verdict::Refuse(Relation::Ahead),
            (_, Some(standing)) => Verdict::Other(standing),
            (Some((saved, end)), _) if saved == end => Verdict::Other(Standing::Replaceable),
            (Some((saved, _)), _) if self.is_put_back(saved) => Verdict::Compare(Relation::PutBack, None),
            (Some(_), _) if self.has_ledger => Verdict::Other(Standing::Replaceable),
            (Some(_), _) => Verdict::Other(Standing::Kept),
            _ if self.has_ledger => Verdict::Compare(Relation::Unrelated, harmless),
            _ => match self.snapshot.unix_secs.zip(self.base.unix_secs) {
                // An empty base of the same second is from a first start, which found no snapshot.
                Some((saved, based))
                    if saved < based || (saved == based && layout.base_has_data(disk)?) =>
                {
                    Verdict::Other(Standing::Kept)
                }
                _ => Verdict::Compare(Relation::Unrelated, harmless),
            },
        })
    }

    fn for_snapshot(&self) -> Verdict {
        let is_before_base = self.snapshot.unix_secs.zip(self.base.unix_secs).is_some_and(|(a, b)| a < b);
        match self.offsets {
            Some((saved, end)) if saved >= end => Verdict::Other(Standing::Replaceable),
            Some((saved, _)) if !self.is_put_back(saved) => Verdict::Refuse(Relation::Ahead),
            _ if self.listed.is_some() => Verdict::Compare(Relation::Ahead, None),
            // It was saved with the AOF off, or put here for the very purpose.
            _ if self.has_ledger => Verdict::Other(Standing::Kept),
            _ if is_before_base => Verdict::Compare(Relation::Ahead, None),
            _ if self.snapshot.is_ours => Verdict::Other(Standing::Kept),
            _ => Verdict::Compare(Relation::Ahead, Some(Likeness::Different)),
        }
    }
}

/// Removes what interrupted saves and rewrites left behind, and returns the paths. Call it with the files
/// locked for writing, after a successful load and before any save or rewrite. An AOF that is not in use
/// may be another server's, and is left alone.
pub fn remove_litter(disk: &dyn Disk, names: &Names, uses_log: bool) -> Result<Vec<PathBuf>, Error> {
    let mut removed = if uses_log { log::remove_litter(disk, names)? } else { Vec::new() };
    removed.extend(crate::disk::remove_temporaries(disk, &names.snapshot_path())?);
    Ok(removed)
}
