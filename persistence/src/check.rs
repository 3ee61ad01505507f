//! Verifies and repairs a snapshot, a log file, a manifest or a log's folder.

use std::fmt;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::Error;
use crate::disk::{Access, Disk, FileReader, PendingFile, folder_of, free_name, name_of};
use crate::log::{Layout, Manifest, Replay, verify_folder};
use crate::rdb::{self, ErrorKind, Record};

const ORIGINAL: &str = "orig";

/// What was sound in one file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileReport {
    pub path: PathBuf,
    pub rdb_version: Option<u16>,
    pub keys: u64,
    pub command_bytes: u64,
}

#[derive(Debug, Default)]
pub struct Report {
    /// In the order of replay, up to the first fault.
    pub files: Vec<FileReport>,
    /// The first fault. A torn tail counts, although a server cuts one by default.
    pub fault: Option<Error>,
    /// What [`fix`] did about the fault, a sentence each. If there is none, the fault remains.
    pub repairs: Vec<String>,
    /// Why a server cannot load what is left. Only one that has tried can fill this in.
    pub refusal: Option<String>,
}

impl Report {
    /// Whether the files load as they now are.
    pub fn is_sound(&self) -> bool {
        (self.fault.is_none() || !self.repairs.is_empty()) && self.refusal.is_none()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for FileReport { path, rdb_version, keys, command_bytes } in &self.files {
            write!(out, "{}: ", path.display())?;
            match (rdb_version, command_bytes) {
                (Some(version), 0) => writeln!(out, "RDB version {version}, {keys} keys"),
                (Some(version), bytes) => {
                    writeln!(out, "RDB version {version}, {keys} keys, {bytes} bytes of commands")
                }
                (None, bytes) => writeln!(out, "{bytes} bytes of commands"),
            }?;
        }
        let fault = self.fault.iter().map(|fault| format!("Fault: {fault}"));
        let refusal = self.refusal.iter().map(|refusal| format!("Fault: {refusal}"));
        let lines = Vec::from_iter(fault.chain(self.repairs.iter().cloned()).chain(refusal));
        write!(out, "{}", if lines.is_empty() { "No fault found.".into() } else { lines.join("\n") })
    }
}

/// Reads everything under `path` and changes nothing. Only a failure to read is an `Err`.
pub fn check(disk: &Arc<dyn Disk>, path: &Path) -> io::Result<Report> {
    Ok(Inspection::of(disk, path)?.report)
}

/// Opens what [`check`] reads, for loading.
pub fn replay_at(disk: &Arc<dyn Disk>, path: &Path) -> Result<Replay, Error> {
    Replay::of(disk, Inspection::default().find_layout(&**disk, path)?, true)
}

/// Keeps all that precedes the first fault, and drops the rest. Every file that it changes or drops
/// stays beside the result, under a name that ends in `.orig`.
///
/// It leaves alone a damaged manifest, a type that Slabline lacks, and a file of which nothing is sound.
pub fn fix(disk: &Arc<dyn Disk>, path: &Path) -> io::Result<Report> {
    let folder = if is_folder(&**disk, path)? { path } else { folder_of(path) };
    let mut locks = Vec::new();
    if !is_manifest(path) {
        locks.push(disk.lock(folder, &name_of(path), Access::Write)?);
    }
    // A folder such as `.` has its name only once it is resolved.
    let folder =
        &folder.canonicalize().ok().filter(|_| folder.file_name().is_none()).unwrap_or(folder.into());
    for manifest in manifests_in(&**disk, folder)? {
        let stem = name_of(&manifest.with_extension(""));
        if name_of(path).starts_with(&stem) || is_folder(&**disk, path)? {
            let name = format!("{}/{}", name_of(folder), name_of(&manifest));
            locks.push(disk.lock(folder_of(folder), &name, Access::Write)?);
        }
    }
    let mut inspection = Inspection::of(disk, path)?;
    inspection.repair(disk)?;
    Ok(inspection.report)
}

#[derive(Default)]
struct Inspection {
    report: Report,
    manifest: Option<(PathBuf, Manifest)>,
    /// The end of the last whole record of the RDB data.
    sound_rdb_len: u64,
}

