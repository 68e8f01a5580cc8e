//! Timers that are far off, and many that are due at once.

use crate::support::{Client, Server, wait_until};

fn cpu_seconds(client: &mut Client) -> f64 {
    ["used_cpu_sys", "used_cpu_user"].map(|field| client.info(field).parse::<f64>().unwrap()).iter().sum()
}

#[test]
fn a_distant_deadline_does_not_keep_the_server_busy() {
    // These overflow 32 bits of microseconds and of milliseconds.
    for ms in [3_600_000, (1_u64 << 32) - 20_000] {
        let server = Server::start();
        let mut client = server.client();
        client.ok(format!("LATCH.SET l 1 {ms}"));
        let _waiter = server.blocked(format!("LATCH.WAIT l {ms}"));
        let before = cpu_seconds(&mut client);
        client.call("BLPOP nothing 0.5");
        assert!(cpu_seconds(&mut client) - before < 0.1, "{ms}");
    }
}

/// With a timer of the server's for each hold, the cost grows with the square of their number.
#[test]
fn ending_many_holds_at_once_costs_about_as_much_as_granting_them() {
    for (connections, holds) in [(1, 50_000), (100, 500)] {
        let server = Server::start();
        let (mut client, mut keepers) = (server.client(), server.clients(connections));
        let start = cpu_seconds(&mut client);
        for (id, keeper) in keepers.iter_mut().enumerate() {
            keeper
                .pipeline((0..holds).map(|hold| format!("LOCK.ACQUIRE {id}:{hold} a 1500 KEEPALIVE 600000")));
        }
        let granted = cpu_seconds(&mut client);
        drop(keepers);
        client.call("BLPOP nothing 1.5");
        wait_until("the holds have ended", || client.call("DBSIZE") == 0);
        let (granting, ending) = (granted - start, cpu_seconds(&mut client) - granted);
        assert!(ending < 10.0 * granting, "{granting} s to grant, {ending} s to end");
    }
}

#[test]
#[ignore = "takes over a minute"]
fn a_wait_that_takes_several_timers_lasts_its_whole_time() {
    let server = Server::start();
    let mut client = server.client();
    client.ok("LATCH.SET l 1 600000");
    let start = client.now();
    let mut waiter = server.blocked("LATCH.WAIT l 63000");
    client.call("BLPOP nothing 30");
    assert_eq!(waiter.receive(), 0);
    assert!(client.now() - start >= 63_000);
}
