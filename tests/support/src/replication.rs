//! Setting up replicas, Slabline's or a peer's, and waiting for them.

use std::fmt::Display;

use crate::data::Contents;
use crate::{Server, wait_until};

impl Server {
    /// One field of `INFO`, asked on a new connection.
    #[track_caller]
    pub fn info(&self, field: &str) -> String {
        self.connect().info(field)
    }

    /// Waits until `INFO` has this text.
    #[track_caller]
    pub fn wait_for_info(&self, text: &str) {
        let mut client = self.connect();
        wait_until(text, || client.run("INFO all").text().contains(text));
    }

    #[track_caller]
    pub fn follow(&self, port: impl Display) {
        self.connect().ok(&format!("REPLICAOF 127.0.0.1 {port}"));
    }

    /// Starts Slabline as a replica of this server, and waits until it has caught up.
    #[track_caller]
    pub fn start_replica(&self, args: &str) -> Self {
        let replica = Self::start(&format!("--replicaof 127.0.0.1 {} {args}", self.port()));
        replica.catch_up_with(self);
        replica
    }

    /// Waits until this replica has applied all that `primary` has now, and counts as online there.
    #[track_caller]
    pub fn catch_up_with(&self, primary: &Self) {
        let (mut own, mut other, mut goal) = (self.connect(), primary.connect(), None);
        wait_until("the replica to catch up", || {
            let info = own.run("INFO replication").text();
            assert!(!info.contains("master_link_halted:1"), "{info}");
            info.contains("master_link_status:up")
                && info.contains(&format!("master_replid:{}", other.info("master_replid")))
                && *goal.get_or_insert_with(|| other.stat("master_repl_offset"))
                    <= own.stat("master_repl_offset")
                && other.run("INFO replication").text().contains("state=online")
        });
    }

    /// Asserts that this replica comes to hold just what `primary` does.
    #[track_caller]
    pub fn assert_mirrors(&self, primary: &Self) {
        self.catch_up_with(primary);
        Contents::of(&mut primary.connect()).assert_held_by(&mut self.connect());
    }

    /// How many full syncs, and how many partial ones, this server has granted.
    #[track_caller]
    pub fn syncs(&self) -> (usize, usize) {
        let mut client = self.connect();
        (client.stat("sync_full"), client.stat("sync_partial_ok"))
    }
}
