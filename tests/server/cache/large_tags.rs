//! A tag whose purge takes many slices, and all that can happen between two of them.

use super::{LONG, get};
use crate::support::{Server, wait_until};

/// Many more than any machine purges in a slice.
const KEYS: i64 = 20_000;

const PURGE: &str = "CACHE.PURGETAGS 1 t";

fn fill_tag(server: &Server) {
    server.client().pipeline((0..KEYS).map(|key| format!("CACHE.SET k:{key} v FOREVER TAGS 1 t")));
}

/// The one that a purge reaches last.
fn last_key() -> String {
    format!("k:{}", KEYS - 1)
}

#[test]
fn it_rests_during_a_write_pause_and_wait_covers_all_of_it() {
    let primary = Server::with(&["appendonly yes"]);
    fill_tag(&primary);
    let (replica, mut caller) = (primary.replica(&[]), primary.client());
    let mut admin = primary.interrupt(&mut caller, PURGE, &[]);
    let left = admin.ok("DBSIZE");
    admin.outlast(60);
    assert_eq!(admin.ok("DBSIZE"), left);

    // The replica has the first slice, so only the later ones can hold WAIT back.
    replica.catch_up_with(&primary);
    let mut follower = replica.client();
    follower.ok(format!("CLIENT PAUSE {LONG} WRITE"));
    admin.ok("CLIENT UNPAUSE");
    assert_eq!(caller.receive(), KEYS);
    assert_eq!(admin.ok("DBSIZE"), 0);
    assert_eq!(caller.call("WAIT 1 20"), 0);
    follower.ok("CLIENT UNPAUSE");
    assert_eq!(caller.call("WAIT 1 0"), 1);
    assert_eq!(follower.ok("DBSIZE"), 0);
}

#[test]
fn it_goes_on_when_the_caller_leaves() {
    let server = Server::start();
    fill_tag(&server);
    let mut caller = server.client();
    let id = caller.ok("CLIENT ID").int();
    let mut admin = server.interrupt(&mut caller, PURGE, &[]);
    assert_eq!(admin.call(format!("CLIENT UNBLOCK {id}")), 0);
    assert_eq!(admin.call(format!("CLIENT KILL ID {id}")), 1);
    admin.ok("CLIENT UNPAUSE");
    wait_until("the tag is purged", || admin.ok("DBSIZE") == 0);
}

#[test]
fn it_ends_with_an_error_when_the_node_is_demoted() {
    let primary = Server::start();
    fill_tag(&primary);
    let (replica, mut caller) = (primary.replica(&[]), primary.client());
    let mut admin = primary.interrupt(&mut caller, PURGE, &[]);
    replica.promote(&primary);
    admin.ok(format!("REPLICAOF 127.0.0.1 {}", replica.port));
    admin.ok("CLIENT UNPAUSE");
    assert!(caller.receive().is_error());
    primary.catch_up_with(&replica);
    admin.outlast(60);
    let left = admin.ok("DBSIZE").int();
    assert!(left > 0);
    assert_eq!(replica.client().call(PURGE), left);
    primary.catch_up_with(&replica);
    assert_eq!(admin.counter("tagged_keys"), 0);
}

#[test]
fn inside_a_transaction_or_a_script_it_is_done_at_once() {
    let server = Server::start();
    let mut client = server.client();
    fill_tag(&server);
    assert_eq!(client.pipeline(["MULTI", PURGE, "DBSIZE", "EXEC"])[3].items(), [KEYS, 0]);
    fill_tag(&server);
    let script = "return {redis.call('CACHE.PURGETAGS', 1, 't'), redis.call('DBSIZE')}";
    assert_eq!(client.call(["EVAL", script, "0"]).items(), [KEYS, 0]);
}

#[test]
fn later_slices_keep_to_the_callers_acl() {
    let server = Server::start();
    fill_tag(&server);
    let mut caller = server.client();
    caller.ok("ACL SETUSER shop on nopass +@all ~k:*[0-8]");
    caller.ok("AUTH shop any");
    let mut admin = server.interrupt(&mut caller, PURGE, &[]);
    admin.ok("CLIENT UNPAUSE");
    assert!(caller.receive().error().starts_with("NOPERM"));
    assert_eq!(admin.call("DBSIZE"), KEYS / 10);
}

#[test]
fn it_goes_on_when_memory_is_full() {
    let server = Server::start();
    fill_tag(&server);
    let mut client = server.client();
    client.ok("CONFIG SET maxmemory 1");
    assert_eq!(client.call(PURGE), KEYS);
}

#[test]
fn it_follows_its_keys_through_swapdb() {
    let primary = Server::start();
    fill_tag(&primary);
    let (replica, mut caller) = (primary.replica(&[]), primary.client());
    let namesake = format!("CACHE.SET {} other FOREVER TAGS 1 t", last_key());
    primary.client().pipeline(["SELECT 1", &namesake]);
    let mut admin = primary.interrupt(&mut caller, PURGE, &["SWAPDB 0 1"]);
    admin.ok("CLIENT UNPAUSE");
    assert_eq!(caller.receive(), KEYS);
    assert_eq!(get(&mut caller, &last_key()).shown(), ("hit", Some("other")));
    assert_eq!(admin.counter("tagged_keys"), 1);
    replica.catch_up_with(&primary);
    assert_eq!(replica.digest(), primary.digest());
}

#[test]
fn no_value_escapes_it_by_copy_or_rename() {
    let copy = format!("COPY {} copy", last_key());
    let rename = format!("RENAME {} copy", last_key());
    for (db, meanwhile) in [(0, vec![&*copy]), (0, vec![&rename]), (1, vec!["SWAPDB 0 1", "SELECT 1", &copy])]
    {
        let primary = Server::start();
        fill_tag(&primary);
        let (replica, mut caller) = (primary.replica(&[]), primary.client());
        primary.interrupt(&mut caller, PURGE, &meanwhile).ok("CLIENT UNPAUSE");
        caller.receive().int();
        assert_eq!(caller.call("WAIT 1 0"), 1);
        for mut client in [primary.client(), replica.client()] {
            client.ok(format!("SELECT {db}"));
            assert_eq!(get(&mut client, "copy").status, "miss", "{meanwhile:?}");
        }
    }
}

#[test]
fn it_spares_what_takes_the_place_of_flushed_keys() {
    let server = Server::start();
    fill_tag(&server);
    let (mut caller, successor) = (server.client(), format!("CACHE.SET {} new FOREVER TAGS 1 u", last_key()));
    let mut admin = server.interrupt(&mut caller, PURGE, &["FLUSHALL ASYNC", &successor]);
    admin.ok("CLIENT UNPAUSE");
    assert!(caller.receive().int() < KEYS);
    assert_eq!(get(&mut admin, &last_key()).shown(), ("hit", Some("new")));
}
