//! Clients that use every family without a break, and check each reply against what was answered before.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::thread::JoinHandle;

use crate::support::{Reply, wait_for, wait_until};

const CLIENTS: usize = 2;
const QUOTA: i64 = 1_000_000;

/// What the clients know of the keys with one hash tag. Only the holder of their lock changes it.
#[derive(Default)]
struct Ledger {
    tag: &'static str,
    is_held: AtomicBool,
    fence: AtomicI64,
    rounds: AtomicI64,
}

pub struct Traffic {
    laps: Arc<[AtomicI64; CLIENTS]>,
    is_over: Arc<AtomicBool>,
    clients: Vec<JoinHandle<()>>,
}

impl Traffic {
    /// `connect` gives a client that finds the primary by itself, and fails on any other error.
    pub fn start<C>(tags: &[&'static str], connect: impl Fn() -> C) -> Self
    where
        C: FnMut(String) -> Reply + Send + 'static,
    {
        let mut call = connect();
        for tag in tags {
            call(format!("LATCH.SET {tag}rounds {QUOTA} 3600000"));
            call(format!("CW.BF.RESERVE {tag}seen 0.000001 10"));
        }
        let ledgers: Arc<[_]> = tags.iter().map(|tag| Ledger { tag, ..Ledger::default() }).collect();
        let is_over = Arc::new(AtomicBool::new(false));
        let laps = Arc::<[AtomicI64; CLIENTS]>::default();
        let start = |token: usize| {
            let (mut call, ledgers, laps, is_over) =
                (connect(), ledgers.clone(), laps.clone(), is_over.clone());
            std::thread::spawn(move || {
                while !is_over.load(SeqCst) {
                    ledgers.iter().for_each(|ledger| ledger.round(&mut call, token));
                    laps[token].fetch_add(1, SeqCst);
                    // Leaves the other client a chance, and the machine some time.
                    std::thread::sleep(std::time::Duration::from_millis(5));
                }
                ledgers.iter().for_each(|ledger| ledger.assert_all_seen(&mut call));
            })
        };
        let clients = (0..CLIENTS).map(start).collect();
        Self { laps, is_over, clients }
    }

    /// Waits until every client has used every key again, and so knows where the primaries are.
    #[track_caller]
    pub fn await_progress(&self) {
        for laps in self.laps.iter() {
            let before = laps.load(SeqCst);
            wait_until("the clients go on", || {
                assert!(!self.clients.iter().any(JoinHandle::is_finished), "a client has failed");
                laps.load(SeqCst) > before + 3
            });
        }
    }

    pub fn finish(self) {
        self.is_over.store(true, SeqCst);
        self.clients.into_iter().for_each(|client| client.join().unwrap());
    }
}

impl Ledger {
    /// Nothing here runs out, so any write that was lost or doubled shows.
    fn round(&self, send: &mut impl FnMut(String) -> Reply, token: usize) {
        let mut call = |command: &str| send(command.replace('@', self.tag));
        let acquire = format!("LOCK.ACQUIRE @turn {token} 3600000");
        let fence =
            wait_for("the lock is free", || Some(call(&acquire)).filter(|it| *it != Reply::Nil)).int();
        assert!(!self.is_held.swap(true, SeqCst), "two holders");
        assert!(self.fence.swap(fence, SeqCst) < fence, "a fence fell");
        let round = self.rounds.load(SeqCst) + 1;

        if round > 1 {
            let read = call("CACHE.GETOREXPIRE @latest").read();
            assert_eq!(read.shown(), ("hit", Some((round - 1).to_string().as_str())));
        }
        call("DEL @latest");
        // A change of primary voids the lease, and the reader then loads again.
        wait_until("the row is stored", || {
            let lease = call("CACHE.GETOREXPIRE @latest LEASE 3600000").read().lease();
            call(&format!("CACHE.FILL @latest {lease} {round} FOREVER")) == 1
        });
        assert_eq!(call(&format!("LATCH.DOWN @rounds {round}")), QUOTA - round);
        // One unit comes back in about an hour.
        assert_eq!(call(&format!("RATE.TAKE @quota {QUOTA} 3000000000000")).items()[..2], [1, QUOTA - round]);
        call(&format!("CW.BF.ADD @seen {round}"));

        self.rounds.store(round, SeqCst);
        self.is_held.store(false, SeqCst);
        assert_eq!(call(&format!("LOCK.RELEASE @turn {token}")), 1);
    }

    fn assert_all_seen(&self, call: &mut impl FnMut(String) -> Reply) {
        let rounds: String = (1..=self.rounds.load(SeqCst)).map(|round| format!(" {round}")).collect();
        // An add, because a read could be answered by a replica that lags.
        let added = call(format!("CW.BF.MADD {}seen{rounds}", self.tag));
        assert!(added.items().iter().all(|is_new| *is_new == 0), "the filter lost an add");
    }
}
