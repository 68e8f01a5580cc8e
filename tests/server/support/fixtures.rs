//! The small C programs and modules in `tests/fixtures`.

use std::path::{Path, PathBuf};
use std::process::Command;

pub fn compile_fixture(name: &str, flags: &[&str], folder: &Path) -> PathBuf {
    let (source, built) =
        (format!("{}/tests/fixtures/{name}.c", env!("CARGO_MANIFEST_DIR")), folder.join(name));
    assert!(Command::new("cc").arg(source).args(flags).arg("-o").arg(&built).status().unwrap().success());
    built
}
