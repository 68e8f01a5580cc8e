//! What a library really sends, as MONITOR shows it. No library pipelines, so the benchmark does that with its commands.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use redis_protocol::resp2::types::Resp2Frame;
use tokio::time::sleep;

use crate::library::Library;
use crate::server::Server;

/// What the programs' `record` work uses, and a replay replaces.
pub const KEY: &str = "key:recorded";
pub const PAGE_KEY_PREFIX: &str = "item:";
pub const VALUE: &[u8] = &[b'v'; 200];

type Command = Vec<String>;

pub struct Recording {
    pub scripts: Vec<String>,
    commands: Vec<(&'static str, Command)>,
}

impl Recording {
    pub async fn make(library: Library, binary: &Path) -> Result<Self> {
        let names: &[_] = match library {
            Library::Rockscache => &["@read", "@fill", "@read-page", "@fill-page"],
            Library::Redisson => &["@lock", "@unlock", "@drop-receipt"],
        };
        let mut server = Server::start(binary, None, 1).await?;
        let mut program = library.start(server.port())?;
        let mut watch = async || {
            server.connection.call(&["FLUSHALL"]).await?;
            let mut monitor = server.connect().await?;
            monitor.call(&["MONITOR"]).await?;
            program.repeat("record", 1, Duration::ZERO)?;
            // For any command that the library sends without waiting for it.
            sleep(Duration::from_millis(200)).await;
            server.connection.call(&["ECHO", "end"]).await?;
            let mut commands = Vec::new();
            loop {
                let line = monitor.receive().await?.to_string().context("MONITOR sent no text")?;
                match sent_by_client(&line) {
                    Some(command) if command[0] == "ECHO" => return anyhow::Ok(commands),
                    Some(command) if command[0] != "PING" => commands.push(command),
                    _ => {}
                }
            }
        };
        // Only the first time does a library connect and load its scripts.
        let (first, steady) = (watch().await?, watch().await?);
        ensure!(steady.len() == names.len(), "{library:?} sent {} commands for {names:?}", steady.len());
        let scripts = first.iter().filter_map(|command| match &command[..] {
            [name, script, ..] if name == "EVAL" => Some(script.clone()),
            [name, _, script] if name == "SCRIPT" => Some(script.clone()),
            _ => None,
        });
        Ok(Self { scripts: scripts.collect(), commands: names.iter().copied().zip(steady).collect() })
    }

    /// With `by_sha`, a script that the library sends whole is named by its SHA-1.
    pub fn command(&self, name: &str, by_sha: bool) -> Option<Command> {
        let mut command = self.commands.iter().find(|(known, _)| *known == name)?.1.clone();
        if by_sha && command[0] == "EVAL" {
            command[0] = "EVALSHA".into();
            command[1] = sha1_smol::Sha1::from(&command[1]).hexdigest();
        }
        Some(command)
    }
}

/// The command in a line of MONITOR, unless a script ran it. The programs send only ASCII text.
fn sent_by_client(line: &str) -> Option<Command> {
    let (_, quoted) = line.split_once("] ").filter(|(source, _)| !source.ends_with(" lua"))?;
    let (mut letters, mut command) = (quoted.chars(), Command::new());
    while letters.any(|letter| letter == '"') {
        let mut word = String::new();
        loop {
            word.push(match letters.next()? {
                '"' => break,
                '\\' => match letters.next()? {
                    'n' => '\n',
                    't' => '\t',
                    escaped => escaped,
                },
                letter => letter,
            });
        }
        command.push(word);
    }
    command.first_mut()?.make_ascii_uppercase();
    Some(command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_monitored_command_comes_back_as_it_was_sent() {
        let line = r#"1.5 [0 127.0.0.1:1] "eval" "a[1] \"b\"\n\t\\" """#;
        assert_eq!(sent_by_client(line).unwrap(), ["EVAL", "a[1] \"b\"\n\t\\", ""]);
        assert_eq!(sent_by_client(r#"1.5 [0 lua] "HGET" "key" "value""#), None);
    }
}