impl Inspection {
    fn of(disk: &Arc<dyn Disk>, path: &Path) -> io::Result<Self> {
        let mut inspection = Self::default();
        match inspection.read(disk, path) {
            Err(Error::Io(error)) => return Err(error),
            outcome => inspection.report.fault = outcome.err(),
        }
        Ok(inspection)
    }

    fn find_layout(&mut self, disk: &dyn Disk, path: &Path) -> Result<Layout, Error> {
        Ok(match find_manifest(disk, path)? {
            None => Layout::single_file(path),
            Some(path) => {
                let (manifest, folder) = (Manifest::read(disk, &path)?, folder_of(&path).into());
                verify_folder(disk, &path, &manifest)?;
                self.manifest = Some((path, manifest.clone()));
                Layout { manifest, folder, is_single_file: false }
            }
        })
    }

    fn read(&mut self, disk: &Arc<dyn Disk>, path: &Path) -> Result<(), Error> {
        let layout = self.find_layout(&**disk, path)?;
        let paths = layout.paths();
        let mut replay = Replay::of(disk, layout, false)?;
        let blank =
            |path: &PathBuf| FileReport { path: path.clone(), rdb_version: None, keys: 0, command_bytes: 0 };
        self.report.files = paths.iter().map(blank).collect();
        let outcome = self.read_base(&mut replay).and_then(|()| self.read_commands(&mut replay));
        let reached = paths.iter().position(|path| path == replay.path()).unwrap_or_default();
        self.report.files.truncate(reached + 1);
        outcome
    }

    fn read_base(&mut self, replay: &mut Replay) -> Result<(), Error> {
        let Some(base) = replay.base() else { return Ok(()) };
        let file = &mut self.report.files[0];
        let mut read = || {
            while let Some(record) = base.next_record()? {
                let (is_key, is_whole) =
                    (matches!(record, Record::Key(_)), !matches!(record, Record::ModuleState { .. }));
                base.skip_value()?;
                file.keys += u64::from(is_key);
                if is_whole {
                    self.sound_rdb_len = base.offset();
                }
            }
            Ok(())
        };
        let outcome = read();
        file.rdb_version = Some(base.version());
        outcome.map_err(|error| Error::in_rdb(&file.path, error))
    }

    fn read_commands(&mut self, replay: &mut Replay) -> Result<(), Error> {
        let mut index = 0;
        while let Some(chunk) = replay.next_chunk()? {
            while chunk.starts_file && self.report.files[index].path != chunk.path {
                index += 1;
            }
            self.report.files[index].command_bytes += chunk.commands.len() as u64;
        }
        Ok(())
    }

    fn repair(&mut self, disk: &Arc<dyn Disk>) -> io::Result<()> {
        let Report { files, fault: Some(fault), repairs, .. } = &mut self.report else { return Ok(()) };
        let Some(faulty) = files.last() else { return Ok(()) };
        let (path, is_first) = (&faulty.path, files.len() == 1);
        let cut = match fault {
            Error::Torn(tail) => Some(tail.offset),
            Error::Damaged { offset: 0, .. } if is_first => return Ok(()),
            Error::Damaged { offset, .. } => Some(*offset),
            // The file after the last one read is missing.
            Error::Layout { .. } => None,
            Error::Rdb { error, .. }
                if !matches!(*error.kind, ErrorKind::Unsupported(_)) && self.sound_rdb_len > 0 =>
            {
                Some(self.sound_rdb_len)
            }
            _ => return Ok(()),
        };
        // Later files go first: if this is interrupted, they must not be replayed over a gap.
        if let Some((manifest_path, manifest)) = &self.manifest {
            drop_later_files(disk, manifest_path, manifest, files.len(), repairs)?;
        }
        let Some(len) = cut else { return Ok(()) };
        let original = keep_original(disk, path)?;
        let mut repaired = copy(disk, path, len)?;
        if let Error::Rdb { error, .. } = fault {
            close_rdb(&**disk, faulty, len, &mut repaired)?;
            repairs.push(format!("Kept {} keys. Their values could not be verified.", faulty.keys));
            if matches!(*error.kind, ErrorKind::Checksum) {
                repairs.push("The damage could not be located, so it is still among them.".into());
            }
        }
        repaired.commit(path)?;
        repairs.push(format!(
            "Cut {} at offset {len}. The original is {}.",
            path.display(),
            original.display()
        ));
        Ok(())
    }
}

