//! The recipes of docs/recipes.md, taken from the page, with clients that race in a cluster.

use std::sync::Barrier;

use crate::support::{Cluster, Reply, Routed, Server, wait_for};

const PAGE: &str = include_str!("../../docs/recipes.md");
const CLIENTS: usize = 6;
const HOUR_MS: &str = "3600000";

fn section(heading: &str) -> &'static str {
    let (_, rest) = PAGE.split_once(&format!("## {heading}\n")).expect("the page has the recipe");
    rest.split("\n## ").next().unwrap()
}

fn script(heading: &str) -> &'static str {
    section(heading).split_once("```lua\n").unwrap().1.split_once("```").unwrap().0
}

/// The first command of that name in the recipe's transcript, for another token.
fn shown(heading: &str, name: &str, token: &str) -> Vec<String> {
    let mut commands = section(heading).lines().filter_map(|line| line.strip_prefix("> "));
    let command = commands.find(|command| command.starts_with(name)).unwrap();
    let mut words: Vec<_> = command.split(' ').map(str::to_owned).collect();
    words[2] = token.to_owned();
    words
}

/// Has all clients do `each` at once, and adds up what they counted.
fn race(cluster: &Cluster, each: impl Fn(&mut Routed, usize) -> usize + Sync) -> usize {
    let (start, each) = (&Barrier::new(CLIENTS), &each);
    let clients: Vec<_> = (0..CLIENTS).map(|_| cluster.routed()).collect();
    std::thread::scope(|scope| {
        let racer = |(index, mut client)| {
            scope.spawn(move || {
                start.wait();
                each(&mut client, index)
            })
        };
        let racers: Vec<_> = clients.into_iter().enumerate().map(racer).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).sum()
    })
}

#[test]
fn several_rules_are_charged_all_or_none() {
    let (cluster, script) = (Cluster::start(), script("Several rate rules on one request"));
    let year = "31536000000";
    let call = ["EVAL", script, "3", "{ada}:a", "{ada}:b", "{ada}:c", "50", year, "20", year, "30", year];
    assert_eq!(race(&cluster, |client, _| (0..10).filter(|_| client.ok(call) == 0).count()), 20);

    let mut client = cluster.routed();
    for (key, limit, left) in [("a", 50, 30), ("b", 20, 0), ("c", 30, 10)] {
        assert_eq!(client.ok(format!("RATE.TAKE {{ada}}:{key} {limit} {year} COST 0")).items()[1], left);
    }
    let one_unit_ms = year.parse::<i64>().unwrap() / 20;
    assert!((one_unit_ms - 600_000..=one_unit_ms).contains(&client.ok(call).int()));
}

#[test]
fn a_bad_rule_or_full_memory_charges_no_rule() {
    let (server, script) = (Server::start(), script("Several rate rules on one request"));
    let mut client = server.client();
    assert_eq!(client.ok(["EVAL", script, "1", "old", "5", "31536000000"]), 0);
    let with_new_rule = |limit| ["EVAL", script, "2", "old", "new", "5", "31536000000", limit, HOUR_MS];
    assert!(client.call(with_new_rule("0")).is_error());
    client.ok("CONFIG SET maxmemory 1");
    assert!(client.call(with_new_rule("5")).error().starts_with("OOM"));
    assert_eq!(client.ok("RATE.TAKE old 5 31536000000 COST 0").items()[1], 4);
}

#[test]
fn a_strict_quota_passes_its_number_and_charges_a_retry_once() {
    let cluster = Cluster::start();
    let request = |token: &str| shown("A strict quota", "LOCK.ACQUIRE", token);
    let passed = race(&cluster, |client, index| {
        let passes = |attempt: &usize| {
            let request = request(&format!("{index}-{attempt}"));
            let reply = client.ok(request.clone());
            assert_eq!(client.ok(request), reply);
            reply != Reply::Nil
        };
        (0..5).filter(passes).count()
    });
    assert_eq!(passed.to_string(), *request("any").last().unwrap());
}

#[test]
fn a_unit_of_a_strict_quota_comes_back_only_after_its_whole_period() {
    let server = Server::start();
    let mut client = server.client();
    let request = |token: &str, period: &str| {
        let mut request = shown("A strict quota", "LOCK.ACQUIRE", token);
        request[3] = period.to_owned();
        request
    };
    client.ok(request("lasting", HOUR_MS)).int();
    let start = client.now();
    client.ok(request("brief", "200")).int();
    wait_for("a unit is back", || (client.ok(request("next", HOUR_MS)) != Reply::Nil).then_some(()));
    assert!(client.now() - start >= 200);
    assert_eq!(client.ok(request("further", HOUR_MS)), Reply::Nil);
}

#[test]
fn a_job_is_taken_over_from_a_dead_worker_and_then_never_again() {
    let (cluster, recipe) = (Cluster::start(), "A job that runs once across a fleet");
    let mut client = cluster.routed();
    let mut dying = shown(recipe, "LOCK.ACQUIRE", "dying");
    dying[3] = "50".to_owned();
    let key = dying[1].clone();
    client.ok(dying).int();
    cluster.client(cluster.owner(&key)).outlast(50);

    let runs = race(&cluster, |client, index| {
        let runs = |attempt: &usize| {
            let token = format!("{index}-{attempt}");
            client.ok(shown(recipe, "LOCK.ACQUIRE", &token)) != Reply::Nil
                && client.ok(shown(recipe, "LOCK.RENEW", &token)) == 1
        };
        (0..5).filter(runs).count()
    });
    assert_eq!(runs, 1);
    assert_eq!(client.ok(shown(recipe, "LOCK.RENEW", "dying")), 0);

    cluster.move_slot(cluster.next_move(&key));
    assert_eq!(client.ok(shown(recipe, "LOCK.ACQUIRE", "late")), Reply::Nil);
    let info = client.ok(format!("LOCK.INFO {key}"));
    assert!(info.field("holders").items()[0].field("ttl-ms").int() > 86_400_000);
}

fn is_new(client: &mut Routed, item: &str, period_ms: &str) -> bool {
    let script = script("A filter whose items age out");
    client.ok(["EVAL", script, "2", "{seen}:new", "{seen}:old", item, period_ms]) == 1
}

#[test]
fn an_item_is_new_to_one_client_also_while_the_filters_change_places() {
    let cluster = Cluster::start();
    let news = race(&cluster, |client, index| {
        let is_new = |item: &usize| {
            let is_new = is_new(client, &item.to_string(), HOUR_MS);
            if (index, *item) == (0, 20) {
                // As if the first hour had passed.
                client.ok(["PEXPIRE", "{seen}:new", HOUR_MS]);
            }
            is_new
        };
        (0..40).filter(is_new).count()
    });
    assert_eq!(news, 40);

    let mut client = cluster.routed();
    assert_eq!(client.ok("EXISTS {seen}:old"), 1);
    assert!((0..40).all(|item| !is_new(&mut client, &item.to_string(), HOUR_MS)));
}

#[test]
fn an_item_is_forgotten_after_two_periods_whether_or_not_others_come() {
    let cluster = Cluster::start();
    let (mut client, mut clock) = (cluster.routed(), cluster.client(cluster.owner("{seen}")));
    assert!(is_new(&mut client, "item", "100"));
    for _ in 0..4 {
        clock.outlast(50);
        is_new(&mut client, "other", "100");
    }
    assert!(is_new(&mut client, "item", "100"));
    clock.outlast(200);
    assert!(is_new(&mut client, "item", "100"));
}
