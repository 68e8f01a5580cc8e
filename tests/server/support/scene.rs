//! A primary in the middle of its work, and what must become of that work when another node takes over.
//! All its keys are in the slot of [`Scene::TAG`].

use super::{Client, Reply, Server, wait_until};

/// Each is also the name of its key, after the tag.
const FILTERS: [&str; 3] = ["BF", "CF", "CBF"];
const FILTER_DIGESTS: &str = "DEBUG DIGEST-VALUE {s}BF {s}CF {s}CBF";

pub struct Scene {
    /// Is not closed from this side, so that only the takeover can end its keep-alive.
    keeper: Client,
    waiters: Vec<Client>,
    fence: i64,
    deadline: i64,
    lease: i64,
    filter_digests: Reply,
}

impl Scene {
    pub const TAG: &str = "{s}";

    pub fn set_up(primary: &Server) -> Self {
        let mut keeper = primary.client();
        keeper.ok("LOCK.ACQUIRE {s}kept keeper 150 KEEPALIVE 600000").int();
        keeper.ok("LATCH.SET {s}latch 2 600000");
        keeper.ok("LATCH.DOWN {s}latch first");
        keeper.ok("RATE.BAN {s}rate 600000");
        keeper.ok("CACHE.SET {s}row value 600000");
        // Too small, so that those that can grow do.
        for (kind, size) in FILTERS.into_iter().zip(["0.000001 10", "32", "0.000001 100"]) {
            keeper.ok(format!("CW.{kind}.RESERVE {{s}}{kind} {size}"));
            keeper.pipeline((0..100).map(|id| format!("CW.{kind}.ADD {{s}}{kind} {id}")));
            keeper.ok(format!("CACHE.TRUST {{s}}{kind}"));
        }
        let filter_digests = keeper.ok(FILTER_DIGESTS);
        let lease = keeper.read("{s}loading LEASE 600000 GROUP db 1").lease();
        let fence = keeper.ok("LOCK.ACQUIRE {s}held holder 600000").int();
        let waits = [
            "LOCK.ACQUIRE {s}held waiter 600000 MAXWAIT 600000",
            "CACHE.GETOREXPIRE {s}loading MAXWAIT 600000",
            "CACHE.GETOREXPIRE {s}queued MAXWAIT 600000 GROUP db 1",
            "LATCH.WAIT {s}latch 600000",
            "LOCK.ACQUIRE {s}kept waiter 600000 MAXWAIT 600000",
        ];
        let waiters = waits.map(|wait| primary.blocked(wait)).into();
        Self {
            deadline: keeper.ok("PEXPIRETIME {s}held").int(),
            keeper,
            waiters,
            fence,
            lease,
            filter_digests,
        }
    }

    /// Every waiter gets an error that starts in one of these ways.
    #[track_caller]
    pub fn assert_waiters_get(&mut self, errors: &[&str]) {
        for waiter in &mut self.waiters {
            let reply = waiter.receive();
            assert!(errors.iter().any(|error| reply.error().starts_with(error)), "{reply:?}");
        }
    }

    /// The former primary has let go of its waiters, and granted only the two locks of the set-up.
    #[track_caller]
    pub fn assert_stood_down(&self, former: &Server) {
        let mut client = former.client();
        client.await_waiters(0);
        assert_eq!((client.counter("locks_granted"), client.counter("loads")), (2, 1));
    }

    /// After a failover or a restart, which end the keeper's connection.
    #[track_caller]
    pub fn assert_carried_on(&self, heir: &Server) {
        // Nobody touches the lock, so only a timer on this node can remove its key.
        let mut client = heir.client();
        wait_until("the keep-alive has ended", || client.ok("EXISTS {s}kept") == 0);
        self.assert_rest_carried_on(heir);
    }

    /// After a slot move, which leaves the keeper's connection to the former owner open.
    #[track_caller]
    pub fn assert_moved_to(&self, heir: &Server) {
        let mut client = heir.client();
        client.outlast(400);
        assert_eq!(client.call("LOCK.ACQUIRE {s}kept other 1"), Reply::Nil);
        assert_eq!(heir.client().call("LOCK.RENEW {s}kept keeper 150"), 1);
        self.assert_carried_on(heir);
    }

    #[track_caller]
    fn assert_rest_carried_on(&self, heir: &Server) {
        let mut client = heir.client();
        let (before, held) = (client.now(), client.ok("LOCK.INFO {s}held"));
        let [holder] = held.field("holders").items() else { panic!("{held:?}") };
        assert_eq!(
            (holder.field("token").text(), holder.field("fence").int()),
            ("holder".into(), self.fence)
        );
        let asked_at = self.deadline - holder.field("ttl-ms").int();
        assert!((before..=client.now()).contains(&asked_at), "the hold's deadline has moved");

        assert_eq!(client.call("LOCK.ACQUIRE {s}held other 600000"), Reply::Nil);
        assert_eq!(client.call("LOCK.RELEASE {s}held holder"), 1);
        assert!(client.call("LOCK.ACQUIRE {s}held other 600000").int() > self.fence);

        assert_eq!(client.call(format!("CACHE.FILL {{s}}loading {} old 600000", self.lease)), 0);
        assert!(client.read("{s}loading").lease() > self.lease);
        assert_eq!(client.read("{s}row").shown(), ("hit", Some("value")));
        assert_eq!(client.call("LATCH.DOWN {s}latch first"), 1);
        assert_eq!(client.call("RATE.TAKE {s}rate 10 1000").items()[0], 0);

        assert_eq!(client.ok(FILTER_DIGESTS), self.filter_digests);
        for kind in FILTERS {
            let found = client.pipeline((0..100).map(|id| format!("CW.{kind}.EXISTS {{s}}{kind} {id}")));
            assert!(found.iter().all(|found| *found == 1), "{kind}: {found:?}");
            // An add may have been lost on the way, so the filter no longer turns reads away.
            assert_eq!(client.read(&format!("{{s}}{kind}:row FILTER {{s}}{kind} unknown")).status, "load");
            assert!(client.call(format!("CACHE.TRUST {{s}}{kind}")).error().contains("cannot be trusted"));
        }
    }

    /// The connection that made the set-up.
    pub fn keeper(&mut self) -> &mut Client {
        &mut self.keeper
    }
}
