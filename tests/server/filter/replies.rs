//! The commands answer as RedisBloom's do, but for the differences that the manual lists.

use serde_json::Value as Json;

use super::*;
use crate::support::Server;

/// Scenarios with RedisBloom's replies in both protocols. One character of a string stands for one byte.
const RECORD: &str = include_str!("../../fixtures/redisbloom-replies.jsonl");

fn bytes(text: &Json) -> Vec<u8> {
    text.as_str().unwrap().chars().map(|char| char as u8).collect()
}

fn matches(recorded: &Json, reply: &Reply) -> bool {
    let (kind, value) = recorded.as_object().unwrap().iter().next().unwrap();
    let has_length = |length| value.as_array().unwrap().len() == length;
    match (kind.as_str(), reply) {
        ("any", Reply::Int(_)) => value == "int",
        ("any", Reply::Bulk(_)) => value == "bulk",
        ("any", Reply::Array(_)) => value == "array",
        ("null", Reply::Nil) => true,
        ("int", Reply::Int(number)) => value == number,
        ("bool", Reply::Bool(truth)) => value == truth,
        ("simple", Reply::Simple(text)) | ("error", Reply::Error(text)) => value == text,
        ("bulk", Reply::Bulk(data)) => bytes(value) == *data,
        ("array", Reply::Array(items)) => {
            has_length(items.len()) && items.iter().enumerate().all(|(at, item)| matches(&value[at], item))
        }
        ("map", Reply::Map(pairs)) => {
            let is_alike =
                |at: usize| matches(&value[at][0], &pairs[at].0) && matches(&value[at][1], &pairs[at].1);
            has_length(pairs.len()) && (0..pairs.len()).all(is_alike)
        }
        _ => false,
    }
}

#[test]
fn every_recorded_reply_is_given() {
    let server = Server::start();
    assert_eq!(RECORD.lines().count(), 101);
    for (protocol, mut client) in [("resp2", server.client()), ("resp3", server.client().resp3())] {
        for line in RECORD.lines() {
            let scenario: Json = serde_json::from_str(line).unwrap();
            client.ok("FLUSHALL");
            for step in scenario["steps"].as_array().unwrap() {
                let reply =
                    client.call(step["send"].as_array().unwrap().iter().map(bytes).collect::<Vec<_>>());
                assert!(
                    matches(&step[protocol], &reply),
                    "{} in {protocol}: {step} got {reply:?}",
                    scenario["name"]
                );
            }
        }
    }
}

#[track_caller]
fn assert_transcript(steps: &[(&str, &str)]) {
    let server = Server::start();
    let mut client = server.client();
    for &(command, reply) in steps {
        assert_eq!(format!("{:?}", client.call(command)), reply, "{command}");
    }
}

#[test]
fn cases_outside_the_record_are_answered_as_redisbloom_does() {
    assert_transcript(&[
        ("BF.RESERVE k 0.01 10 EXPANSION 2 NONSCALING", "-Nonscaling filters cannot expand"),
        ("BF.RESERVE k 0.01 10 NONSCALING EXPANSION -2", "-Nonscaling filters cannot expand"),
        ("BF.RESERVE k 0.01 10 NONSCALING EXPANSION", "-ERR no expansion"),
        ("BF.RESERVE k inf 10", "-ERR error rate must be in the range (0.000000, 1.000000)"),
        ("BF.INSERT k EXPANSION 32769 ITEMS a", "-Bad expansion"),
        ("BF.INSERT k ERROR nan ITEMS a", "-Bad error rate"),
        ("BF.DEBUG k", "-ERR not found"),
        ("CF.DEBUG k", "-ERR not found"),
        ("CF.SCANDUMP k -1", "-Invalid position"),
        ("CF.RESERVE k 7 BUCKETSIZE 4", "-Capacity must be in the range [2 * BUCKETSIZE, 1073741824]"),
        ("CF.RESERVE k 1 BUCKETSIZE 0 MAXITERATIONS x", "-Couldn't parse MAXITERATIONS"),
        ("BF.RESERVE k 0.01 10 NONSCALING EXPANSION 0", "+OK"),
        ("BF.SCANDUMP k -1", "[0, \"\"]"),
        ("BF.LOADCHUNK k 1 junk", "-ERR received bad data"),
        ("BF.INSERT i EXPANSION 0 ITEMS a", "[1]"),
        ("BF.INFO i expansion", "[nil]"),
        ("CF.RESERVE c 2 BUCKETSIZE 1 EXPANSION 3 EXPANSION 9", "+OK"),
        ("CF.LOADCHUNK c 2 junk", "-Couldn't load chunk!"),
        ("CF.DEBUG c", "\"bktsize:1 buckets:5 items:0 deletes:0 filters:1 max_iterations:500 expansion:4\""),
    ]);
}

