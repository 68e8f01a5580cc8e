//! The short names are optional.

use super::*;
use crate::support::{Server, module_path};

#[test]
fn the_prefixed_names_serve_alone_and_a_replica_with_short_names_stays_identical() {
    let server = Server::with(&["cachewall.short-filter-names no"]);
    let (replica, mut client) = (server.replica(&[]), server.client());
    assert!(server.log().contains("served only with the prefix CW.: BF.RESERVE"));
    assert!(!server.log().contains("short names taken"));
    assert!(replica.log().contains("short names taken: BF.RESERVE BF.ADD"));
    for kind in KINDS {
        kind.fill(&mut client, kind.0, 100, 100);
        assert!(client.call(format!("{kind}.EXISTS {kind} 1")).error().contains("unknown command"));
        replica.catch_up_with(&server);
        assert_eq!(replica.client().call(format!("{kind}.EXISTS {kind} 1")), 1);
    }
    assert_eq!(replica.digest(), server.digest());
}

#[test]
fn names_that_another_module_has_are_left_to_it() {
    let folder = tempfile::tempdir().unwrap();
    let other = folder.path().join("other.so");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/takes_bf_add.c");
    let built =
        std::process::Command::new("cc").args(["-shared", "-fPIC", source, "-o"]).arg(&other).status();
    assert!(built.unwrap().success());

    let server =
        Server::launch(&[&format!("loadmodule {other:?}"), &format!("loadmodule {:?}", module_path())])
            .unwrap();
    let (replica, mut client) = (server.replica(&[]), server.client());
    assert_eq!(client.call("BF.ADD k a"), "from the other module");
    assert_eq!(client.call("CW.BF.ADD k a"), 1);
    assert_eq!(client.call("CBF.RESERVE counted 0.01 100"), "OK");
    replica.catch_up_with(&server);
    assert_eq!(replica.client().call("BF.EXISTS k a"), 1);
    assert_eq!(replica.digest(), server.digest());
}
