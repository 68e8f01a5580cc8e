package cachewall;

import cachewall.net.Command;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Semaphore;
import org.jspecify.annotations.Nullable;

/** What a cache's views have in common, whatever their types: its settings, and its part of this process's state. */
record Shelf(
        Engine engine,
        String prefix,
        Duration fresh,
        Duration stale,
        boolean isSliding,
        String group,
        int maxLoads,
        Semaphore outageLoads,
        Semaphore extraLoads,
        @Nullable Level level) {
    private static final Duration LONGEST_ABSENCE = Duration.ofMinutes(1);

    /** {@code clear} finds only keys that exist, so it purges this tag to give a snapshot's fills a settle time. */
    String snapshotTag() {
        return prefix + "*";
    }

    /** Adds how long the row lives, and its tags. */
    Command describe(Command store, Row<?> row, List<String> tags) {
        var time = row.fresh() == null ? fresh : row.fresh();
        var isEndless = !time.isPositive();
        var millis = Math.max(1, time.toMillis());
        if (row.value() == null) {
            store.addIf(!isEndless && time.compareTo(LONGEST_ABSENCE) < 0, "TTL", millis);
        } else {
            store.add(isEndless ? "FOREVER" : millis)
                    .addIf(stale.isPositive(), "STALE", stale)
                    .addIf(isSliding && !isEndless, "SLIDING");
        }
        return store.addIf(!tags.isEmpty(), "TAGS", tags.size(), tags);
    }

    Shelf under(String other) {
        return new Shelf(engine, other, fresh, stale, isSliding, group, maxLoads, outageLoads, extraLoads, level);
    }

    String key(Object id) {
        return prefix.concat(id.toString());
    }
}
