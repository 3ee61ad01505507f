use std::path::PathBuf;

/// Where a server keeps its files. All but `folder` are plain names.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Names {
    /// `dir`
    pub folder: PathBuf,
    /// `dbfilename`
    pub snapshot: String,
    /// `appenddirname`
    pub log_folder: String,
    /// `appendfilename`
    pub log: String,
}

impl Names {
    /// Redis's default names.
    pub fn in_folder(folder: impl Into<PathBuf>) -> Self {
        Self {
            folder: folder.into(),
            snapshot: "dump.rdb".into(),
            log_folder: "appendonlydir".into(),
            log: "appendonly.aof".into(),
        }
    }

    pub fn snapshot_path(&self) -> PathBuf {
        self.folder.join(&self.snapshot)
    }

    pub fn log_folder_path(&self) -> PathBuf {
        self.folder.join(&self.log_folder)
    }

    pub fn manifest_path(&self) -> PathBuf {
        self.log_folder_path().join(self.manifest())
    }

    pub(crate) fn manifest(&self) -> String {
        format!("{}.manifest", self.log)
    }

    /// What stands for the AOF among the [locks](crate::disk::Disk::lock) on `folder`.
    pub fn log_lock_name(&self) -> String {
        format!("{}/{}", self.log_folder, self.manifest())
    }

    /// Where a clean stop notes the log's place in the stream of replication.
    pub fn checkpoint_path(&self) -> PathBuf {
        self.log_folder_path().join(format!("{}.checkpoint", self.log))
    }

    pub(crate) fn ledger_path(&self) -> PathBuf {
        self.log_folder_path().join(format!("{}.snapshots", self.log))
    }

    /// The log of Redis 6 and earlier.
    pub(crate) fn single_log_path(&self) -> PathBuf {
        self.folder.join(&self.log)
    }
}
