//! Keys of every kind that the released module wrote, and what must have become of them after the upgrade.

use crate::support::{Client, Reply, Server, wait_until};

const FILTERS: [(&str, &str); 3] = [("BF", "0.000001 10"), ("CF", "32"), ("CBF", "0.000001 100")];
const LOCKS: [(&str, &str); 4] = [
    ("held", "3600000"),
    ("shared", "3600000 READ"),
    ("permit", "3600000 PERMITS 1"),
    ("kept", "3600000 KEEPALIVE 7200000"),
];

pub struct State {
    tag: &'static str,
    /// Stays open for as long as the first primary runs.
    _keeper: Client,
    fences: [i64; LOCKS.len()],
    row_expiry: Reply,
    lease: i64,
}

impl State {
    pub fn set_up(primary: &Server, tag: &'static str) -> Self {
        let mut keeper = primary.client();
        let mut call = |command: &str| keeper.ok(command.replace('@', tag));
        call("CACHE.SET @row value 3600000 STALE 3600000");
        call("CACHE.SET @stale value 3600000 STALE 3600000");
        call("CACHE.MARKSTALE @stale");
        let lease = call("CACHE.GETOREXPIRE @gone LEASE 3600000").read().lease();
        call(&format!("CACHE.ABSENT @gone {lease} TTL 3600000"));
        call("LATCH.SET @latch 3 3600000");
        call("LATCH.DOWN @latch first");
        call("RATE.TAKE @rate 10 360000000 COST 7");
        call("RATE.BAN @ban 3600000");
        call("LOCK.ACQUIRE @unrenewed holder 300 KEEPALIVE 7200000");
        for (kind, size) in FILTERS {
            call(&format!("CW.{kind}.RESERVE @{kind} {size}"));
            (0..100).for_each(|id| drop(call(&format!("CW.{kind}.ADD @{kind} {id}"))));
            call(&format!("CACHE.TRUST @{kind}"));
        }
        Self {
            tag,
            fences: LOCKS.map(|(key, terms)| call(&format!("LOCK.ACQUIRE @{key} holder {terms}")).int()),
            row_expiry: call("PEXPIRETIME @row"),
            lease: call("CACHE.GETOREXPIRE @loading LEASE 3600000").read().lease(),
            _keeper: keeper,
        }
    }

    /// Restarting the replicas has not disturbed a keep-alive.
    pub fn assert_kept_alive(&self, primary: &Server) {
        let mut client = primary.client();
        client.outlast(400);
        assert_eq!(client.ok(format!("LOCK.ACQUIRE {}unrenewed other 1", self.tag)), Reply::Nil);
    }

    pub fn assert_carried_on(self, heir: &Server) {
        let (mut client, mut keeper, tag) = (heir.client(), heir.client(), self.tag);
        let mut call = |command: &str| client.ok(command.replace('@', tag));
        assert_eq!(call("CACHE.GET @row").read().shown(), ("hit", Some("value")));
        assert_eq!(call("PEXPIRETIME @row"), self.row_expiry);
        assert_eq!(call("CACHE.GET @stale").read().shown(), ("stale", Some("value")));
        assert_eq!(call("CACHE.GET @gone").read().shown(), ("absent", None));
        assert_eq!(call(&format!("CACHE.FILL @loading {} old 3600000", self.lease)), 0);
        assert!(call("CACHE.GETOREXPIRE @loading").read().lease() > self.lease);

        assert_eq!(call("LATCH.DOWN @latch first"), 2);
        assert_eq!(call("LATCH.DOWN @latch second"), 1);
        assert_eq!(call("RATE.TAKE @rate 10 360000000").items()[..2], [1, 2]);
        assert_eq!(call("RATE.TAKE @ban 10 1000").items()[0], 0);

        for (kind, _) in FILTERS {
            assert!((0..100).all(|id| call(&format!("CW.{kind}.EXISTS @{kind} {id}")) == 1), "{kind}");
            let read = call(&format!("CACHE.GETOREXPIRE @{kind}:row FILTER @{kind} unknown")).read();
            assert_eq!(read.status, "load", "{kind} is no longer trusted");
        }

        for ((key, terms), fence) in LOCKS.into_iter().zip(self.fences) {
            assert_eq!(call(&format!("LOCK.ACQUIRE @{key} other 1")), Reply::Nil, "{key}");
            assert_eq!(call(&format!("LOCK.ACQUIRE @{key} holder {terms}")), fence, "{key}");
        }
        // A renewal takes the keep-alive up again. Without one the hold ends, long before its limit.
        assert_eq!(keeper.ok(format!("LOCK.RENEW {tag}kept holder 100")), 1);
        keeper.outlast(300);
        assert_eq!(call("LOCK.ACQUIRE @kept other 1"), Reply::Nil);
        drop(keeper);
        for key in ["kept", "unrenewed"] {
            wait_until(&format!("the lock {key} is gone"), || call(&format!("EXISTS @{key}")) == 0);
        }
    }
}
