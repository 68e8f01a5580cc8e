package cachewall.shop.rig;

import cachewall.shop.Shop;
import java.time.Duration;
import java.util.Deque;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.atomic.AtomicInteger;

/** Judges the prices that readers get. Prices only rise, and each shop must have one writer at a time. */
public final class Prices {
    public static final Duration SETTLE = Duration.ofSeconds(1);
    private static final AtomicInteger LAST = new AtomicInteger(1000);

    private record Change(int price, long confirmedAt) {}

    private final Map<Long, Deque<Change>> changes = new ConcurrentHashMap<>();

    /** Gives the status of the update. */
    public int raise(Site site, long shop) throws Exception {
        var price = LAST.incrementAndGet();
        var status = site.setPrice(shop, price).status();
        if (status == 204) {
            changesOf(shop).push(new Change(price, System.nanoTime()));
        }
        return status;
    }

    /** Whether a later price had been confirmed for the settle time when the read began, by {@link System#nanoTime}. */
    public boolean isOutdated(Shop shop, long readAt) {
        return changesOf(shop.id()).stream()
                .takeWhile(change -> change.price > shop.price())
                .anyMatch(change -> readAt - change.confirmedAt > SETTLE.toNanos());
    }

    private Deque<Change> changesOf(long shop) {
        return changes.computeIfAbsent(shop, _ -> new ConcurrentLinkedDeque<>());
    }
}
