//! The refusal to choose between an AOF and a snapshot, with a command for each choice.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use crate::Names;
use crate::custody::ASIDE;
use crate::disk::{Disk, free_name, name_of};
use crate::log::Layout;

/// The data set that the settings would ignore may be the one that is wanted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Conflict {
    /// The AOF's folder, or its single file.
    pub log: PathBuf,
    pub snapshot: PathBuf,
    pub appendonly: bool,
    pub relation: Relation,
    /// Shell commands.
    set_log_aside: String,
    set_snapshot_aside: String,
}

/// How the ignored data set stands to the chosen one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Relation {
    Ahead,
    /// An earlier snapshot has taken the place of the last one saved.
    PutBack,
    Unrelated,
    /// There is an AOF with data, but no snapshot.
    Alone,
}

impl Conflict {
    pub(super) fn new(
        disk: &dyn Disk,
        names: &Names,
        layout: &Layout,
        appendonly: bool,
        relation: Relation,
    ) -> io::Result<Self> {
        let (log, snapshot) = (layout.path(names), names.snapshot_path());
        let aside = |path| free_name(disk, path, ASIDE).map(|path| quoted(&path));
        let is_others = |name: &String| name.ends_with(".manifest") && *name != names.manifest();
        let set_log_aside = if !layout.is_single_file && disk.list(&log)?.iter().any(is_others) {
            let files = Layout::all_files(disk, names)?;
            let files = Vec::from_iter(files.iter().map(|path| quoted(Path::new(&name_of(path)))));
            format!("mkdir {0} && (cd {1} && mv -- {2} {0})", aside(&log)?, quoted(&log), files.join(" "))
        } else {
            format!("mv {} {}", quoted(&log), aside(&log)?)
        };
        let set_snapshot_aside = format!("mv {} {}", quoted(&snapshot), aside(&snapshot)?);
        Ok(Self { log, snapshot, appendonly, relation, set_log_aside, set_snapshot_aside })
    }
}

/// As a shell reads it.
fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

impl fmt::Display for Conflict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (log, snapshot) = (self.log.display(), self.snapshot.display());
        let (setting, chosen, ignored) =
            if self.appendonly { ("yes", &log, &snapshot) } else { ("no", &snapshot, &log) };
        let relation = match self.relation {
            Relation::Ahead => "holds later writes",
            Relation::PutBack => "is an earlier snapshot that has been put back",
            Relation::Unrelated => "holds other data",
            Relation::Alone => "holds the only data",
        };
        writeln!(
            out,
            "\"appendonly {setting}\" would load {chosen} and ignore {ignored}, which {relation}."
        )?;
        let without_log = if self.relation == Relation::Alone { "empty" } else { "from the snapshot" };
        writeln!(out, "To start {without_log}, move the AOF aside:\n  {}", self.set_log_aside)?;
        match self.appendonly {
            true => {
                write!(out, "To start from the AOF, move the snapshot aside:\n  {}", self.set_snapshot_aside)
            }
            false => write!(out, "To start from the AOF, add this option:\n  --appendonly yes"),
        }
    }
}
