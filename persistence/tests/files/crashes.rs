//! Faults at every file operation of a server's life.

use std::io;
use std::sync::Arc;

use fastrand::Rng;
use slabline_persistence::custody::{Custody, Standing};
use slabline_persistence::disk::{Disk, SimDisk};
use slabline_persistence::log::{Coverage, LogWriter, Staged, create_base};
use slabline_persistence::recovery::{self, Plan};
use slabline_persistence::{Error, snapshot};

use crate::support::*;

/// What the clients know, which outlives the server.
#[derive(Default)]
struct Promises {
    /// Every write that was applied, whether or not it was logged.
    data: Vec<u8>,
    /// The lengths of `data` at which a batch ends.
    boundaries: Vec<usize>,
    written: usize,
    synced: usize,
}

struct Server<'a> {
    disk: Arc<dyn Disk>,
    custody: Custody,
    log: LogWriter,
    promises: &'a mut Promises,
    /// How much of the data has gone to the log.
    appended: usize,
    rng: Rng,
}

/// Loads as a server does, and holds the result to the promises.
fn start<'a>(sim: &SimDisk, promises: &'a mut Promises, seed: u64) -> io::Result<Server<'a>> {
    let disk = sim.shared();
    let custody = Custody::new(Arc::clone(&disk));
    let (data, end) = match recovery::plan(&custody, &names(), true).unwrap() {
        Plan::Nothing => (Vec::new(), None),
        Plan::Snapshot => {
            custody.adopt_snapshot(&names(), Standing::Replaceable)?;
            (read_rdb(&mut snapshot::open(sim, SNAPSHOT.as_ref())?).unwrap(), None)
        }
        Plan::Log => replay(sim).map(|(data, end)| (data, Some(end))).unwrap(),
        other => panic!("{other:?}"),
    };
    assert!(promises.data.starts_with(&data), "the data is no prefix");
    assert!(data.len() >= promises.written, "a promised write is lost");
    assert!(data.is_empty() || promises.boundaries.contains(&data.len()), "a batch is split");
    promises.boundaries.retain(|&end| end <= data.len());
    promises.data = data;

    recovery::remove_litter(sim, &names(), true).map_err(|error| match error {
        Error::Io(error) => error,
        other => panic!("{other}"),
    })?;
    let mut log = LogWriter::create(&disk, &names());
    match end {
        Some(end) => {
            log = LogWriter::resume(&disk, &names(), end)?;
            custody.try_to_record(&names(), log.position());
        }
        None => {
            custody.record(&names(), log.position())?;
            rewrite(&disk, &names(), &mut log, &promises.data)?;
        }
    }
    let mut server =
        Server { disk, custody, log, appended: promises.data.len(), promises, rng: Rng::with_seed(seed) };
    server.acknowledge();
    Ok(server)
}

impl Server<'_> {
    fn acknowledge(&mut self) {
        if let Some(progress) = self.log.progress() {
            let len_at = |offset| self.appended - (self.log.position().offset - offset) as usize;
            (self.promises.written, self.promises.synced) =
                (len_at(progress.written), len_at(progress.synced));
        }
    }

    /// Logs what is waiting; applies a new write first if nothing is.
    fn write(&mut self) -> io::Result<()> {
        if self.appended == self.promises.data.len() {
            let value =
                ["x", "\0\0", "\r\n#E", "\r\n*1\r\n$1\r\n"][self.rng.usize(..4)].repeat(self.rng.usize(..9));
            self.promises.data.extend(commands(&[&format!("set {} {value}", self.rng.u32(..)), "incr n"]));
            self.promises.boundaries.push(self.promises.data.len());
        }
        let (first, second) = self.promises.data[self.appended..].split_at(9);
        if self.rng.u8(..5) == 0 {
            let (value, rest) = second.split_at(5);
            let staged = Staged::write(&self.disk, &names(), first.len(), value, || {});
            let appended = staged.and_then(|staged| self.log.append_staged(first, staged, rest));
            appended.or_else(|_| self.log.append(&[first, second]))?;
        } else {
            self.log.append(&[first, second])?;
        }
        self.appended = self.promises.data.len();
        self.acknowledge();
        Ok(())
    }

    fn rewrite(&mut self, completes: bool) -> io::Result<()> {
        let (instant, len) = (self.log.begin_rewrite()?, self.appended);
        self.write()?;
        let base = write_rdb(create_base(&self.disk, &names())?, Some(instant), &self.promises.data[..len])?;
        self.write()?;
        if completes {
            self.custody.record(&names(), instant)?;
            self.log.install(base, instant)?;
        }
        Ok(())
    }

    fn step(&mut self) -> io::Result<()> {
        let outcome = match self.rng.u8(..12) {
            _ if self.log.coverage() == Coverage::Broken => self.rewrite(true),
            0..6 => self.write(),
            6 => self.log.sync(),
            7 => self.log.sync_ticket().and_then(|ticket| self.write().and_then(|()| ticket.sync())),
            8 | 9 => self.rewrite(true),
            10 => self.rewrite(false),
            _ => self.log.sync().and_then(|()| {
                let (position, data) = (Some(self.log.position()), &self.promises.data[..self.appended]);
                let file = write_rdb(snapshot::create(&self.disk, &names())?, position, data)?;
                self.custody.commit_snapshot(&names(), file, position)
            }),
        };
        self.log.abort_rewrite();
        self.acknowledge();
        outcome
    }
}

