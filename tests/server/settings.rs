//! Settings by config file, load argument and CONFIG SET.

use crate::support::{Server, module_path};

fn load(arguments: &str, config: &[&str]) -> Result<Server, String> {
    Server::launch(&[&[format!("loadmodule {:?} {arguments}", module_path()).as_str()], config].concat())
}

fn setting(server: &Server, name: &str) -> String {
    let name = format!("cachewall.{name}");
    server.client().ok(format!("CONFIG GET {name}")).field(&name).text()
}

const DEFAULTS: [(&str, &str); 11] = [
    ("lease-ms", "10000"),
    ("absent-ttl-ms", "60000"),
    ("backoff-ms", "1000"),
    ("jitter-percent", "10"),
    ("early-refresh", "yes"),
    ("hot-keys", "yes"),
    ("max-filter-bytes", "4294967296"),
    ("short-filter-names", "yes"),
    ("short-bf-names", "yes"),
    ("short-cf-names", "yes"),
    ("short-cbf-names", "yes"),
];

#[test]
fn the_shipped_config_leaves_load_arguments_alone() {
    let include = format!("include {:?}", concat!(env!("CARGO_MANIFEST_DIR"), "/module.conf"));
    let server = load("lease-ms 1234 short-filter-names no", &[&include]).unwrap();
    assert_eq!(setting(&server, "lease-ms"), "1234");
    assert_eq!(setting(&server, "short-filter-names"), "no");
}

#[test]
fn the_shipped_config_uncommented_gives_the_defaults_also_when_saved_on_windows() {
    let shipped = &include_str!("../../module.conf").replace("# cachewall.", "cachewall.");
    assert_eq!(shipped.matches("\ncachewall.").count(), DEFAULTS.len());
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [("none", ""), ("unix", shipped), ("windows", &shipped.replace('\n', "\r\n"))] {
        let file = folder.path().join(name);
        std::fs::write(&file, text).unwrap();
        let server = Server::with(&[&format!("include {file:?}")]);
        assert_eq!(server.client().ok("CONFIG GET cachewall.*").items().len(), 2 * DEFAULTS.len());
        for (name, default) in DEFAULTS {
            assert_eq!(setting(&server, name), default, "{name}");
        }
    }
}

#[test]
fn load_arguments_work_in_any_letter_case() {
    let server = load("LEASE-MS 1234 Early-Refresh NO cachewall.max-filter-bytes 16MB", &[]).unwrap();
    assert_eq!(server.client().read("k").ms, 1234);
    assert_eq!(setting(&server, "early-refresh"), "no");
    assert_eq!(setting(&server, "max-filter-bytes"), "16777216");
}

#[test]
fn a_config_line_beats_a_load_argument_in_any_letter_case() {
    for line in ["cachewall.lease-ms 77", "CACHEWALL.Lease-MS 77"] {
        assert_eq!(load("lease-ms 1234", &[line]).unwrap().client().read("k").ms, 77);
    }
}

#[test]
fn a_bad_load_argument_stops_the_load_and_is_named() {
    for (arguments, named) in [
        ("lease 5", "unknown setting 'lease'"),
        ("%s%n 5", "unknown setting '%s%n'"),
        ("lease-ms", "lease-ms must be an integer from 1"),
        ("lease-ms 0", "lease-ms must be an integer from 1"),
        ("backoff-ms -1", "backoff-ms must be"),
        ("jitter-percent 101", "jitter-percent must be an integer from 0 to 100"),
        ("early-refresh true", "early-refresh must be yes or no"),
        ("max-filter-bytes 99999999999gb", "max-filter-bytes must be"),
    ] {
        let log = load(arguments, &[]).err().unwrap_or_else(|| panic!("{arguments} loaded"));
        assert!(log.contains(named), "{arguments}: {log}");
    }
}

#[test]
fn a_bad_config_line_stops_the_load_and_is_named() {
    for line in ["cachewall.lease 5", "cachewall.lease-ms 0", "cachewall.early-refresh maybe"] {
        let log = load("", &[line]).err().unwrap_or_else(|| panic!("{line} loaded"));
        // The server reads these lines itself, and Redis 7.0 does not name one that no module took.
        let is_unnamed = line == "cachewall.lease 5" && log.contains("version=7.0.");
        assert!(is_unnamed || log.contains(line.split(' ').next().unwrap()), "{line}: {log}");
    }
}

#[test]
fn a_failed_module_load_leaves_nothing_behind() {
    let server = Server::launch(&[]).unwrap();
    let (mut client, module) = (server.client(), module_path());
    let module = module.to_str().unwrap();
    assert!(client.call(["MODULE", "LOAD", module, "lease-ms", "5", "nonsense", "1"]).is_error());
    client.ok(["MODULE", "LOAD", module]);
    assert!(client.call(["MODULE", "LOAD", module, "lease-ms", "6"]).is_error());
    assert_eq!(client.read("k").ms, 10_000);
    assert!(client.call("MODULE UNLOAD cachewall").is_error());
}

#[test]
fn config_set_takes_effect_and_is_kept_by_config_rewrite() {
    let mut server = load("lease-ms 1234", &[]).unwrap();
    let mut client = server.client();
    for refused in ["lease-ms 0", "jitter-percent 101", "short-filter-names no"] {
        assert!(client.call(format!("CONFIG SET cachewall.{refused}")).is_error(), "{refused}");
    }
    client.ok("CONFIG SET cachewall.lease-ms 10000");
    assert_eq!(client.read("k").ms, 10_000);
    client.ok("CONFIG REWRITE");
    server.restart();
    assert_eq!(setting(&server, "lease-ms"), "10000");
}
