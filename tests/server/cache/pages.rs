//! Many rows at a time: CACHE.MGET, and loads that share a BATCH token.

use std::sync::Barrier;

use super::{LONG, fill, get, lease, set_stale};
use crate::support::{Client, Reply, Server, wait_for, wait_until};

#[test]
fn mget_answers_like_mget_where_it_can() {
    let primary = Server::start();
    let mut client = primary.client();
    client.ok(format!("CACHE.SET fresh v {LONG} TAGS 1 t"));
    client.ok(["CACHE.SET", "empty", "", "FOREVER"]);
    client.ok("SET string 12");
    client.ok("RPUSH list item");
    set_stale(&mut client, "stale");
    let [absent, _] = ["absent", "pending"].map(|key| lease(&mut client, key));
    client.ok(format!("CACHE.ABSENT absent {absent}"));
    let replica = primary.replica(&[]);
    for mut client in [client, primary.client().resp3(), replica.client()] {
        let page = client.ok("CACHE.MGET fresh empty string fresh missing pending list stale absent");
        let page = page.items();
        assert_eq!(page[..4], ["v", "", "12", "v"]);
        assert_eq!(page[4..7], [Reply::Nil, Reply::Nil, Reply::Nil]);
        assert_eq!(page[7].read(), get(&mut client, "stale"));
        assert_eq!((page[8].read().shown(), page.len()), (("absent", None), 9));
        assert_eq!(client.call("EXISTS missing"), 0);
    }
}

#[test]
fn mget_points_out_a_hit_that_is_due() {
    let server = Server::start();
    let mut client = server.client();
    let is_due = |client: &mut Client, key| matches!(&client.ok(["CACHE.MGET", key]).items()[0], read @ Reply::Array(_) if read.read().status == "hit");
    client.ok("CACHE.SET sliding v 10000 SLIDING JITTER 0");
    let slow = lease(&mut client, "slow");
    wait_until("a tenth has passed", || is_due(&mut client, "sliding"));
    client.ok(format!("CACHE.FILL slow {slow} v 10000 JITTER 0"));
    wait_until("an early refresh may come", || is_due(&mut client, "slow"));
    client.ok("CONFIG SET cachewall.early-refresh no");
    assert_eq!(client.ok("CACHE.MGET slow").items(), ["v"]);
}

#[test]
fn a_batch_takes_one_place_until_its_last_lease_ends() {
    let server = Server::start();
    let mut client = server.client();
    let asks = ["a", "b"].map(|key| format!("CACHE.GETOREXPIRE {key} LEASE {LONG} GROUP db 1 BATCH first"));
    let leases = Vec::from_iter(client.pipeline(asks).iter().map(|reply| reply.read().lease()));
    assert_eq!(client.read("a GROUP db 1 BATCH second").status, "wait", "it lacks more than a place");
    for (key, lease) in ["a", "b"].into_iter().zip(leases) {
        let queued = client.read(&format!("c GROUP db 1 BATCH second MAXWAIT {LONG}"));
        assert!(queued.shown() == ("queued", None) && (1..=100).contains(&queued.ms), "{queued:?}");
        assert_eq!(fill(&mut client, key, lease, "v"), 1);
    }
    // The turn is the token's, whichever key asks.
    let asks = ["d", "c"].map(|key| format!("CACHE.GETOREXPIRE {key} GROUP db 1 BATCH second"));
    assert!(client.pipeline(asks).iter().all(|reply| reply.read().status == "load"));
    assert_eq!(client.read("e GROUP db 1").status, "wait");
}

