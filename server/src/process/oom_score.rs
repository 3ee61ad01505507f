//! The server's rank for Linux's OOM killer.

use std::fs;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use crate::config::{Config, OomScore};

const FILE: &str = "/proc/self/oom_score_adj";

/// Follows `oom-score-adj`. A refusal by the system is only a warning, as at Redis's start.
pub fn adjust_oom_score(config: &Config, is_replica: bool) {
    const UNTOUCHED: i32 = i32::MIN;
    static LAST_ASKED: AtomicI32 = AtomicI32::new(UNTOUCHED);
    static INHERITED: LazyLock<i32> = LazyLock::new(|| {
        fs::read_to_string(FILE).ok().and_then(|text| text.trim().parse().ok()).unwrap_or(0)
    });

    let value = config.oom_score_values[usize::from(is_replica)];
    let inherited = match config.oom_score {
        OomScore::Unchanged if LAST_ASKED.load(Relaxed) == UNTOUCHED => return,
        _ => *INHERITED,
    };
    let score = match config.oom_score {
        OomScore::Unchanged => inherited,
        OomScore::Relative => inherited + value,
        OomScore::Absolute => value,
    };
    let score = score.clamp(-1000, 1000);
    if LAST_ASKED.swap(score, Relaxed) != score
        && let Err(error) = fs::write(FILE, score.to_string())
    {
        log::warn!("Cannot set the OOM score to {score}: {error}");
    }
}
