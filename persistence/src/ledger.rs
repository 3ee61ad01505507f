//! A file beside the AOF's manifest that says which snapshot the AOF has left behind. Without it, a backup
//! that has been put back looks like any snapshot that was saved before the AOF's last writes.

use std::io::{self, Read, Write};
use std::sync::Arc;

use crate::Names;
use crate::custody::Standing;
use crate::disk::{Access, Disk, FileReader};
use crate::log::{LogPosition, create_base};
use crate::snapshot::Identity;

/// Lines of earlier AOFs and other snapshot names stay, since a crash or a restart can bring either back.
const MAX_LINES: usize = 64;
const MAX_BYTES: u64 = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Entry {
    /// Whatever the server saves later has at least this position.
    pub position: LogPosition,
    /// The snapshot that it knew then, if any.
    pub snapshot: Option<(Identity, Standing)>,
}

/// Each entry with its snapshot's name in ASCII, the latest last.
pub struct Ledger(Vec<(Entry, String)>);

fn escaped_name(names: &Names) -> String {
    names.snapshot.as_bytes().escape_ascii().to_string()
}

impl Ledger {
    /// A missing file is an empty one, and lines that make no sense are left out.
    pub fn read(disk: &dyn Disk, names: &Names) -> io::Result<Self> {
        let (path, mut bytes) = (names.ledger_path(), Vec::new());
        if disk.stat(&path)?.is_some() {
            FileReader::whole(disk.open(&path, Access::Read)?).take(MAX_BYTES).read_to_end(&mut bytes)?;
        }
        Ok(Self(String::from_utf8_lossy(&bytes).lines().filter_map(parse_line).collect()))
    }

    pub fn knows(&self, log_id: u64) -> bool {
        self.0.iter().any(|(entry, _)| entry.position.id == log_id)
    }

    pub fn find(&self, log_id: u64, names: &Names) -> Option<Entry> {
        let wanted = escaped_name(names);
        self.0.iter().find(|(entry, name)| entry.position.id == log_id && *name == wanted).map(|it| it.0)
    }

    /// Whether the AOF belongs to a server with another `dbfilename`.
    pub fn is_for_other_snapshots(&self, names: &Names) -> bool {
        !self.0.is_empty() && self.0.iter().all(|(_, name)| *name != escaped_name(names))
    }

    pub fn record(disk: &Arc<dyn Disk>, names: &Names, new: Entry) -> io::Result<()> {
        let (Self(mut lines), new) = (Self::read(&**disk, names)?, (new, escaped_name(names)));
        if lines.last() == Some(&new) {
            return Ok(());
        }
        lines.retain(|(entry, name)| (entry.position.id, name) != (new.0.position.id, &new.1));
        lines.push(new);
        let text = String::from_iter(lines[lines.len().saturating_sub(MAX_LINES)..].iter().map(line));
        let mut file = create_base(disk, names)?;
        file.write_all(text.as_bytes())?;
        file.commit(&names.ledger_path())
    }
}

fn line((Entry { position, snapshot }, name): &(Entry, String)) -> String {
    let (Identity { len, checksum }, standing) = match *snapshot {
        None => (Identity::default(), "none"),
        Some((identity, Standing::Replaceable)) => (identity, "own"),
        Some((identity, Standing::Kept)) => (identity, "keep"),
    };
    format!("{position} {len:x} {checksum:016x} {standing} {name}\n")
}

fn parse_line(line: &str) -> Option<(Entry, String)> {
    let [id, offset, len, checksum, standing, name] = Vec::from_iter(line.splitn(6, ' ')).try_into().ok()?;
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let identity = Identity { len: hex(len)?, checksum: hex(checksum)? };
    let snapshot = match standing {
        "none" => None,
        "own" => Some((identity, Standing::Replaceable)),
        "keep" => Some((identity, Standing::Kept)),
        _ => return None,
    };
    Some((Entry { position: LogPosition { id: hex(id)?, offset: hex(offset)? }, snapshot }, name.into()))
}
