package cachewall.net;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.time.Duration;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeoutException;
import java.util.function.LongSupplier;

/** Waiting for a server. */
final class Patience {
    /** Silence is counted in slices, so that a pause of this process, however long, uses up only one. */
    private static final int SLICES = 4;

    private Patience() {}

    /**
     * False if {@code progress} stood still for that long first. An interrupt is kept for later, since the reply may
     * hold a lease or a lock that has to be given back.
     */
    static boolean await(Future<?> future, Duration silence, LongSupplier progress, Runnable onInterrupt) {
        var isInterrupted = false;
        var seen = progress.getAsLong();
        for (int silent = 0; silent < SLICES && !future.isDone(); ) {
            try {
                future.get(silence.toNanos() / SLICES, NANOSECONDS);
            } catch (InterruptedException _) {
                isInterrupted = true;
                onInterrupt.run();
            } catch (TimeoutException | ExecutionException _) {
                var now = progress.getAsLong();
                silent = now == seen ? silent + 1 : 0;
                seen = now;
            }
        }
        if (isInterrupted) {
            Thread.currentThread().interrupt();
        }
        return future.isDone();
    }
}
