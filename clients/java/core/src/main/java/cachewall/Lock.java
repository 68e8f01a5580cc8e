package cachewall;

import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;

/** Held locks, which are renewed until {@link #close}. */
public final class Lock implements AutoCloseable {
    private final List<Hold> holds;
    private final Locks locks;
    private final AtomicBoolean isClosed = new AtomicBoolean();

    Lock(List<Hold> holds, Locks locks) {
        this.holds = holds;
        this.locks = locks;
    }

    /** A number that rises with each grant, for the database to refuse an earlier holder by. Of several keys, the first's in sorted order. */
    public long fence() {
        return holds.getFirst().fence;
    }

    public long fence(String key) {
        var hold = holds.stream().filter(held -> held.key.equals(key)).findFirst();
        return hold.orElseThrow(() -> new IllegalArgumentException(Text.quote(key) + " is not among these locks"))
                .fence;
    }

    /** What {@code LOCK.INFO} shows as the holder: {@code host:pid:random}. */
    public String token() {
        return holds.getFirst().token;
    }

    public boolean isHeld() {
        return !isClosed.get() && holds.stream().noneMatch(Hold::isLost);
    }

    /** Completes if one is lost before its release. */
    public CompletionStage<?> whenLost() {
        return CompletableFuture.anyOf(holds.stream().map(hold -> hold.loss).toArray(CompletableFuture[]::new));
    }

    /** Runs the work with this thread counting as a holder, though another took them. */
    public <T extends @Nullable Object, X extends Throwable> T asHolder(ScopedValue.CallableOp<T, X> work) throws X {
        return locks.asHolder(holds, work);
    }

    /**
     * Releases them; inside a transaction, after its end.
     *
     * @throws LockLost if another may have had one of them meanwhile
     */
    @Override
    public void close() {
        if (isClosed.getAndSet(true)) {
            return;
        }
        if (locks.engine.transactions.current() instanceof Transaction transaction) {
            transaction.releaseAtEnd(this);
        } else {
            release();
        }
        holds.forEach(Hold::check);
    }

    void release() {
        holds.reversed().forEach(Hold::leave);
    }
}
