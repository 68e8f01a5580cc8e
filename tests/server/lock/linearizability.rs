//! Histories of many real connections, checked against a sequential lock.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use porcupine_rs::{Model, Operation, check_operations};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::support::{Reply, Server, wait_until};

const CLIENTS: u32 = 8;
const PERMITS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Mode {
    Exclusive,
    Read,
    Permit,
}

/// A call by the client with this token, and its answer.
#[derive(Clone, Debug)]
enum Call {
    Acquire(u32, Mode, Option<i64>),
    Renew(u32, bool),
    Release(u32, bool),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Sequential {
    holders: BTreeMap<u32, Mode>,
    last_fence: i64,
}

impl Model for Sequential {
    type State = Self;
    type Op = Call;
    type Metadata = ();

    fn init() -> Self {
        Self::default()
    }

    fn step(before: &Self, call: &Call) -> (bool, Self) {
        let mut after = before.clone();
        let is_legal = match *call {
            Call::Acquire(token, mode, Some(fence)) => {
                after.holders.insert(token, mode);
                after.last_fence = fence;
                let places = [1, usize::MAX, PERMITS][mode as usize];
                fence > before.last_fence
                    && after.holders.len() <= places
                    && before.holders.values().all(|held| *held == mode)
            }
            // A holder that the caller could share with may have a waiter behind it. A free lock has none.
            Call::Acquire(.., None) => !before.holders.is_empty(),
            Call::Renew(token, was_held) => before.holders.contains_key(&token) == was_held,
            Call::Release(token, was_held) => after.holders.remove(&token).is_some() == was_held,
        };
        (is_legal, after)
    }
}

/// `key_of` gives the key that each client uses.
fn record(server: &Server, key_of: impl Fn(u32) -> String + Sync) -> Vec<Operation<Sequential>> {
    let clock = AtomicI64::new(0);
    let run_client = |token: u32| {
        let (mut client, mut rng, key) =
            (server.client(), SmallRng::seed_from_u64(token.into()), key_of(token));
        let mut history = Vec::new();
        let mut call = |command: String, understand: &dyn Fn(Reply) -> Call| {
            let call_time = clock.fetch_add(1, SeqCst);
            let op = understand(client.call(command));
            let return_time = clock.fetch_add(1, SeqCst);
            history.push(Operation { client_id: Some(token), call_time, return_time, op, metadata: None });
        };
        for _ in 0..100 {
            let modes = [(Mode::Exclusive, ""), (Mode::Read, "READ"), (Mode::Permit, "PERMITS 3")];
            let ((mode, option), wait) =
                (modes[rng.random_range(0..4).min(2)], [0, 1, 60_000][rng.random_range(0..3)]);
            call(format!("LOCK.ACQUIRE {key} {token} 600000 {option} MAXWAIT {wait}"), &|reply| {
                Call::Acquire(token, mode, (reply != Reply::Nil).then(|| reply.int()))
            });
            call(format!("LOCK.RENEW {key} {token} 600000"), &|reply| Call::Renew(token, reply == 1));
            call(format!("LOCK.RELEASE {key} {token}"), &|reply| Call::Release(token, reply == 1));
        }
        history
    };
    std::thread::scope(|scope| {
        let clients: Vec<_> = (0..CLIENTS).map(|token| scope.spawn(move || run_client(token))).collect();
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    })
}

#[test]
fn real_histories_are_linearizable() {
    let server = Server::start();
    let mut refusals = 0;
    wait_until("the clients have often met", || {
        let history = record(&server, |_| "l".into());
        assert!(check_operations(&history), "{history:?}");
        refusals += history.iter().filter(|call| matches!(call.op, Call::Acquire(.., None))).count();
        refusals > 300
    });
}

#[test]
fn the_checker_rejects_a_lock_with_a_split_brain() {
    let server = Server::start();
    wait_until("the halves overlap", || {
        !check_operations(&record(&server, |token| format!("half-{}", token % 2)))
    });
}
