//! A server's CPU time and memory as the kernel counts them, never as the server reports them.

use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result};

use crate::sys;

// Field numbers in /proc/PID/stat, as in proc_pid_stat(5).
const PARENT: usize = 4;
const REAPED_USER_TICKS: usize = 16;
const REAPED_SYSTEM_TICKS: usize = 17;

#[derive(Clone, Copy)]
pub struct Process {
    pub pid: u32,
}

impl Process {
    /// CPU time of all threads and children, read once the process has gone idle. That charges a round
    /// with the work it left to the background, and the clock of a thread that is running lags by a tick.
    pub fn cpu_time_at_rest(self) -> Result<Duration> {
        const STEP: Duration = Duration::from_millis(1);
        const MOST_STEPS: usize = 250;
        for _ in 0..MOST_STEPS {
            let before = sys::cpu_time(self.pid)?;
            thread::sleep(STEP);
            if sys::cpu_time(self.pid)? - before < STEP / 10 && !self.is_running() {
                break;
            }
        }
        let ticks = self.stat_number(REAPED_USER_TICKS)? + self.stat_number(REAPED_SYSTEM_TICKS)?;
        let reaped = Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64);
        let living: Duration = self.children()?.filter_map(|child| sys::cpu_time(child.pid).ok()).sum();
        Ok(sys::cpu_time(self.pid)? + reaped + living)
    }

    pub fn resident_bytes(self) -> Result<u64> {
        self.memory_field("smaps_rollup", "Rss:")
    }

    pub fn peak_resident_bytes(self) -> Result<u64> {
        self.memory_field("status", "VmHWM:")
    }

    /// Memory of the process and its forked children, counting a page that they share once.
    pub fn family_bytes(self) -> Result<u64> {
        let share = |process: Self| process.memory_field("smaps_rollup", "Pss_Anon:");
        // The parent goes first: its share jumps when a child ends, and must not be added to that child's.
        let own = share(self)?;
        Ok(own + self.children()?.filter_map(|child| share(child).ok()).sum::<u64>())
    }

    fn is_running(self) -> bool {
        const STATE: usize = 3;
        let mut threads = processes_in(&format!("/proc/{}/task", self.pid)).into_iter().flatten();
        threads.any(|thread| thread.stat_field(STATE).is_ok_and(|state| state == "R"))
    }

    fn children(self) -> Result<impl Iterator<Item = Self>> {
        let is_child =
            move |other: &Self| other.stat_number(PARENT).is_ok_and(|id| id == u64::from(self.pid));
        Ok(processes_in("/proc")?.filter(is_child))
    }

    fn read(self, file: &str) -> Result<String> {
        let path = format!("/proc/{}/{file}", self.pid);
        fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))
    }

    fn stat_field(self, number: usize) -> Result<String> {
        // The second field is the program's name in brackets, which may hold spaces.
        let stat = self.read("stat")?;
        let field = stat.rsplit_once(')').and_then(|(_, rest)| rest.split_whitespace().nth(number - 3));
        Ok(field.context("short stat file")?.into())
    }

    fn stat_number(self, number: usize) -> Result<u64> {
        Ok(self.stat_field(number)?.parse()?)
    }

    fn memory_field(self, file: &str, label: &str) -> Result<u64> {
        let text = self.read(file)?;
        let kibibytes = text.lines().find_map(|line| line.strip_prefix(label)?.trim().strip_suffix(" kB"));
        Ok(kibibytes.with_context(|| format!("no {label} in {file}"))?.parse::<u64>()? * 1024)
    }
}

fn processes_in(folder: &str) -> Result<impl Iterator<Item = Process> + use<>> {
    let entries = fs::read_dir(folder)?;
    Ok(entries.filter_map(|entry| Some(Process { pid: entry.ok()?.file_name().to_str()?.parse().ok()? })))
}
