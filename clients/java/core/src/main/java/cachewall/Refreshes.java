package cachewall;

import static java.lang.System.Logger.Level.WARNING;
import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.time.Duration;
import java.util.concurrent.Callable;
import java.util.concurrent.Semaphore;
import org.jspecify.annotations.Nullable;

/** Reloads in the background, a bounded number at once. */
final class Refreshes {
    private final int limit;
    private final Semaphore places;

    Refreshes(int limit) {
        this.limit = limit;
        places = new Semaphore(limit, true);
    }

    /** False if too many are running. */
    boolean start(Callable<? extends @Nullable Object> reload) {
        if (places.hasQueuedThreads() || !places.tryAcquire()) {
            return false;
        }
        Thread.ofVirtual().name("cachewall-refresh").start(() -> {
            try {
                reload.call();
            } catch (Exception error) {
                Engine.LOG.log(WARNING, "a reload in the background failed", error);
            } finally {
                places.release();
            }
        });
        return true;
    }

    void awaitAll(Duration longest) {
        try {
            if (places.tryAcquire(limit, longest.toMillis(), MILLISECONDS)) {
                places.release(limit);
            }
        } catch (InterruptedException _) {
            Thread.currentThread().interrupt();
        }
    }
}
