//! The real Redisson and rockscache, each run by a small program beside this crate's source.
//!
//! A program gets a port as its argument, then lines of `work threads ms`. It has every thread repeat the work for that
//! long, at least once, and answers with the count. It stops at a wrong reply. A work whose name begins with `cachewall-`
//! sends cachewall's commands through the same client.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Library {
    Rockscache,
    Redisson,
}

impl Library {
    /// The first tool that the library needs and that is not installed.
    pub fn missing_tool(self) -> Option<&'static str> {
        let tools: &[_] = match self {
            Self::Rockscache => &["go"],
            Self::Redisson => &["java", "mvn"],
        };
        let path = std::env::var_os("PATH").unwrap_or_default();
        tools.iter().copied().find(|tool| !std::env::split_paths(&path).any(|dir| dir.join(tool).is_file()))
    }

    /// Long enough to open the connections, and for the JVM to compile.
    pub fn warm_up(self) -> Duration {
        Duration::from_secs(if self == Self::Redisson { 8 } else { 1 })
    }

    fn directory(self) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("{self:?}").to_lowercase())
    }

    pub fn start(self, port: u16) -> Result<Program> {
        let (tool, arguments) = match self {
            Self::Rockscache => ("go", vec!["run", "."]),
            Self::Redisson => {
                fetch_jars(&self.directory())?;
                let quiet = ["-Dslf4j.internal.verbosity=ERROR", "--enable-native-access=ALL-UNNAMED"];
                (
                    "java",
                    [&quiet[..], &["-cp", "@target/classpath", "src/main/java/bench/Driver.java"]].concat(),
                )
            }
        };
        let mut command = Command::new(tool);
        command.args(arguments).arg(port.to_string()).current_dir(self.directory());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().context(tool)?;
        let answers = BufReader::new(child.stdout.take().expect("piped above"));
        Ok(Program { child, answers })
    }
}

/// Maven takes seconds even when it has nothing to do, so it runs only after a change.
fn fetch_jars(directory: &Path) -> Result<()> {
    let changed = |file| fs::metadata(directory.join(file)).and_then(|file| file.modified()).ok();
    if changed("target/classpath") < changed("pom.xml") {
        let arguments = ["-B", "-q", "dependency:build-classpath", "-Dmdep.regenerateFile"];
        let maven = Command::new("mvn").args(arguments).current_dir(directory).output()?;
        ensure!(maven.status.success(), "Maven failed: {}", String::from_utf8_lossy(&maven.stdout));
    }
    Ok(())
}

pub struct Program {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Program {
    /// How often the threads did the work.
    pub fn repeat(&mut self, work: &str, threads: usize, time: Duration) -> Result<f64> {
        let orders = self.child.stdin.as_mut().expect("piped at the start");
        writeln!(orders, "{work} {threads} {}", time.as_millis())?;
        let mut answer = String::new();
        self.answers.read_line(&mut answer)?;
        answer.trim().parse().with_context(|| format!("the program stopped in `{work}`"))
    }
}

impl Drop for Program {
    /// `go run` leaves its child behind, which ends when its input closes.
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
