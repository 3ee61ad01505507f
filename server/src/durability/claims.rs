//! A server's claims on its files. Servers that write nothing may share a name; one that writes has it alone.

use std::io;
use std::path::{Path, PathBuf};

use slabline_persistence::Names;
use slabline_persistence::disk::{Access, Disk, Lock};

#[derive(Default)]
pub struct Claims {
    snapshot: Claim,
    aof: Claim,
}

impl Claims {
    pub fn take_snapshot(&mut self, disk: &dyn Disk, names: &Names, access: Access) -> io::Result<()> {
        self.snapshot.take(disk, &names.folder, &names.snapshot, access)
    }

    pub fn take_aof(&mut self, disk: &dyn Disk, names: &Names) -> io::Result<()> {
        self.aof.take(disk, &names.folder, &names.log_lock_name(), Access::Write)
    }
}

#[derive(Default)]
struct Claim(Option<(PathBuf, Access, Lock)>);

impl Claim {
    /// After an error, the earlier claim stands.
    fn take(&mut self, disk: &dyn Disk, folder: &Path, name: &str, access: Access) -> io::Result<()> {
        let path = folder.join(name);
        let held = self.0.as_ref().filter(|(held, ..)| *held == path).map(|(_, access, _)| *access);
        if held == Some(Access::Write) || held == Some(access) {
            return Ok(());
        }
        let lock = |access| disk.lock(folder, name, access).map(|lock| (path.clone(), access, lock));
        // Our own claim as a reader would stand in the way.
        self.0.take_if(|_| held.is_some());
        match lock(access) {
            Ok(claim) => self.0 = Some(claim),
            Err(error) => {
                self.0 = self.0.take().or_else(|| lock(held?).ok());
                return Err(error);
            }
        }
        Ok(())
    }
}
