//! The resident memory of a set of servers.

use std::thread;
use std::time::Duration;

use anyhow::Result;

use crate::server::{Server, on_each};

pub fn resident_bytes(servers: &[Server]) -> Result<Vec<f64>> {
    on_each(servers, |server| Ok(server.process().resident_bytes()? as f64))
}

/// Waits, for ten seconds at most, until no server's RSS moves by more than a thousandth between looks.
pub fn settled_resident_bytes(servers: &[Server]) -> Result<Vec<f64>> {
    let mut last = resident_bytes(servers)?;
    for _ in 0..25 {
        thread::sleep(Duration::from_millis(400));
        let before = std::mem::replace(&mut last, resident_bytes(servers)?);
        if last.iter().zip(before).all(|(now, before)| (now - before).abs() <= before / 1000.0) {
            break;
        }
    }
    Ok(last)
}

/// The settled RSS, once each server has finished its background work.
pub fn resting_bytes(servers: &[Server]) -> Result<Vec<f64>> {
    on_each(servers, |server| {
        server.wait_for_rewrite()?;
        // A peer's allocator returns freed pages over ten seconds, and they should not count against it.
        if server.program.is_peer() {
            server.call(&["MEMORY", "PURGE"])?;
        }
        Ok(())
    })?;
    settled_resident_bytes(servers)
}
