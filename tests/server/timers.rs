//! Timers that are far off.

use crate::support::{Client, Server};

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
