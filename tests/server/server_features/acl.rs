//! Access rules by key and by category.

use super::occupy;
use crate::support::calls::{Calls, LASTING};
use crate::support::{Call, Client, Server};

fn user_with(server: &Server, rules: &str) -> Client {
    let mut client = server.client();
    client.ok(format!("ACL SETUSER user reset on nopass +multi +exec {rules}"));
    client.ok("AUTH user any");
    client
}

fn is_denied(client: &mut Client, call: &Call) -> bool {
    let reply = client.at_once(call);
    reply.is_error() && reply.error().starts_with("NOPERM")
}

#[test]
fn every_key_of_every_command_is_checked() {
    let server = Server::start();
    let (mut user, mut calls) = (user_with(&server, "+@all ~*:*"), Calls::new(&server, LASTING));
    for _ in 0..1_000 {
        let call = calls.any();
        assert!(!is_denied(&mut user, &call), "{call:?}");
        for at in (1..call.0.len()).filter(|at| call.0[*at].contains(&b':')) {
            let mut forbidden = call.clone();
            forbidden.0[at] = b"secret".into();
            assert!(is_denied(&mut user, &forbidden), "{forbidden:?}");
        }
    }
    assert!(is_denied(&mut user, &Call::of("CW.APPLY secret record bytes")));
    assert!(is_denied(&mut user, &Call::of("CW.BF.EXISTS secret item")));
}

#[test]
fn reading_rights_allow_the_reads_and_only_those() {
    let server = Server::start();
    let mut calls = Calls::new(&server, LASTING);
    // Redis 7.0 has no categories for the commands of a module.
    for rules in ["+@all %R~*", "+@read ~*", "+@all -@write ~*"].into_iter().take(if server.is_redis_7_0() {
        1
    } else {
        3
    }) {
        let mut user = user_with(&server, rules);
        for command in calls
            .commands
            .iter()
            .filter(|command| !["CW.PROBE", "CACHE.GROUPRESET", "CACHE.PURGETAGS"].contains(&&*command.name))
        {
            assert_eq!(
                is_denied(&mut user, &calls.of(command)),
                command.is_write,
                "{rules}: {}",
                command.name
            );
        }
    }
}

#[test]
fn writing_rights_alone_show_no_value_and_a_filter_needs_only_reading_rights() {
    let server = Server::start();
    let mut user = user_with(&server, "+@all %W~blind ~row %R~ids");
    user.ok("CACHE.SET blind value 60000");
    for command in ["CACHE.GET blind", "CACHE.GETOREXPIRE blind", "CACHE.GETOREXPIRE row FILTER blind item"] {
        assert!(is_denied(&mut user, &Call::of(command)), "{command}");
    }
    assert_eq!(user.read("row FILTER ids item").status, "load");
}

#[test]
fn a_forbidden_filter_is_refused_on_a_hit_and_from_a_script() {
    let server = Server::start();
    let mut user = user_with(&server, "+@all ~row %R~ids");
    let script = "return redis.pcall('CACHE.GETOREXPIRE', KEYS[1], 'FILTER', ARGV[1], 'item')";
    user.ok("CACHE.SET row value 600000");
    // Valkey leaves the id of a waiter whose time is up on a client that it then uses for scripts.
    server.client().pipeline(["CACHE.GETOREXPIRE other LEASE 600000", "CACHE.GETOREXPIRE other MAXWAIT 1"]);
    assert!(user.call("CACHE.GETOREXPIRE row FILTER secret item").error().starts_with("NOPERM"));
    assert!(user.call(["EVAL", script, "1", "row", "secret"]).error().starts_with("NOPERM"));
    assert_eq!(user.call(["EVAL", script, "1", "row", "ids"]).items()[0], "hit");
    assert_eq!(user.read("row FILTER ids item").status, "hit");
}

#[test]
fn the_modules_category_holds_all_but_its_internal_and_admin_commands() {
    let server = Server::start();
    let mut calls = Calls::new(&server, LASTING);
    let by_category = ["+@cachewall ~*", "+@all -@dangerous ~*"];
    for rules in if server.is_redis_7_0() {
        &["+@all -cw.apply -cw.probe -cache.groupreset ~*"][..]
    } else {
        &by_category
    } {
        let mut user = user_with(&server, rules);
        for command in calls.commands {
            assert_eq!(
                is_denied(&mut user, &calls.of(command)),
                command.family() == "CW" || command.name == "CACHE.GROUPRESET",
                "{rules}: {}",
                command.name
            );
        }
    }
}

#[test]
fn timers_and_replicas_need_no_rights_of_the_default_user() {
    let server = Server::durable();
    let replica = server.replica(&[]);
    let (mut admin, mut user) = (user_with(&server, "+@all ~*"), server.client());
    user.ok("AUTH user any");
    admin.ok("ACL SETUSER default resetkeys -@all +@admin +@connection +info +wait");
    occupy(&mut user);
    user.ok("LOCK.RENEW lock holder 20");
    let fence = user.ok("LOCK.ACQUIRE lock waiter 600000 MAXWAIT 600000");
    replica.promote(&server);
    assert_eq!(replica.client().call("LOCK.ACQUIRE lock waiter 600000"), fence);
}
