package cachewall;

import static java.nio.charset.StandardCharsets.UTF_8;

import cachewall.CachewallException.LockBusy;
import java.time.Duration;
import java.util.Arrays;
import java.util.Collection;
import java.util.Comparator;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** The locks to take, and how. By default they are exclusive, and are waited for up to 30 s. */
public final class LockRequest {
    private final Locks locks;
    final List<String> keys;
    List<Object> mode = List.of();
    Duration ttl = Duration.ofSeconds(10);
    Duration maxWait = Duration.ofSeconds(30);

    LockRequest(Locks locks, Collection<String> keys) {
        Text.require(!keys.isEmpty(), "a lock needs a key");
        this.locks = locks;
        // By their bytes, as in the other languages: callers that agree on an order cannot deadlock.
        this.keys = keys.stream()
                .distinct()
                .sorted(Comparator.comparing(key -> key.getBytes(UTF_8), Arrays::compareUnsigned))
                .toList();
    }

    /** Shares them with other readers. */
    public LockRequest read() {
        mode = List.of("READ");
        return this;
    }

    /** Shares them among so many holders. */
    public LockRequest permits(int count) {
        mode = List.of("PERMITS", Text.requirePositive(count, "permits"));
        return this;
    }

    /** How long they outlive a holder that has died. A live one renews them. */
    public LockRequest ttl(Duration time) {
        ttl = Text.requireMillis(time, 100, "a lock's ttl");
        return this;
    }

    public LockRequest maxWait(Duration time) {
        maxWait = Text.requireMillis(time, 0, "a lock's wait");
        return this;
    }

    /**
     * Takes all of them, or none. A thread that holds one already holds it once more.
     *
     * @throws LockBusy if the wait runs out
     * @throws RedisDown rather than go on without a lock
     */
    public Lock acquire() {
        return locks.acquire(this);
    }

    /** Like {@link #acquire}, but null if they are busy. */
    public @Nullable Lock tryAcquire() {
        try {
            return acquire();
        } catch (LockBusy _) {
            return null;
        }
    }
}
