//! No input crashes or stalls the server or takes memory without bound, a refused one changes nothing, and
//! whatever was accepted can be used, saved and loaded.
//!
//! A crash or a panic fails any test (see `Server`), and a stall runs out its patience.

mod arguments;
mod payloads;

use crate::support::calls::Calls;
use crate::support::{Call, Client, Reply, Server};

/// Far above what these tests store, and far below what a forged length would ask for.
const MOST_MEMORY: i64 = 64 << 20;

/// Its small limit for filters is what makes `MOST_MEMORY` a fair bound.
fn server() -> Server {
    Server::with(&["cachewall.max-filter-bytes 128kb", "rdbcompression no"])
}

/// Sends a call, and asserts that the key is as it was if the call is refused.
#[track_caller]
fn attempt(client: &mut Client, key: &[u8], call: &Call) -> Reply {
    let digest = Call::of([b"DEBUG", &b"DIGEST-VALUE"[..], key]);
    // Looking at the expiry first also removes a key whose time has come.
    let expiry = Call::of([b"PEXPIRETIME", key]);
    match client.atomically(&[&expiry, &digest, call, &digest, &expiry]).as_deref() {
        Ok([expiry_before, before, reply, after, expiry_after]) => {
            let is_unchanged = (before, expiry_before) == (after, expiry_after);
            assert!(is_unchanged || !reply.is_error(), "{call:?} changed the key, yet got {reply:?}");
            reply.clone()
        }
        Ok(replies) => panic!("{call:?} did not get exactly one reply: {replies:?}"),
        Err(error) => error.clone(),
    }
}

/// Asserts that the key saves and loads unchanged, and then tries every command of its family on it.
#[track_caller]
fn exercise(client: &mut Client, calls: &mut Calls, family: &str, key: &str) {
    // The twin is in a database in which no tag has been purged.
    let round_trip = "if redis.call('PERSIST', KEYS[1]) + redis.call('EXISTS', KEYS[1]) == 0 then return end
        local dump = redis.call('DUMP', KEYS[1])
        redis.call('SELECT', 7)
        redis.call('RESTORE', 'twin', 0, dump)";
    let [script, digest] =
        [Call::of(["EVAL", round_trip, "1", key]), Call::of(["DEBUG", "DIGEST-VALUE", key])];
    let of_twin = ["SELECT 7", "DEBUG DIGEST-VALUE twin", "DEL twin", "SELECT 0"].map(Call::of);
    let replies = client.atomically(&Vec::from_iter([&script, &digest].into_iter().chain(&of_twin))).unwrap();
    assert_eq!(replies[0], Reply::Nil, "{key} does not load again");
    assert_eq!(replies[1], replies[3], "{key} loads as something else");

    let of_family = calls.commands.iter().filter(|command| command.family() == family);
    let mut uses: Vec<_> = of_family.map(|command| calls.of(command)).collect();
    uses.iter_mut().for_each(|call| call.aim_at(key));
    rand::seq::SliceRandom::shuffle(&mut uses[..], &mut calls.rng);
    uses.push(Call::of(["MEMORY", "USAGE", key]));
    client.atomically(&Vec::from_iter(&uses)).unwrap();
}

/// Asserts that everything stored survives an RDB and a rewritten AOF, and that memory stayed bounded.
#[track_caller]
fn assert_sound(server: &Server) {
    let mut client = server.client();
    let peak = client.statistic("used_memory_peak");
    assert!(peak < MOST_MEMORY, "memory peaked at {peak} bytes");
    client.ok("CONFIG SET aof-use-rdb-preamble no appendonly yes");
    server.rewrite_aof();
    // One transaction, so that no timer comes between. Keys that could expire meanwhile are made to stay.
    let persist = Call::of([
        "EVAL",
        "for _, key in ipairs(redis.call('KEYS', '*')) do redis.call('PERSIST', key) end",
        "0",
    ]);
    let (digest, reload) = (Call::of("DEBUG DIGEST"), Call::of("DEBUG RELOAD"));
    let purge = Call::of("SCAN 0 COUNT 100000");
    let replies = client.atomically(&[&purge, &persist, &digest, &reload, &digest]).unwrap();
    assert_eq!(replies[3], "OK");
    assert_eq!(replies[2], replies[4], "the data changed in an RDB");
    client.ok("DEBUG LOADAOF");
}
