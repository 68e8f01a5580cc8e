//! Runs a simulation with many seeds, or replays the one in `CACHEWALL_SEED`.

use std::panic::{RefUnwindSafe, catch_unwind, resume_unwind};

pub fn with_each_seed(count: u64, run: impl Fn(u64) + RefUnwindSafe) {
    let only = std::env::var("CACHEWALL_SEED").ok().map(|seed| seed.parse::<u64>().unwrap());
    for seed in only.map_or(0..count, |seed| seed..seed + 1) {
        if let Err(panic) = catch_unwind(|| run(seed)) {
            eprintln!("replay with CACHEWALL_SEED={seed}");
            resume_unwind(panic);
        }
    }
}
