//! The list of a log's files, in Redis's format.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use crate::Error;
use crate::disk::{Access, Disk, FileReader, PendingFile, folder_of};

const MAX_MANIFEST_BYTES: u64 = 16 << 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listed {
    pub name: String,
    pub sequence: u64,
}

/// Files that Redis marks as history are left out, which makes them litter.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Manifest {
    pub base: Option<Listed>,
    pub increments: Vec<Listed>,
}

impl Manifest {
    pub fn read(disk: &dyn Disk, path: &Path) -> Result<Self, Error> {
        let mut text = Vec::new();
        FileReader::whole(disk.open(path, Access::Read)?).take(MAX_MANIFEST_BYTES).read_to_end(&mut text)?;
        let (mut manifest, mut names, mut offset) = (Self::default(), HashSet::new(), 0);
        let damaged = |offset, reason| Error::Damaged { path: path.into(), offset, reason };
        if text.len() as u64 == MAX_MANIFEST_BYTES {
            return Err(damaged(0, "this is too long for a manifest"));
        }
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            manifest.add_line(line.trim_ascii(), &mut names).map_err(|reason| damaged(offset, reason))?;
            offset += line.len() as u64;
        }
        if manifest.files().next().is_none() {
            return Err(damaged(0, "the manifest lists no file"));
        }
        Ok(manifest)
    }

    fn add_line(&mut self, line: &[u8], names: &mut HashSet<String>) -> Result<(), &'static str> {
        const MALFORMED: &str = "a manifest line must read: file NAME seq NUMBER type b|i|h";
        if line.is_empty() || line.starts_with(b"#") {
            return Ok(());
        }
        let words = slabline_protocol::split_words(line).map_err(|_| MALFORMED)?;
        let (pairs, []) = words.as_chunks::<2>() else { return Err(MALFORMED) };
        let field = |wanted: &str| {
            let pair = pairs.iter().find(|[name, _]| name.eq_ignore_ascii_case(wanted.as_bytes()));
            pair.and_then(|[_, value]| str::from_utf8(value).ok()).ok_or(MALFORMED)
        };
        let sequence = field("seq")?.parse::<u32>().map_err(|_| MALFORMED)?.into();
        let file = Listed { name: field("file")?.into(), sequence };
        if Path::new(&file.name).file_name() != Some(file.name.as_ref()) {
            return Err("the manifest names a file outside its folder");
        }
        match field("type")? {
            "h" => {}
            "b" | "i" if !names.insert(file.name.clone()) => return Err("the manifest lists a file twice"),
            "b" if self.base.is_some() => return Err("the manifest lists a second base"),
            "b" => self.base = Some(file),
            "i" if self.increments.last().is_some_and(|last| last.sequence >= sequence) => {
                return Err("the manifest's increments are out of order");
            }
            "i" => self.increments.push(file),
            _ => return Err(MALFORMED),
        }
        Ok(())
    }

    /// In the order of replay.
    pub fn files(&self) -> impl Iterator<Item = &Listed> {
        self.base.iter().chain(&self.increments)
    }

    pub fn lists(&self, name: &str) -> bool {
        self.files().any(|file| file.name == name)
    }

    /// Puts this manifest in place, once the names of its files are durable. The caller then syncs the
    /// folder. After an error, the old manifest stands.
    pub fn replace(&self, disk: &Arc<dyn Disk>, path: &Path) -> io::Result<()> {
        let mut text = String::new();
        let types = self.base.iter().map(|_| 'b').chain(std::iter::repeat('i'));
        for (file, letter) in self.files().zip(types) {
            let _ = writeln!(text, "file {} seq {} type {letter}", quoted(&file.name), file.sequence);
        }
        let mut pending = PendingFile::create(disk, path)?;
        pending.write_all(text.as_bytes())?;
        disk.sync_folder(folder_of(path))?;
        pending.rename(path)
    }
}

fn quoted(name: &str) -> String {
    let escaped = name.as_bytes().escape_ascii().to_string();
    if escaped == name && !name.contains(' ') { escaped } else { format!("\"{escaped}\"") }
}
