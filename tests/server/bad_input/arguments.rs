//! Wild arguments to every command, and settings at their limits.

use rand::RngExt;

use super::{assert_sound, attempt, exercise, server};
use crate::support::calls::{BRIEF_OR_LASTING, Bystanders, Calls, LASTING};
use crate::support::{Call, Reply, Server};

/// On and beside every limit of the commands and of the machine's integers, and some that are no numbers.
#[rustfmt::skip]
const WILD: &[&str] = &[
    "0", "1", "2", "-1", "-0", "+1", "01", "100", "101", "255", "256", "32768", "32769", "65535", "65536",
    "1000000000", "1000000001", "1073741824", "1073741825", "2147483648", "4294967295", "4294967296", "4294967297",
    "3155760000000", "3155760000001", "1000000000000000", "9007199254740991", "9007199254740992",
    "9223372036854775807", "9223372036854775808", "-9223372036854775808", "18446744073709551615",
    "18446744073709551616", "0.5", "0.9999999999999999", "1e-9", "1e-18", "1e-308", "5e-324", "1e309", "nan", "inf",
    "-inf", "0x10", "", " ", "\0", "\r\n+OK\r\n", "%s%n%s%n", "\u{100}\u{1F600}", "{}", "FOREVER", "ITEMS", "FILTER",
];

/// Changes a word or two of a well-formed call, so that most get far enough to matter.
fn spoil(calls: &mut Calls, mut call: Call) -> Call {
    for _ in 0..calls.pick(&[1, 1, 2, 3]) {
        let (words, other) = (&mut call.0, calls.any().0);
        let at = calls.rng.random_range(1..=words.len());
        let numbers: Vec<_> =
            (1..words.len()).filter(|at| words[*at].first().is_some_and(u8::is_ascii_digit)).collect();
        let wild = calls.pick(WILD).into();
        match calls.rng.random_range(0..12) {
            0..5 if !numbers.is_empty() => words[calls.pick(&numbers)] = wild,
            ..7 if at < words.len() => words[at] = wild,
            7 if at < words.len() => _ = words.remove(at),
            8 => words.truncate(at),
            9 => words.extend_from_within(at..),
            10 => words.extend(other.into_iter().skip(2)),
            _ => words.insert(at, (0..calls.pick(&[1, 9, 5_000])).map(|_| calls.rng.random()).collect()),
        }
    }
    call
}

fn send_spoiled_calls(server: &Server, rounds: usize) {
    let (mut clients, mut bystanders) = ([server.client(), server.client().resp3()], Bystanders::default());
    let mut calls = Calls::new(server, BRIEF_OR_LASTING);
    for round in 0..rounds {
        let client = &mut clients[round % 2];
        for command in calls.commands {
            let sound = calls.any();
            let reply = client.at_once(&sound);
            calls.learn(&sound, &reply);

            let call = calls.of(command);
            let call = spoil(&mut calls, call);
            // The server asks some commands for their keys before it has checked anything.
            client.call(&call.after("COMMAND GETKEYS"));
            if call.may_wait() && calls.rng.random() {
                bystanders.send(server, &call);
            } else if let Reply::Error(text) =
                attempt(client, call.0.get(1).map_or(&[], Vec::as_slice), &call)
            {
                assert!(text.len() < 500 && text.is_ascii(), "{call:?} got {text}");
            }
        }
        let family = calls.family();
        let key = calls.key(family);
        exercise(client, &mut calls, family, &key);
        // Or every key would soon be taken, and no call would get as far as making one.
        client.pipeline((0..8).map(|_| {
            let family = calls.family();
            format!("DEL {}", calls.key(family))
        }));
    }
}

#[test]
fn wild_arguments_do_no_harm() {
    let server = server();
    send_spoiled_calls(&server, 120);
    assert_sound(&server);
}

#[test]
fn each_limit_in_each_place_does_no_harm() {
    let server = server();
    let (mut client, mut calls) = (server.client(), Calls::new(&server, LASTING));
    for command in calls.commands {
        let longest = (0..200).map(|_| calls.of(command)).max_by_key(|call| call.0.len()).unwrap();
        for at in (2..longest.0.len()).filter(|at| longest.0[*at].first().is_some_and(u8::is_ascii_digit)) {
            for wild in WILD {
                let mut call = longest.clone();
                call.aim_at("key");
                call.0[at] = wild.as_bytes().into();
                client.ok("DEL key");
                if !attempt(&mut client, b"key", &call).is_error() {
                    exercise(&mut client, &mut calls, command.family(), "key");
                }
            }
        }
    }
    assert_sound(&server);
}

#[test]
fn settings_at_their_limits_do_no_harm() {
    let server = server();
    let mut client = server.client();
    let settings = client.ok("CONFIG GET cachewall.*");
    let rising = ["no", "0", "1", "100", "3155760000000", "9223372036854775807", "yes"];
    for values in [Vec::from(rising), rising.into_iter().rev().collect()] {
        // Each setting ends at the last value that it accepts, but for the one that bounds this test's memory.
        for name in
            settings.items().iter().step_by(2).map(Reply::text).filter(|name| !name.ends_with("bytes"))
        {
            client.pipeline(WILD.iter().chain(&values).map(|value| ["CONFIG", "SET", &name, value]));
        }
        send_spoiled_calls(&server, 15);
    }
    client.ok("CONFIG SET cachewall.max-filter-bytes 1");
    send_spoiled_calls(&server, 5);
    assert_sound(&server);
}

#[test]
fn very_long_words_and_lists_are_taken_or_refused() {
    let server = Server::start();
    let (mut client, mut calls) = (server.client(), Calls::new(&server, LASTING));
    for command in calls.commands {
        let sound = calls.of(command);
        for at in 1..sound.0.len().min(6) {
            let mut call = sound.clone();
            call.0[at] = vec![b'0'; 300_000];
            client.at_once(&call);
        }
        let last = sound.0.last().unwrap().clone();
        client.at_once(&Call(sound.0.into_iter().chain(std::iter::repeat_n(last, 20_000)).collect()));
        client.ok("FLUSHALL");
    }
    let peak = client.statistic("used_memory_peak");
    assert!(peak < super::MOST_MEMORY, "memory peaked at {peak} bytes");
}
