//! What locks cost in memory and in the replication stream.

use super::await_no_keys;
use crate::support::{Client, Reply, Server, wait_until};

fn replicated_bytes(client: &mut Client, call: &str) -> i64 {
    let offset = |info: &Reply| -> i64 {
        info.text().lines().find_map(|line| line.strip_prefix("master_repl_offset:")?.parse().ok()).unwrap()
    };
    let replies = client.pipeline(["INFO replication", call, "INFO replication"]);
    assert!(replies[1].int() > 0, "{call}");
    offset(&replies[2]) - offset(&replies[0])
}

#[test]
fn the_bytes_replicated_do_not_grow_with_the_holders() {
    let server = Server::with(&["repl-ping-replica-period 3600"]);
    let _replica = server.replica(&[]);
    let mut client = server.client();
    let [few, many] = [200, 10_000].map(|permits| {
        let acquire = |token: &str| format!("LOCK.ACQUIRE l {token} 600000 PERMITS {permits} MAXWAIT 600000");
        client.ok("DEL l");
        client.pipeline((1..permits).map(|token| acquire(&token.to_string())));
        let acquired = replicated_bytes(&mut client, &acquire("last"));
        let _waiter = server.blocked(acquire("next"));
        let calls = ["LOCK.RENEW l 1 600000", "LOCK.RELEASE l 1", "LOCK.RELEASE l 2"];
        (acquired, calls.map(|call| replicated_bytes(&mut client, call)))
    });
    assert_eq!(few, many);
    assert!(few.0 > 0 && few.1.iter().all(|bytes| (1..300).contains(bytes)), "{few:?}");
}

/// `CACHEWALL_LOCK_NAMES=1000000` makes it a million.
#[test]
fn names_used_once_leave_no_key_and_no_memory() {
    let names = std::env::var("CACHEWALL_LOCK_NAMES").map_or(40_000, |names| names.parse().unwrap());
    let server = Server::with(&["latency-tracking no", "slowlog-log-slower-than -1", "hz 100"]);
    let mut observer = server.client();
    let use_names = |names: std::ops::Range<u32>| {
        let calls = names.flat_map(|name| match name % 4 {
            0 => vec![format!("LOCK.ACQUIRE {name} a 600000"), format!("LOCK.RELEASE {name} a")],
            1 => vec![format!("LOCK.ACQUIRE {name} a 5")],
            2 => ["a", "b"].map(|token| format!("LOCK.ACQUIRE {name} {token} 5 READ")).into(),
            _ => vec![format!("LOCK.ACQUIRE {name} a 100000 KEEPALIVE 5")],
        });
        assert!(server.client().pipeline(calls).iter().all(|reply| reply.int() > 0));
        await_no_keys(&server);
    };
    use_names(0..1_000);
    let mut used = || observer.statistic("used_memory");
    used();
    let before = used();
    use_names(1_000..1_000 + names);
    // Less than the smallest allocation for each name of any one kind.
    wait_until("the memory is back", || used() < before + 60_000);
    println!("{names} names left {} bytes", used() - before);
}
