//! Lua scripts and functions.

use super::{WAITS, assert_timed_out, occupy, park_waiters};
use crate::support::calls::{Calls, LASTING};
use crate::support::{Call, Server};

const LIBRARY: &str = "#!lua name=tests
redis.register_function('call', function(_, words) return redis.call(unpack(words)) end)";

/// What goes before a command to run it from a script and from a function.
const WRAPPERS: [&str; 2] = ["EVAL return(redis.call(unpack(ARGV))) 0", "FCALL call 0"];

fn server() -> Server {
    let server = Server::start();
    server.client().ok(["FUNCTION", "LOAD", LIBRARY]);
    server
}

#[test]
fn nothing_waits_in_a_script_or_is_kept_alive_for_one() {
    let server = server();
    let mut client = server.client();
    occupy(&mut client);
    for wrapper in WRAPPERS {
        assert_timed_out(&WAITS.map(|wait| client.call(&Call::of(wait).after(wrapper))));
        let refusal = client.call(&Call::of("LOCK.ACQUIRE other a 60000 KEEPALIVE 60000").after(wrapper));
        assert!(refusal.error().contains("KEEPALIVE needs a connection"), "{refusal:?}");
    }
    assert_eq!((client.counter("waiters"), client.call("EXISTS other").int()), (0, 0));
}

#[test]
fn a_script_wakes_waiters_and_its_effects_replicate() {
    for wrapper in WRAPPERS {
        let server = server();
        let (replica, mut client) = (server.replica(&[]), server.client());
        let fill = format!("CACHE.FILL row {} found 600000", occupy(&mut client));
        let [mut reader, mut seeker, mut watcher] = park_waiters(&server);
        for command in [fill.as_str(), "LOCK.RELEASE lock holder", "LATCH.DOWN latch part"] {
            client.ok(&Call::of(command).after(wrapper));
        }
        assert_eq!(reader.receive().read().shown(), ("hit", Some("found")));
        assert!(seeker.receive().int() > 0);
        assert_eq!(watcher.receive(), 1);
        replica.catch_up_with(&server);
        replica.contents().assert_same_as(&server.contents(), wrapper);
    }
}

#[test]
fn leases_and_fences_pass_through_lua_exactly() {
    let server = server();
    let mut client = server.client();
    let load = "local lease = redis.call('CACHE.GETOREXPIRE', KEYS[1])[3]
        return redis.call('CACHE.FILL', KEYS[1], lease, 'row', 60000)";
    for round in 0..50 {
        assert_eq!(client.call(["EVAL", load, "1", &format!("row-{round}")]), 1);
    }
    let acquire = Call::of("LOCK.ACQUIRE lock a 60000");
    assert_eq!(client.ok(&acquire.after(WRAPPERS[0])), client.ok(&acquire));
}

#[test]
fn a_read_only_script_runs_the_reads_and_only_those() {
    let server = server();
    let (mut client, mut calls) = (server.client(), Calls::new(&server, LASTING));
    for command in calls.commands {
        let reply = client.call(&calls.of(command).after("EVAL_RO return(redis.call(unpack(ARGV))) 0"));
        let is_refused = reply.is_error() && reply.error().contains("Write commands are not allowed");
        assert_eq!(is_refused, command.is_write, "{} got {reply:?}", command.name);
    }
}

#[test]
fn a_deadline_passes_inside_a_script_although_its_key_cannot_expire_there() {
    let server = server();
    let script = "\
        redis.call('CACHE.SET', 'row', 'old', 1)
        redis.call('LOCK.ACQUIRE', 'lock', 'first', 1)
        for _ = 1, 1000000 do
            if redis.call('LOCK.ACQUIRE', 'lock', 'second', 60000) then return redis.call('CACHE.GET', 'row') end
        end";
    assert_eq!(server.client().call(["EVAL", script, "0"]).read().status, "miss");
}
