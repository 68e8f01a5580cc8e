package cachewall;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Future;
import org.jspecify.annotations.Nullable;

/**
 * Lets the callers of a key share one command, or one query. A caller joins only a round that has not started, so it
 * never gets a row that was read before it came.
 */
final class Rounds {
    private final ConcurrentHashMap<String, Round> latest = new ConcurrentHashMap<>();

    /** The round to follow, or a new one that this thread leads and must finish. */
    Round join(String key) {
        return latest.compute(key, (_, last) -> last == null || last.hasStarted ? new Round(key, last) : last);
    }

    final class Round {
        private final String key;
        private final Thread leader = Thread.currentThread();
        private final Future<?> turn;
        private final CompletableFuture<Boolean> madeWay = new CompletableFuture<>();
        private final CompletableFuture<Answer> outcome = new CompletableFuture<>();
        private volatile boolean hasStarted;

        private Round(String key, @Nullable Round previous) {
            this.key = key;
            turn = previous == null ? CompletableFuture.completedFuture(true) : previous.madeWay;
        }

        boolean isMine() {
            return leader.equals(Thread.currentThread());
        }

        Answer follow(Deadline deadline) {
            return deadline.await(outcome) ? outcome.join() : Answer.AGAIN;
        }

        boolean awaitTurn(Deadline deadline) {
            return deadline.await(turn);
        }

        void start() {
            hasStarted = true;
        }

        /** Lets the next round start. */
        void makeWay() {
            start();
            latest.remove(key, this);
            madeWay.complete(true);
        }

        /** The first outcome counts. */
        void finish(Answer answer) {
            makeWay();
            outcome.complete(answer);
        }
    }
}
