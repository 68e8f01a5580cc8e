//! Which servers the module accepts.

use std::process::Command;

use crate::support::{compile_fixture, module_path};

#[test]
fn a_server_before_7_0_12_is_refused_with_the_version_needed() {
    let folder = tempfile::tempdir().unwrap();
    let server = compile_fixture("old_server", &["-ldl"], folder.path());
    let load = |version| {
        let output = Command::new(&server).arg(module_path()).arg(version).output().unwrap();
        (output.status.code(), String::from_utf8(output.stdout).unwrap())
    };
    for version in ["0", "0x06020e", "0x070000", "0x07000b"] {
        let (status, log) = load(version);
        assert!(status == Some(1) && log.contains("needs Redis 7.0.12 or later"), "{version}: {log}");
    }
    for version in ["0x07000c", "0x070204", "0x090100", "0xffffff"] {
        assert_eq!(load(version), (Some(0), "accepted\n".into()), "{version}");
    }
}
