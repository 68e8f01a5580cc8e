package cachewall;

import static java.lang.System.Logger.Level.ERROR;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;

import cachewall.CachewallException.RedisDown;
import cachewall.net.Command;
import cachewall.net.Layout;
import cachewall.net.Node;
import cachewall.net.Router;
import cachewall.net.Tracker;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicReference;

/** Sends purges, and keeps those that got no answer until they are delivered. */
final class Backlog {
    /** How often a sweep starts again for a cluster that keeps changing, before it is left to the background. */
    private static final int MAX_SWEEPS = 5;

    /** Each failure makes a new one, so that an earlier delivery is not taken for its own. */
    private record Kept(boolean isSoft, long serial) {}

    private final Router router;
    private final Sweeper sweeper;
    private final Tracker levels;
    private final int limit;
    private final Map<String, Kept> keys = new ConcurrentHashMap<>();
    private final Map<Sweep, Kept> sweeps = new ConcurrentHashMap<>();
    private final AtomicLong dropped = new AtomicLong();
    private long serial;
    /** The primaries that all kept sweeps have reached. Keys move with their slots, so that holds for one layout. */
    private volatile Reached swept;

    private record Reached(Layout layout, Set<Node> nodes) {
        Reached(Layout layout) {
            this(layout, ConcurrentHashMap.newKeySet());
        }
    }

    Backlog(Router router, Duration settle, Tracker levels, int limit) {
        this.router = router;
        this.levels = levels;
        this.limit = limit;
        sweeper = new Sweeper(router, settle);
        swept = new Reached(router.layout());
    }

    int size() {
        return keys.size() + sweeps.size();
    }

    long dropped() {
        return dropped.get();
    }

    /** Whether the server may still hold a value of the key that this process has purged. */
    boolean covers(String key) {
        if (sweeps.isEmpty()) {
            return keys.containsKey(key);
        }
        var reached = swept;
        var isSwept = reached.layout.equals(router.layout())
                && reached.layout.owner(key.getBytes(UTF_8)) instanceof Node node
                && reached.nodes.contains(node);
        return !isSwept || keys.containsKey(key);
    }

    void purge(String key, boolean isSoft) {
        var reply = router.call(sweeper.purge(key.getBytes(UTF_8), isSoft));
        if (reply.isDown()) {
            keep(keys, key, isSoft);
        }
        levels.forget(key);
        reply.check();
    }

    /** The old value is not served in place of one that could not be stored. */
    void put(String key, Command set) {
        var reply = router.call(set);
        levels.forget(key);
        if (reply.failure() != null) {
            purge(key, false);
            // Then the cache is right, only emptier.
            if (!reply.isRefused("OOM")) {
                reply.check();
            }
        }
    }

    void sweep(List<Sweep> wanted) {
        var reached = new AtomicReference<>(new Reached(router.layout()));
        try {
            sweepEverywhere(wanted, reached);
        } catch (RedisDown down) {
            keepSweeps(wanted, requireNonNull(reached.get()));
            throw down;
        } finally {
            levels.forgetAll();
        }
    }

    private void sweepEverywhere(Collection<Sweep> wanted, AtomicReference<Reached> progress) {
        for (int round = 0; round < MAX_SWEEPS; round++) {
            var layout = router.layout();
            var reached = progress.updateAndGet(last -> last.layout.equals(layout) ? last : new Reached(layout));
            CachewallException failure = null;
            for (var node : layout.primaries()) {
                try {
                    if (!reached.nodes.contains(node)) {
                        sweeper.run(node, wanted);
                        reached.nodes.add(node);
                    }
                } catch (CachewallException error) {
                    // An outage comes first, as it has the sweeps kept.
                    failure = failure instanceof RedisDown ? failure : error;
                }
            }
            if (failure != null) {
                throw failure;
            }
            if (router.discover().equals(layout)) {
                return;
            }
        }
        throw new RedisDown("the cluster kept changing during a purge", null);
    }

    private synchronized void keepSweeps(List<Sweep> failed, Reached reached) {
        if (!sweeps.isEmpty()) {
            reached.nodes.retainAll(swept.layout.equals(reached.layout) ? swept.nodes : Set.of());
        }
        swept = reached;
        failed.forEach(sweep -> keep(sweeps, sweep, false));
    }

    private synchronized <T> void keep(Map<T, Kept> kept, T what, boolean isSoft) {
        var earlier = kept.get(what);
        if (earlier == null && size() >= limit) {
            drop("more than " + limit + " were undelivered");
        } else {
            kept.put(what, new Kept(isSoft && (earlier == null || earlier.isSoft), ++serial));
        }
    }

    private void drop(String why) {
        var count = dropped.incrementAndGet();
        if (Long.bitCount(count) == 1) {
            Engine.LOG.log(ERROR, "dropped a purge, {0} so far, so an old value may be served: {1}", count, why);
        }
    }

    /** Sends what is kept. A purge that is now refused for good is dropped, as it would keep reads off the cache for ever. */
    void deliver() {
        var due = keys.entrySet().stream().map(Map.Entry::copyOf).toList();
        var purges = due.stream().map(kept -> sweeper.purge(kept.getKey().getBytes(UTF_8), kept.getValue().isSoft));
        var replies = router.callAll(purges.toList()).iterator();
        for (var kept : due) {
            var reply = replies.next();
            if (!reply.isDown()
                    && keys.remove(kept.getKey(), kept.getValue())
                    && reply.failure() instanceof Exception refusal) {
                drop(String.valueOf(refusal.getMessage()));
            }
        }
        if (!sweeps.isEmpty()) {
            deliverSweeps();
        }
    }

    private void deliverSweeps() {
        Map<Sweep, Kept> due;
        AtomicReference<Reached> progress;
        synchronized (this) {
            due = Map.copyOf(sweeps);
            progress = new AtomicReference<>(swept);
        }
        try {
            sweepEverywhere(due.keySet(), progress);
        } catch (RedisDown _) {
            synchronized (this) {
                if (due.equals(sweeps)) {
                    swept = requireNonNull(progress.get());
                }
            }
            return;
        } catch (CachewallException refusal) {
            drop(String.valueOf(refusal.getMessage()));
        }
        due.forEach(sweeps::remove);
    }
}
