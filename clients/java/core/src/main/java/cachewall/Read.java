package cachewall;

import static java.util.Objects.requireNonNull;

import cachewall.CachewallException.Unstorable;
import java.util.List;
import java.util.Set;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * One key's read, for a framework that runs the query itself. Applications use {@link RowCache#get}. If it {@link
 * #wantsLoad}, run the query inside {@link #loading}, and end with {@link #fill}, {@link #fail} or {@link #close}. The
 * first of those counts, and they may come from any thread.
 */
public final class Read<V> implements AutoCloseable {
    private final Asker asker;
    private final String key;
    private final Codec<V> codec;
    private final boolean hasValue;
    private final @Nullable V value;
    private final @Nullable Lease lease;
    private final Consumer<Answer> share;
    private final AtomicBoolean isOpen;

    private Read(
            Asker asker,
            String key,
            Codec<V> codec,
            boolean hasValue,
            @Nullable V value,
            @Nullable Lease lease,
            Consumer<Answer> share) {
        this.asker = asker;
        this.key = key;
        this.codec = codec;
        this.hasValue = hasValue;
        this.value = value;
        this.lease = lease;
        this.share = share;
        isOpen = new AtomicBoolean(!hasValue || lease != null);
    }

    static <V> Read<V> found(Asker asker, String key, Codec<V> codec, @Nullable V value, @Nullable Lease refresh) {
        return new Read<>(asker, key, codec, true, value, refresh, _ -> {});
    }

    /** @param share gets the outcome, for those who wait for it in this process */
    static <V> Read<V> missed(Asker asker, String key, Codec<V> codec, @Nullable Lease lease, Consumer<Answer> share) {
        return new Read<>(asker, key, codec, false, null, lease, share);
    }

    /** The cache had the row, or knew that there is none. It may be due for a load all the same. */
    public boolean hasValue() {
        return hasValue;
    }

    public @Nullable V value() {
        return value;
    }

    public boolean wantsLoad() {
        return isOpen.get();
    }

    public Loading loading() {
        return asker.loading.and(Set.of(key));
    }

    /** Says that a future will finish the load, on threads that {@link #loading} does not reach. */
    public void leaveToFuture() {
        asker.engine.futures.began(this, asker.shelf);
    }

    public void fill(Row<V> row) {
        Encoded encoded;
        try {
            encoded = Encoded.of(key, row, codec);
        } catch (Unstorable error) {
            fail(error);
            throw error;
        }
        end(Answer.of(encoded.bytes()), held -> asker.store(List.of(held), List.of(held.fill(asker.shelf, encoded))));
    }

    /** The key gets no load for a moment, and an outage counts for the breaker. */
    public void fail(Throwable error) {
        var outcome = Outages.anyCause(error, Outages::isCancellation) ? Answer.AGAIN : Answer.FAILED;
        end(outcome, held -> asker.end(List.of(held.fail(asker.engine, error))));
    }

    /** Leaves the load to the next reader. */
    @Override
    public void close() {
        end(Answer.AGAIN, held -> asker.end(List.of(held.handBack())));
    }

    private void end(Answer outcome, Consumer<Lease> ending) {
        if (isOpen.getAndSet(false)) {
            asker.engine.futures.ended(this);
            try {
                if (lease != null) {
                    ending.accept(lease);
                }
            } finally {
                share.accept(outcome);
            }
        }
    }

    <E extends Exception> @Nullable V load(ScopedValue.CallableOp<Row<V>, E> query) throws E {
        try {
            Deadline.checkInterrupt();
            var row = loading().call(query);
            fill(row);
            return row.value();
        } catch (Throwable error) {
            fail(error);
            throw error;
        }
    }

    <E extends Exception> void reloadInBackground(ScopedValue.CallableOp<Row<V>, E> query) {
        var held = requireNonNull(lease);
        // No transaction of the caller's reaches the other thread.
        var detached = found(asker.inBackground(), key, codec, value, new Lease(key, held.number(), false));
        if (!asker.engine.refreshes.start(() -> detached.load(query))) {
            close();
        }
    }
}
