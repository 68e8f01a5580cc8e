package cachewall.spring;

import cachewall.CachewallException.Recursion;
import cachewall.CachewallException.Unavailable;
import cachewall.Loading;
import cachewall.Read;
import cachewall.RowCache;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;
import org.springframework.cache.interceptor.CacheErrorHandler;
import tools.jackson.databind.JavaType;

/**
 * One call of a method with cache annotations. Spring asks the cache, runs the method, and may never say what came of it.
 * This spans the whole, so that each lease ends.
 */
final class CachedCall {
    private static final ScopedValue<Optional<CachedCall>> CURRENT = ScopedValue.newInstance();

    /** @param hasPuts whether the method has a {@code @CachePut} */
    record Signature(JavaType valueType, boolean isAsync, boolean isFuture, boolean hasPuts) {}

    private record Lookup(String cache, String key, Read<Object> read) {}

    final Signature signature;
    final CacheErrorHandler errors;
    /** For an asynchronous method, what its caller is loading. A publisher's is known once it has a subscriber. */
    final CompletableFuture<Loading> start = new CompletableFuture<>();

    private final List<Lookup> lookups = new ArrayList<>(0);
    private final List<Runnable> writes = new ArrayList<>(0);
    private volatile Loading loading = Loading.current();
    private volatile @Nullable Unavailable refusal;
    private boolean hasEnded;

    CachedCall(Signature signature, CacheErrorHandler errors) {
        this.signature = signature;
        this.errors = errors;
    }

    static @Nullable CachedCall current() {
        return CURRENT.orElse(Optional.empty()).orElse(null);
    }

    @Nullable
    Object runSpring(ScopedValue.CallableOp<@Nullable Object, Throwable> interceptor) throws Throwable {
        return ScopedValue.where(CURRENT, Optional.of(this)).call(interceptor);
    }

    @Nullable
    Object runMethod(ScopedValue.CallableOp<@Nullable Object, Throwable> method) throws Throwable {
        return ScopedValue.where(CURRENT, Optional.empty())
                .<@Nullable Object, Throwable>call(() -> loading.<@Nullable Object, Throwable>call(method));
    }

    @Nullable
    Unavailable refusal() {
        return refusal;
    }

    Loading loading() {
        return loading;
    }

    /** A publisher that is retried starts again. */
    void startFor(Loading caller) {
        synchronized (this) {
            hasEnded = false;
        }
        if (!start.isDone()) {
            loading = caller;
            start.complete(caller);
        }
    }

    /** The cache's read if it is to be served, or null if the method is to run. */
    @Nullable
    Read<Object> look(String cache, String key, RowCache<String, Object> rows) {
        Read<Object> read;
        try {
            read = signature.isAsync || !lookups.isEmpty() ? loading.call(() -> rows.begin(key)) : rows.begin(key);
        } catch (Recursion _) {
            // Two layers of an application cache the same row, and the outer one will store it.
            return null;
        } catch (Unavailable unavailable) {
            refusal = unavailable;
            throw unavailable;
        }
        if (!read.wantsLoad()) {
            return read;
        }
        if (signature.isFuture) {
            read.leaveToFuture();
        }
        synchronized (this) {
            if (!hasEnded) {
                lookups.add(new Lookup(cache, key, read));
                loading = read.loading();
                return null;
            }
        }
        read.close();
        return null;
    }

    /** The read that a put of this key fills. */
    synchronized @Nullable Read<Object> loadOf(String cache, String key) {
        var same = lookups.stream().filter(lookup -> lookup.cache.equals(cache) && lookup.key.equals(key));
        return same.map(Lookup::read).findFirst().orElse(null);
    }

    /** The value that was to be refreshed, which serves while the database fails. */
    synchronized @Nullable Object staleValue() {
        return signature.hasPuts
                ? null
                : lookups.stream()
                        .map(lookup -> lookup.read.value())
                        .filter(Objects::nonNull)
                        .findFirst()
                        .orElse(null);
    }

    /** Writes wait for the end: there one that fails skips no other, and none blocks an event loop. */
    synchronized void atEnd(Runnable write) {
        if (hasEnded) {
            // Spring runs a Flux to its end after its subscriber has left.
            Async.VIRTUAL.execute(write);
        } else {
            writes.add(write);
        }
    }

    /** @param outage how the method failed, if that is the database's fault. Other exceptions are answers, and each caller gets its own. */
    void end(@Nullable Throwable outage) {
        var steps = new ArrayList<Runnable>(0);
        synchronized (this) {
            hasEnded = true;
            steps.addAll(writes);
            for (var lookup : lookups) {
                steps.add(outage == null ? lookup.read::close : () -> lookup.read.fail(outage));
            }
            writes.clear();
            lookups.clear();
        }
        RuntimeException failure = null;
        for (var step : steps) {
            try {
                step.run();
            } catch (RuntimeException error) {
                failure = failure == null ? error : failure;
            }
        }
        if (failure != null) {
            throw failure;
        }
    }
}
