package cachewall;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import cachewall.CachewallException.LockLost;
import cachewall.net.Command;
import cachewall.net.Reply;
import cachewall.net.Router;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;

/** One key's lock, from its grant to its release. */
final class Hold {
    private static final int RENEWALS_PER_TTL = 4;
    private static final Duration RETRY_PAUSE = Duration.ofMillis(200);

    final String key;
    final String token;
    final List<Object> mode;
    final long fence;
    final CompletableFuture<Boolean> loss = new CompletableFuture<>();

    private final Router router;
    private final Duration ttl;
    private final Runnable afterRelease;
    private final AtomicInteger entries = new AtomicInteger(1);
    private final AtomicBoolean isRenewing = new AtomicBoolean();
    private final Future<?> ticks;
    /** Counted from when it was asked for, which is before the server began to count. */
    private volatile Deadline end;

    private volatile boolean isLost;

    Hold(
            Router router,
            LockRequest request,
            String key,
            String token,
            long fence,
            Deadline end,
            Runnable afterRelease) {
        this.router = router;
        this.key = key;
        this.token = token;
        this.fence = fence;
        this.end = end;
        this.afterRelease = afterRelease;
        mode = request.mode;
        ttl = request.ttl;
        var period = ttl.toNanos() / RENEWALS_PER_TTL;
        ticks = Locks.TIMER.scheduleAtFixedRate(this::tick, period, period, NANOSECONDS);
    }

    /** False if it has just been released, by another thread. */
    boolean enter() {
        return entries.getAndUpdate(count -> count == 0 ? 0 : count + 1) > 0;
    }

    boolean isLost() {
        return isLost || (entries.get() > 0 && end.hasPassed());
    }

    void check() {
        if (isLost()) {
            throw new LockLost(key);
        }
    }

    private void tick() {
        // Rather a little early than a tick late.
        if (end.left().compareTo(ttl.dividedBy(2 * RENEWALS_PER_TTL)) < 0) {
            lose();
        } else if (!isRenewing.getAndSet(true)) {
            Thread.startVirtualThread(this::renew);
        }
    }

    private void renew() {
        var next = Deadline.in(ttl);
        var reply = router.call(Command.of("LOCK.RENEW", key).add(token, ttl).evenIfDown());
        if (reply.failure() == null && reply.integer() == 1) {
            end = next;
        } else if (!reply.isDown()) {
            lose();
        }
        isRenewing.set(false);
    }

    private void lose() {
        if (entries.get() > 0) {
            isLost = true;
            ticks.cancel(false);
            // What the holder does about it must not hold up the renewal of other locks.
            Thread.startVirtualThread(() -> loss.complete(true));
        }
    }

    void leave() {
        var wasLost = isLost();
        if (entries.decrementAndGet() > 0) {
            return;
        }
        ticks.cancel(false);
        try {
            var reply = release(router, key, token, end);
            // A repeated release finds nothing to release.
            isLost = wasLost || (reply.failure() == null && reply.integer() == 0 && !reply.wasRepeated());
        } finally {
            afterRelease.run();
        }
    }

    /** If Redis is down, it goes on trying in the background until the hold would have ended anyway. */
    static Reply release(Router router, String key, String token, Deadline end) {
        var reply = router.call(Command.of("LOCK.RELEASE", key).add(token));
        if (reply.isDown() && !end.hasPassed()) {
            Thread.startVirtualThread(() -> {
                Deadline.in(RETRY_PAUSE).sleep();
                release(router, key, token, end);
            });
        }
        return reply;
    }
}
