//! Replays the manual's transcripts, the blocks fenced as `redis`, through the real redis-cli.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::support::{Server, server_binary};

/// An integer this large in a transcript stands for whatever lease or fence the server gave.
const SMALLEST_LEASE: i64 = 1_000_000_000_000_000;

fn type_into_cli(server: &Server, line: &str) -> String {
    let beside_server = server_binary().with_file_name("redis-cli");
    let mut cli = Command::new(if beside_server.exists() { beside_server } else { "redis-cli".into() })
        .args(["--no-raw", "-h", "127.0.0.1", "-p", &server.port.to_string()])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("redis-cli runs");
    writeln!(cli.stdin.take().unwrap(), "{line}").unwrap();
    String::from_utf8(cli.wait_with_output().unwrap().stdout).unwrap()
}

fn line_matches(shown: &str, got: &str, leases: &mut HashMap<i64, i64>) -> bool {
    let split = |line: &str| {
        let (before, number) = line.split_once("(integer) ")?;
        Some((before.to_owned(), number.parse::<i64>().ok()?))
    };
    match (split(shown), split(got)) {
        (Some((before, _)), Some((got_before, _))) if before != got_before => false,
        (Some((_, shown)), Some((_, got))) if shown >= SMALLEST_LEASE => {
            got >= SMALLEST_LEASE && *leases.entry(shown).or_insert(got) == got
        }
        // A pause, a hold's age or a time left depends on jitter and on how fast the machine is.
        (Some((_, 100)), Some((_, got))) if shown.starts_with("4)") => (1..=100).contains(&got),
        (Some((before, 5)), Some((_, age))) if before.trim() == "10)" => age < 5_000,
        (Some((_, shown)), Some((_, got))) if shown >= 1_000 => (shown - got).abs() <= shown * 15 / 100,
        _ => shown.trim_end() == got.trim_end(),
    }
}

fn replay(transcript: &str) -> Result<(), String> {
    let server = Server::start();
    let mut leases = HashMap::new();
    for step in transcript.split("\n> ").skip(1) {
        let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
        let with_lease =
            |line: String, (shown, got): (&i64, &i64)| line.replace(&shown.to_string(), &got.to_string());
        let got = type_into_cli(&server, &leases.iter().fold(command.to_owned(), with_lease));
        // redis-cli notes how long a slow reply took.
        let got: Vec<_> =
            got.lines().filter(|line| !(line.starts_with('(') && line.ends_with("s)"))).collect();
        let shown: Vec<_> = shown.trim_end().lines().collect();
        if shown.len() != got.len()
            || !shown.iter().zip(&got).all(|(shown, got)| line_matches(shown, got, &mut leases))
        {
            return Err(format!("> {command}\nshown:\n{}\ngot:\n{}", shown.join("\n"), got.join("\n")));
        }
    }
    Ok(())
}

/// Replays a page's transcripts and counts them.
fn replay_page(page: &Path) -> usize {
    let text = std::fs::read_to_string(page).unwrap();
    let transcripts: Vec<_> =
        text.split("```redis").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    let failures: Vec<_> = transcripts.iter().filter_map(|transcript| replay(transcript).err()).collect();
    assert!(failures.is_empty(), "in {page:?}:\n\n{}", failures.join("\n\n"));
    transcripts.len()
}

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

#[test]
fn the_readme_shows_true_replies() {
    assert!(replay_page(&in_project("README.md")) > 0);
}

#[test]
fn the_manual_shows_true_replies() {
    let pages = std::fs::read_dir(in_project("docs")).unwrap().map(|page| page.unwrap().path());
    let replayed: usize = pages
        .filter(|page| page.extension().is_some_and(|end| end == "md"))
        .map(|page| replay_page(&page))
        .sum();
    assert!(replayed >= 18);
}

#[test]
fn a_transcript_with_a_wrong_reply_fails() {
    assert!(replay("\n> LOCK.RELEASE job a\n(integer) 0\n").is_ok());
    assert!(replay("\n> LOCK.RELEASE job a\n(integer) 1\n").is_err());
}