#[test]
fn a_batch_is_one_failure_and_one_probe() {
    let server = Server::start();
    let mut client = server.client();
    let ask = |client: &mut Client, token: &str| {
        let ask = |key| format!("CACHE.GETOREXPIRE {token}{key} GROUP db 9 BREAKER 2 {LONG} BATCH {token}");
        Vec::from_iter(client.pipeline((0..3).map(ask)).iter().map(Reply::read))
    };
    for token in ["a", "b"] {
        for (key, read) in ask(&mut client, token).iter().enumerate() {
            assert_eq!(client.call(format!("CACHE.FAIL {token}{key} {}", read.lease())), 1);
        }
    }
    assert!(ask(&mut client, "c").iter().all(|read| read.status == "failed"));

    let rule = "GROUP other 9 BREAKER 1 300";
    let failing = lease(&mut client, &format!("x {rule}"));
    client.ok(format!("CACHE.FAIL x {failing}"));
    client.outlast(300);
    let asks = ["p BATCH probe", "q BATCH probe", "r BATCH next"]
        .map(|ask| format!("CACHE.GETOREXPIRE {ask} {rule}"));
    let statuses = Vec::from_iter(client.pipeline(asks).iter().map(|reply| reply.read().status));
    assert_eq!(statuses, ["load", "load", "failed"]);
}

const PAGES: usize = 32;
const ROWS: usize = 200;
/// From one page's first row to the next one's.
const STRIDE: usize = 50;
const CAP: usize = 4;

#[test]
fn cold_overlapping_pages_finish_under_a_cap_with_each_row_loaded_once() {
    let (server, start, database) = (Server::start(), Barrier::new(PAGES), Database::default());
    std::thread::scope(|scope| {
        for (page, mut client) in server.clients(PAGES).into_iter().enumerate() {
            let (start, database) = (&start, &database);
            scope.spawn(move || {
                start.wait();
                read_page(&mut client, page, database);
            });
        }
    });
    let Queries { mut rows, most_running, .. } = database.0.into_inner().unwrap();
    rows.sort_unstable();
    assert_eq!(rows, Vec::from_iter(0..(PAGES - 1) * STRIDE + ROWS));
    assert!(most_running <= CAP, "{most_running} queries at once");
}

#[derive(Default)]
struct Database(std::sync::Mutex<Queries>);

#[derive(Default)]
struct Queries {
    rows: Vec<usize>,
    running: usize,
    most_running: usize,
}

impl Database {
    fn query(&self, client: &mut Client, rows: impl Iterator<Item = usize>) {
        let mut queries = self.0.lock().unwrap();
        queries.rows.extend(rows);
        queries.running += 1;
        queries.most_running = queries.most_running.max(queries.running);
        drop(queries);
        client.outlast(20);
        self.0.lock().unwrap().running -= 1;
    }
}

fn read_page(client: &mut Client, page: usize, database: &Database) {
    let (mut missing, mut batch) = (Vec::from_iter(page * STRIDE..page * STRIDE + ROWS), 0);
    wait_until("the page is complete", || {
        let found = client
            .ok(format!("CACHE.MGET{}", String::from_iter(missing.iter().map(|row| format!(" {row}")))));
        let mut found = found.items().iter();
        missing.retain(|row| match found.next().unwrap() {
            Reply::Nil => true,
            value => {
                assert_eq!(value.text(), format!("row-{row}"));
                false
            }
        });
        batch += 1;
        let ask =
            |row: &usize| format!("CACHE.GETOREXPIRE {row} LEASE {LONG} GROUP db {CAP} BATCH {page}.{batch}");
        let mut reads = Vec::from_iter(client.pipeline(missing.iter().map(ask)).iter().map(Reply::read));
        if reads.iter().all(|read| read.lease.is_none())
            && let Some(first) = reads.iter().position(|read| read.status == "queued")
        {
            let turn = wait_for("the batch has its turn", || {
                Some(client.call(ask(&missing[first])).read()).filter(|read| read.status != "queued")
            });
            reads = Vec::from_iter(client.pipeline(missing.iter().map(ask)).iter().map(Reply::read));
            reads[first].lease = reads[first].lease.or(turn.lease);
        }
        let leased =
            Vec::from_iter(missing.iter().zip(reads).filter_map(|(row, read)| Some((*row, read.lease?))));
        if !leased.is_empty() {
            database.query(client, leased.iter().map(|(row, _)| *row));
            let fills =
                leased.iter().map(|(row, lease)| format!("CACHE.FILL {row} {lease} row-{row} FOREVER"));
            assert!(client.pipeline(fills).iter().all(|filled| *filled == 1));
        }
        missing.is_empty()
    });
}
