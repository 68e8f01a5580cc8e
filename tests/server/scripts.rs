//! The scripts behind `make run`.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Output, Stdio};

use crate::support::{Client, free_port, module_path, server_binary, wait_for};

fn script(name: &str) -> Command {
    let mut command = Command::new(format!("{}/scripts/{name}", env!("CARGO_MANIFEST_DIR")));
    command.env("CACHEWALL_SERVER", server_binary()).env("CACHEWALL_MODULE", module_path());
    command
}

fn complaint(output: Output) -> String {
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn run_serves_the_module_and_leaves_no_data_behind() {
    let (port, temporary) = (free_port(), tempfile::tempdir().unwrap());
    let mut run = script("run");
    let mut run = run
        .env("PORT", port.to_string())
        .env("TMPDIR", temporary.path())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let mut client = wait_for("the server listens", || Client::connect(port).ok());
    assert_eq!(client.read("k").status, "load");
    assert_eq!(*client.ok("CONFIG GET bind").field("bind"), "127.0.0.1");
    client.send("SHUTDOWN");
    assert!(run.wait().unwrap().success());
    assert_eq!(std::fs::read_dir(temporary.path()).unwrap().count(), 0);
}

#[test]
fn run_names_a_taken_port_and_the_way_out() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let message = complaint(script("run").env("PORT", port.to_string()).output().unwrap());
    assert!(
        message.contains(&format!("Port {port} is taken")) && message.contains("make run PORT="),
        "{message}"
    );
}

#[test]
fn setup_prints_the_command_when_it_cannot_install() {
    let tools = tempfile::tempdir().unwrap();
    for (name, body) in [("apt-get", "exit 100"), ("sudo", "exit 1"), ("cargo", "")] {
        std::fs::write(tools.path().join(name), format!("#!/bin/sh\n{body}\n")).unwrap();
        std::fs::set_permissions(tools.path().join(name), std::fs::Permissions::from_mode(0o755)).unwrap();
    }
    for (name, folder) in [("bash", "/bin"), ("sh", "/bin"), ("dirname", "/usr/bin")] {
        std::os::unix::fs::symlink(format!("{folder}/{name}"), tools.path().join(name)).unwrap();
    }
    let message =
        complaint(script("setup").env_remove("CACHEWALL_SERVER").env("PATH", tools.path()).output().unwrap());
    assert!(message.contains("Missing: redis-server"), "{message}");
    assert!(message.lines().last().unwrap().contains("apt-get install -y -qq redis-tools"), "{message}");
}

#[test]
fn setup_refuses_a_server_that_would_refuse_the_module() {
    let tools = tempfile::tempdir().unwrap();
    let server = tools.path().join("server");
    std::fs::write(&server, "#!/bin/sh\necho \"Redis server v=$VERSION sha=00000000:0 bits=64\"\n").unwrap();
    std::fs::set_permissions(&server, std::fs::Permissions::from_mode(0o755)).unwrap();
    let setup =
        |version| script("setup").env("CACHEWALL_SERVER", &server).env("VERSION", version).output().unwrap();
    for version in ["6.2.14", "7.0.0", "7.0.9", "7.0.11"] {
        assert!(complaint(setup(version)).contains("needs Redis 7.0.12 or later"), "{version}");
    }
    for version in ["7.0.12", "7.2.1", "10.0.0", "255.255.255"] {
        assert!(setup(version).status.success(), "{version}");
    }
}
