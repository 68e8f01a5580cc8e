//! Files that an earlier build wrote, which this one must open. Those of a released format never change.

use std::path::{Path, PathBuf};

use crate::support::calls::family_of;
use crate::support::{Call, Reply, SPECIMENS, Server};

/// The folder that `write_the_fixtures` fills.
const CURRENT: &str = "format-2";

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

/// A server that has opened the file in the way that its name tells.
fn open(file: &Path) -> Server {
    let name = file.file_name().unwrap().to_str().unwrap();
    let (own_name, config) = match name.rsplit('.').next() {
        Some("rdb") => ("dump.rdb", "appendonly no"),
        Some("aof") => ("appendonly.aof", "appendonly yes"),
        _ => {
            let server = Server::start();
            server.replay(&std::fs::read(file).unwrap());
            return server;
        }
    };
    let mut server = Server::with(&[config]);
    server.kill();
    _ = std::fs::remove_dir_all(server.folder().join("appendonlydir"));
    std::fs::copy(file, server.folder().join(own_name)).unwrap();
    server.restart();
    server
}

fn each_format(check: impl Fn(&Path)) {
    assert!(fixtures().join(CURRENT).is_dir());
    let folders = std::fs::read_dir(fixtures()).unwrap().map(|entry| entry.unwrap());
    folders
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("format-"))
        .for_each(|entry| check(&entry.path()));
}

/// Checks the specimens that existed when the fixtures were written, of those that `wanted` picks.
fn check_listed(server: &Server, folder: &Path, wanted: impl Fn(&str) -> bool) {
    let (listed, mut client) = (std::fs::read_to_string(folder.join("keys.txt")).unwrap(), server.client());
    let keys: Vec<_> = listed.lines().filter(|key| wanted(key)).collect();
    assert_eq!(client.ok("DBSIZE"), keys.len() as i64);
    for key in keys {
        SPECIMENS.iter().find(|specimen| specimen.key == key).unwrap().check(&mut client, key);
    }
}

#[test]
fn every_stored_form_opens_with_the_same_content() {
    each_format(|folder| {
        let expected = open(&folder.join("snapshot.rdb")).contents();
        for name in ["snapshot.rdb", "appended.aof", "rewritten.aof", "restore.resp"] {
            let server = open(&folder.join(name));
            server.contents().assert_carried_over_from(&expected, name);
            check_listed(&server, folder, |_| true);
        }
    });
}

#[test]
fn scandump_chunks_load() {
    each_format(|folder| {
        check_listed(&open(&folder.join("loadchunk.resp")), folder, |key| {
            family_of(key).ends_with('F') && !key.starts_with("BF:partly-loaded")
        });
    });
}

#[test]
fn the_current_fixtures_hold_every_specimen() {
    let listed = std::fs::read_to_string(fixtures().join(CURRENT).join("keys.txt")).unwrap();
    assert_eq!(Vec::from_iter(listed.lines()), Vec::from_iter(SPECIMENS.iter().map(|specimen| specimen.key)));
}

#[test]
#[ignore = "writes the fixtures of a new format"]
fn write_the_fixtures() {
    let server = Server::with_plain_aof(&[]);
    assert!(server.is_redis_7_0(), "only the oldest server writes files that all the others read");
    let (mut client, folder) = (server.client(), fixtures().join(CURRENT));
    std::fs::create_dir_all(&folder).unwrap();
    let write = |name: &str, bytes: Vec<u8>| std::fs::write(folder.join(name), bytes).unwrap();
    let keys = || SPECIMENS.iter().map(|specimen| specimen.key);
    let packed = |call: Call| redis::Cmd::new().arg(call.0).get_packed_command();

    client.make_specimens();
    write("keys.txt", keys().flat_map(|key| [key, "\n"]).collect::<String>().into());
    write("appended.aof", server.aof());
    server.rewrite_aof();
    write("rewritten.aof", server.aof());
    assert_eq!(client.call("SAVE"), Reply::Simple("OK".into()));
    write("snapshot.rdb", std::fs::read(server.folder().join("dump.rdb")).unwrap());
    write("restore.resp", keys().flat_map(|key| client.restore_call(key, key)).flat_map(packed).collect());
    let chunks = keys().flat_map(|key| client.loadchunk_calls(family_of(key), key, key));
    write("loadchunk.resp", chunks.flat_map(packed).collect());
}