/// An empty folder, a snapshot alone, or an old single log with a torn tail.
fn first_folder(seed: u64, disk_seed: u64) -> (SimDisk, Promises) {
    let (sim, data) = (new_disk(disk_seed), command("set old 1"));
    match seed % 3 {
        0 => return (sim, Promises::default()),
        1 => save(&sim.shared(), None, &data).unwrap(),
        _ => sim.put("/data/appendonly.aof", &[&data[..], b"*3\r\n$3"].concat()),
    }
    (sim, Promises { boundaries: vec![data.len()], written: data.len(), synced: data.len(), data })
}

/// Runs until the disk first fails; true if it never did.
fn run(sim: &SimDisk, promises: &mut Promises, seed: u64) -> bool {
    start(sim, promises, seed).and_then(|mut server| (0..16).try_for_each(|_| server.step())).is_ok()
}

fn restart(sim: &SimDisk, promises: &mut Promises, loses_power: bool) {
    if loses_power {
        sim.restart_machine();
        promises.written = promises.synced;
    } else {
        sim.restart_process();
    }
}

/// A last start must succeed and leave only the manifest, its files, the ledger and the snapshot.
fn assert_recovers(sim: &SimDisk, promises: &mut Promises) {
    start(sim, promises, 0).unwrap();
    let manifest = String::from_utf8(sim.contents(MANIFEST).unwrap()).unwrap();
    assert_eq!(sim.list(LOG_FOLDER.as_ref()).unwrap().len(), manifest.lines().count() + 2);
    let others = sim.list("/data".as_ref()).unwrap();
    assert!(others.iter().all(|name| name == "dump.rdb" || name == "appendonlydir"), "{others:?}");
}

fn operations_in_a_run(seed: u64) -> u64 {
    let (sim, mut promises) = first_folder(seed, 0);
    assert!(run(&sim, &mut promises, seed));
    sim.operations()
}

#[test]
fn a_crash_at_any_operation_keeps_every_promise() {
    for seed in 0..9 {
        for crash_at in 0..operations_in_a_run(seed) {
            for variant in 0..4 {
                let mut rng = Rng::with_seed(seed << 32 | crash_at << 8 | variant);
                let (sim, mut promises) = first_folder(seed, rng.u64(..));
                sim.crash_after(crash_at);
                run(&sim, &mut promises, seed);
                restart(&sim, &mut promises, variant > 0);
                // The next life is cut short too, often within its recovery.
                sim.crash_after(rng.u64(..30));
                run(&sim, &mut promises, rng.u64(..));
                restart(&sim, &mut promises, rng.u8(..4) > 0);
                assert_recovers(&sim, &mut promises);
            }
        }
    }
}

#[test]
fn a_passing_fault_at_any_operation_heals() {
    let mut broken_logs = 0;
    for seed in 0..6 {
        for fail_at in 0..operations_in_a_run(seed) {
            for (count, evicts) in [(1, false), (1, true), (4, false), (4, true)] {
                let (sim, mut promises) = first_folder(seed, fail_at);
                let mut server = start(&sim, &mut promises, seed).unwrap();
                sim.set_evicts_on_failed_sync(evicts);
                sim.fail(fail_at, count);
                for _ in 0..16 {
                    let _ = server.step();
                    broken_logs += u32::from(server.log.coverage() == Coverage::Broken);
                }
                sim.heal();
                server.step().or_else(|_| server.step()).unwrap();
                server.write().and_then(|()| server.log.sync()).or_else(|_| server.rewrite(true)).unwrap();
                server.acknowledge();
                assert_eq!(promises.synced, promises.data.len());
                restart(&sim, &mut promises, true);
                assert_recovers(&sim, &mut promises);
            }
        }
    }
    assert!(broken_logs > 0);
}
