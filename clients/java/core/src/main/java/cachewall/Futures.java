package cachewall;

import java.time.Duration;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Semaphore;

/**
 * The loads that a future will finish, on threads where a nested read cannot be told from any other. If such loads
 * held all places while their nested reads waited for one, none would end. So once one has run for a second, a few
 * reads of each other cache in its group go without a place.
 */
final class Futures {
    private static final Duration PATIENCE = Duration.ofSeconds(1);
    private static final int EXTRA_LOADS = 4;

    private record Load(Shelf shelf, Deadline patience) {}

    private final Map<Read<?>, Load> open = new ConcurrentHashMap<>();

    static Semaphore newExtraLoads() {
        return new Semaphore(EXTRA_LOADS);
    }

    void began(Read<?> read, Shelf shelf) {
        open.put(read, new Load(shelf, Deadline.in(PATIENCE)));
    }

    void ended(Read<?> read) {
        open.remove(read);
    }

    boolean mayWaitFor(Shelf shelf) {
        return open.values().stream()
                .anyMatch(load -> load.patience.hasPassed()
                        && load.shelf.group().equals(shelf.group())
                        && !load.shelf.extraLoads().equals(shelf.extraLoads()));
    }
}
