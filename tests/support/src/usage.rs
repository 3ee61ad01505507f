//! What a process uses, by the kernel's account and not its own.

use std::fs;
use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, prlimit};

use crate::Process;

impl Process {
    /// The most memory that was ever resident.
    pub fn peak_resident_bytes(&self) -> usize {
        self.status_bytes("VmHWM:")
    }

    pub fn resident_bytes(&self) -> usize {
        self.status_bytes("VmRSS:")
    }

    pub fn descriptor_count(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.id())).unwrap().count()
    }

    /// Makes the system refuse it more writable memory than this, touched or not.
    pub fn limit_memory(&self, bytes: usize) {
        let limit = Rlimit { current: Some(bytes as u64), maximum: Some(bytes as u64) };
        prlimit(Pid::from_raw(self.id() as i32), Resource::Data, limit).unwrap();
    }

    /// Mapped memory, touched or not.
    pub fn virtual_bytes(&self) -> usize {
        self.status_bytes("VmSize:")
    }

    /// User and system time, over all threads.
    pub fn cpu_time(&self) -> Duration {
        let stat = self.proc_file("stat");
        // The name may hold spaces, so count from its end: utime and stime are fields 14 and 15.
        let (_, from_third_field) = stat.rsplit_once(") ").unwrap();
        let ticks: u64 =
            from_third_field.split(' ').skip(11).take(2).map(|n| n.parse::<u64>().unwrap()).sum();
        Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())
    }

    fn status_bytes(&self, field: &str) -> usize {
        let status = self.proc_file("status");
        let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB")).unwrap();
        value.trim().parse::<usize>().unwrap() * 1024
    }

    fn proc_file(&self, name: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{name}", self.id())).unwrap()
    }
}
