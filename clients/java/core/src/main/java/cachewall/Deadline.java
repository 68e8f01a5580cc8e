package cachewall;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.time.Duration;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeoutException;

/** The end of a wait. An interrupt ends each wait with a {@link CancellationException}, and stays set. */
record Deadline(long nanos) {
    private static final Duration LONGEST = Duration.ofDays(36_500);

    static Deadline in(Duration time) {
        return new Deadline(System.nanoTime() + (time.compareTo(LONGEST) > 0 ? LONGEST : time).toNanos());
    }

    static void checkInterrupt() {
        if (Thread.currentThread().isInterrupted()) {
            throw new CancellationException("interrupted");
        }
    }

    /** In whole milliseconds, rounded up. */
    Duration left() {
        return Duration.ofMillis(Math.max(0, Math.ceilDiv(nanos - System.nanoTime(), 1_000_000)));
    }

    boolean hasPassed() {
        return nanos - System.nanoTime() <= 0;
    }

    Deadline orIn(Duration time) {
        var other = in(time);
        return other.nanos - nanos < 0 ? other : this;
    }

    void sleep() {
        await(new CompletableFuture<>());
    }

    /** False if the time was up first. */
    boolean await(Future<?> future) {
        try {
            future.get(nanos - System.nanoTime(), NANOSECONDS);
        } catch (InterruptedException _) {
            throw cancelled();
        } catch (TimeoutException | ExecutionException _) {
            // The future says which.
        }
        return future.isDone();
    }

    boolean acquire(Semaphore permits) {
        try {
            return permits.tryAcquire(nanos - System.nanoTime(), NANOSECONDS);
        } catch (InterruptedException _) {
            throw cancelled();
        }
    }

    private static CancellationException cancelled() {
        Thread.currentThread().interrupt();
        return new CancellationException("interrupted");
    }
}
