//! CACHE.HOTKEYS.

use super::*;

fn hottest(client: &mut Client, options: &str) -> Vec<String> {
    let rows = client.ok(format!("CACHE.HOTKEYS {options}"));
    let rates: Vec<_> = rows.items().iter().map(|row| row.items()[1].int()).collect();
    assert!(rates.is_sorted_by(|a, b| a >= b) && rates.iter().all(|rate| *rate > 0), "{rows:?}");
    rows.items().iter().map(|row| row.items()[0].text()).collect()
}

fn read_often(client: &mut Client, key: &str, times: usize) {
    let reads = [format!("CACHE.GET {key}"), format!("CACHE.GETOREXPIRE {key}")];
    client.pipeline(reads.into_iter().cycle().take(times));
}

#[test]
fn ten_keys_are_listed_by_default_hottest_first() {
    let server = Server::start();
    let client = &mut server.client();
    assert!(hottest(client, "").is_empty());
    client.ok("SET warm plain");
    (0..15).for_each(|key| read_often(client, &key.to_string(), 4));
    read_often(client, "hot", 1_000);
    read_often(client, "warm", 100);
    assert_eq!((hottest(client, "").len(), hottest(client, "count 1000").len()), (10, 17));
    assert_eq!(hottest(&mut server.client().resp3(), "COUNT 2"), ["hot", "warm"]);
}

#[test]
fn only_readable_keys_of_the_current_database_are_shown() {
    let server = Server::start();
    let client = &mut server.client();
    for (key, times) in [("secret", 500), ("write-only", 200), ("mine", 20)] {
        read_often(client, key, times);
    }
    client.pipeline(["ACL SETUSER ada on nopass +@all %R~mine %W~write-only ~elsewhere", "SELECT 1"]);
    read_often(client, "elsewhere", 1_000);
    assert_eq!(hottest(client, ""), ["elsewhere"]);
    client.pipeline(["SELECT 0", "AUTH ada any"]);
    assert_eq!(hottest(client, "COUNT 1"), ["mine"]);
    let from_script = client.ok(["EVAL", "return redis.call('CACHE.HOTKEYS')", "0"]);
    assert!(matches!(from_script.items(), [row] if row.items()[0] == "mine"), "{from_script:?}");
}

#[test]
fn tracking_takes_no_more_memory_for_more_keys() {
    let server = Server::start();
    let client = &mut server.client();
    let mut used_after = |keys: std::ops::Range<u32>| {
        server.client().pipeline(keys.map(|key| format!("CACHE.GET {key:0100}")));
        client.ok("CACHE.HOTKEYS");
        client.statistic("used_memory")
    };
    let before = used_after(0..1_000);
    assert!(used_after(1_000..50_000) - before < 1 << 20);
}

#[test]
fn tracking_can_be_turned_off() {
    let server = Server::with(&["cachewall.hot-keys no"]);
    let client = &mut server.client();
    read_often(client, "k", 10);
    assert!(hottest(client, "").is_empty());
}