#[test]
fn an_unknown_option_is_an_error() {
    assert_transcript(&[
        ("BF.RESERVE k 0.01 10 NONSCALE", "-ERR unknown option 'NONSCALE'; allowed: EXPANSION, NONSCALING"),
        (
            "CF.RESERVE k 10 SLOTS 2",
            "-ERR unknown option 'SLOTS'; allowed: BUCKETSIZE, MAXITERATIONS, EXPANSION",
        ),
        ("BF.INSERT k CAP 10 ITEMS a", "-Unknown argument received"),
        ("CF.INSERT k NONSCALING ITEMS a", "-Unknown argument received"),
        ("DBSIZE", "0"),
    ]);
}

#[test]
fn a_counting_filter_counts_every_add_and_must_be_reserved() {
    assert_transcript(&[
        ("CBF.ADD k a", "-ERR not found"),
        ("CBF.MADD k a b", "-ERR not found"),
        ("CBF.DEL k a", "-Not found"),
        ("CBF.MEXISTS k a b", "[0, 0]"),
        ("CBF.COUNT k a", "0"),
        ("CBF.RESERVE k 0.000000001 1000", "+OK"),
        ("CBF.RESERVE k 0.1 10", "-ERR item exists"),
        ("CBF.MADD k a b a", "[1, 1, 0]"),
        ("CBF.COUNT k a", "2"),
        ("CBF.DEL k a", "1"),
        ("CBF.DEL k b", "1"),
        ("CBF.DEL k b", "0"),
        ("CBF.MEXISTS k a b", "[1, 0]"),
        ("CBF.INFO k ITEMS", "[1]"),
        ("CBF.INFO k EXPANSION", "[nil]"),
    ]);
}

#[test]
fn a_key_of_another_type_is_wrongtype_for_every_command() {
    let server = Server::start();
    let mut client = server.client();
    client.ok("SET string v");
    KINDS.iter().for_each(|kind| kind.fill(&mut client, kind.0, 100, 1));
    let (before, mut checked) = (server.digest(), 0);
    for name in client.ok("COMMAND LIST FILTERBY MODULE cachewall").items().iter().map(Reply::text) {
        let name = name.to_uppercase();
        let Some((prefix @ ("BF" | "CF" | "CBF"), verb)) = name.split_once('.') else { continue };
        let arguments = match verb {
            "RESERVE" if prefix == "CF" => "100",
            "RESERVE" => "0.01 100",
            "INSERT" | "INSERTNX" => "ITEMS a",
            "INFO" | "CARD" | "DEBUG" | "COMPACT" => "",
            "LOADCHUNK" => "1 data",
            _ => "0",
        };
        for key in ["string", "BF", "CF", "CBF"].into_iter().filter(|key| *key != prefix) {
            assert!(
                client.call(format!("{name} {key} {arguments}")).error().starts_with("WRONGTYPE"),
                "{name}"
            );
        }
        checked += 1;
    }
    assert_eq!((checked, server.digest()), (35, before));
}

#[test]
fn only_a_change_is_announced() {
    let server = Server::with(&["notify-keyspace-events Kd"]);
    let (mut client, mut listener) = (server.client(), server.client());
    listener.ok("SUBSCRIBE __keyspace@0__:k");
    client.ok("BF.ADD k a");
    client.pipeline(["WATCH k", "BF.ADD k a", "BF.MADD k a a", "MULTI", "PING"]);
    assert_ne!(client.call("EXEC"), Reply::Nil);
    client.pipeline(["WATCH k", "BF.ADD k b", "MULTI", "PING"]);
    assert_eq!(client.call("EXEC"), Reply::Nil);
    client.pipeline([
        "DEL k",
        "CF.RESERVE k 100",
        "CF.DEL k a",
        "CF.ADDNX k a",
        "CF.ADDNX k a",
        "CF.DEL k a",
    ]);
    for event in ["bf.add", "bf.add", "cf.reserve", "cf.add", "cf.del"] {
        assert_eq!(listener.receive().items()[2], event);
    }
}
