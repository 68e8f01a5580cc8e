//! The short names are optional.

use std::collections::BTreeSet;
use std::path::Path;

use super::*;
use crate::support::{Reply, Server, compile_fixture, module_path};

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

/// With the module that takes `BF.ADD` loaded first.
fn beside_other_module(folder: &Path, config: &[&str]) -> Server {
    let other = compile_fixture("takes_bf_add", &["-shared", "-fPIC"], folder);
    let modules = [format!("loadmodule {other:?}"), format!("loadmodule {:?}", module_path())];
    Server::launch(&[&[modules[0].as_str(), &modules[1]], config].concat()).unwrap()
}

fn our_names(server: &Server) -> BTreeSet<String> {
    server.client().ok("COMMAND LIST FILTERBY MODULE cachewall").items().iter().map(Reply::text).collect()
}

#[test]
fn both_modules_keep_their_names_in_whichever_order_config_rewrite_puts_them() {
    let folder = tempfile::tempdir().unwrap();
    for config in ["", "cachewall.short-bf-names yes"] {
        let mut server = beside_other_module(folder.path(), &[config]);
        let (names, file) = (our_names(&server), server.folder().join("server.conf"));
        for is_ours_first in [true, true, false] {
            server.client().ok("CONFIG REWRITE");
            let written = std::fs::read_to_string(&file).unwrap();
            let mut lines: Vec<_> = written.lines().collect();
            lines.sort_by_key(|line| {
                line.starts_with("loadmodule") && line.contains("takes_bf_add") == is_ours_first
            });
            std::fs::write(&file, lines.join("\n") + "\n").unwrap();
            server.restart();
            assert_eq!(server.client().call("BF.ADD k a"), "from the other module");
            assert_eq!(our_names(&server), names);
        }
        assert!(names.contains("cf.add") && names.contains("cbf.add") && !names.contains("bf.exists"));
    }
}

#[test]
fn the_other_module_cannot_load_once_its_names_are_taken() {
    let folder = tempfile::tempdir().unwrap();
    let other = compile_fixture("takes_bf_add", &["-shared", "-fPIC"], folder.path());
    let load = ["MODULE", "LOAD", other.to_str().unwrap()];
    assert!(Server::start().client().call(load).is_error());
    Server::with(&["cachewall.short-bf-names no"]).client().ok(load);
}

#[test]
fn names_that_another_module_has_are_left_to_it() {
    let folder = tempfile::tempdir().unwrap();
    let server = beside_other_module(folder.path(), &[]);
    let (replica, mut client) = (server.replica(&[]), server.client());
    assert_eq!(client.call("BF.ADD k a"), "from the other module");
    assert_eq!(client.call("CW.BF.ADD k a"), 1);
    assert_eq!(client.call("CBF.RESERVE counted 0.01 100"), "OK");
    replica.catch_up_with(&server);
    assert_eq!(replica.client().call("BF.EXISTS k a"), 1);
    assert_eq!(replica.digest(), server.digest());
}
