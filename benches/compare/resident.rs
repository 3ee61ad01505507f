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
