package cachewall;

import cachewall.CachewallException.RedisDown;
import cachewall.CachewallException.Unavailable;
import cachewall.net.Command;
import java.time.Duration;
import java.util.List;
import java.util.Set;

/** Reloads a key with a load that begins after the call. */
final class Refresher {
    /** While another load runs, or the group has no place for a refresh. */
    private static final Duration PAUSE = Duration.ofMillis(20);

    private Refresher() {}

    static <V, E extends Exception> void refresh(
            Shelf shelf, String key, Codec<V> codec, ScopedValue.CallableOp<Row<V>, E> query) throws E {
        var asker = new Asker(shelf);
        asker.loading.refuse(key);
        if (asker.transaction != null) {
            throw new IllegalStateException("refresh cannot store what a transaction reads: call it after the commit");
        }
        var deadline = Deadline.in(asker.engine.maxWait);
        while (!deadline.hasPassed()) {
            if (asker.engine.backlog.covers(key)) {
                throw new RedisDown("a purge has not reached it yet", null);
            }
            var reply = asker.engine.router.call(asker.question(key).add("REFRESH"));
            reply.check();
            var answer = Answer.parse(reply);
            if (asker.accept(key, answer) instanceof Lease lease) {
                if (load(asker, lease, codec, query)) {
                    return;
                }
            } else if (answer.status() == Answer.Status.FAILED) {
                throw new Unavailable(key, "its loads are failing");
            } else if (answer.status() == Answer.Status.VALUE && answer.value() == null) {
                // An absent mark is never due.
                asker.engine.router.call(Command.of("CACHE.PURGE", key)).check();
            } else {
                deadline.orIn(answer.status() == Answer.Status.WAIT ? Duration.ofMillis(answer.millis()) : PAUSE)
                        .sleep();
            }
        }
        throw new Unavailable(key, "no load of its own was stored in time");
    }

    /** False if the key changed meanwhile. */
    private static <V, E extends Exception> boolean load(
            Asker asker, Lease lease, Codec<V> codec, ScopedValue.CallableOp<Row<V>, E> query) throws E {
        Encoded encoded;
        try {
            encoded = Encoded.of(
                    lease.key(), asker.loading.and(Set.of(lease.key())).call(query), codec);
        } catch (Throwable error) {
            asker.end(List.of(lease.fail(asker.engine, error)));
            throw error;
        }
        var isStored =
                asker.engine.router.call(lease.fill(asker.shelf, encoded)).integer() == 1;
        asker.engine.forget(lease.key());
        return isStored;
    }
}