fn is_folder(disk: &dyn Disk, path: &Path) -> io::Result<bool> {
    let missing = || io::Error::new(io::ErrorKind::NotFound, format!("{} does not exist", path.display()));
    Ok(disk.stat(path)?.ok_or_else(missing)?.is_folder)
}

fn is_manifest(path: &Path) -> bool {
    let is_peers_draft = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"temp-"));
    path.extension().is_some_and(|extension| extension == "manifest") && !is_peers_draft
}

fn manifests_in(disk: &dyn Disk, folder: &Path) -> io::Result<Vec<PathBuf>> {
    Ok(disk.list(folder)?.iter().map(|name| folder.join(name)).filter(|path| is_manifest(path)).collect())
}

fn find_manifest(disk: &dyn Disk, path: &Path) -> Result<Option<PathBuf>, Error> {
    if !is_folder(disk, path)? {
        return Ok(is_manifest(path).then(|| path.into()));
    }
    let reason = match &manifests_in(disk, path)?[..] {
        [only] => return Ok(Some(only.clone())),
        [] => "this folder holds no manifest; name a snapshot, a log file or a log's folder",
        _ => "this folder holds several manifests; name one",
    };
    Err(Error::Layout { path: path.into(), reason })
}

fn drop_later_files(
    disk: &Arc<dyn Disk>,
    manifest_path: &Path,
    manifest: &Manifest,
    kept_files: usize,
    repairs: &mut Vec<String>,
) -> io::Result<()> {
    let (folder, mut manifest) = (folder_of(manifest_path), manifest.clone());
    let dropped = manifest.increments.split_off(kept_files - usize::from(manifest.base.is_some()));
    if dropped.is_empty() {
        return Ok(());
    }
    let original = keep_original(disk, manifest_path)?;
    manifest.replace(disk, manifest_path)?;
    disk.sync_folder(folder)?;
    repairs.push(format!("Shortened {}. The original is {}.", manifest_path.display(), original.display()));
    for path in dropped.iter().map(|file| folder.join(&file.name)) {
        if disk.stat(&path)?.is_some() {
            let original = free_name(&**disk, &path, ORIGINAL)?;
            disk.rename(&path, &original)?;
            repairs.push(format!("Dropped {}, which is now {}.", path.display(), original.display()));
        }
    }
    disk.sync_folder(folder)
}

/// Ends RDB data that was cut to `len` bytes of `file`.
fn close_rdb(disk: &dyn Disk, file: &FileReport, len: u64, repaired: &mut PendingFile) -> io::Result<()> {
    repaired.write_all(&[rdb::END])?;
    if file.rdb_version < Some(rdb::FIRST_VERSION_WITH_CHECKSUM) {
        return Ok(());
    }
    let mut digest = rdb::checksum_digest();
    io::copy(
        &mut FileReader::range(disk.open(&file.path, Access::Read)?, 0, len).chain(&[rdb::END][..]),
        &mut digest,
    )?;
    repaired.write_all(&digest.finalize().to_le_bytes())
}

fn copy(disk: &Arc<dyn Disk>, path: &Path, len: u64) -> io::Result<PendingFile> {
    let mut copy = PendingFile::create(disk, path)?;
    let source = FileReader::range(disk.open(path, Access::Read)?, 0, len);
    io::copy(&mut io::BufReader::with_capacity(crate::window::WINDOW_BYTES, source), &mut copy)?;
    Ok(copy)
}

fn keep_original(disk: &Arc<dyn Disk>, path: &Path) -> io::Result<PathBuf> {
    let original = free_name(&**disk, path, ORIGINAL)?;
    copy(disk, path, u64::MAX)?.commit(&original)?;
    Ok(original)
}
