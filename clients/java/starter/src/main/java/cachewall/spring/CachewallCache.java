package cachewall.spring;

import cachewall.Loading;
import cachewall.Read;
import cachewall.RowCache;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.function.BiConsumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.cache.interceptor.CacheErrorHandler;
import org.springframework.cache.support.SimpleValueWrapper;
import org.springframework.data.redis.cache.CacheStatistics;
import org.springframework.data.redis.cache.RedisCache;
import org.springframework.util.ClassUtils;
import org.springframework.util.function.SingletonSupplier;

/** Spring's cache on cachewall. It is a {@link RedisCache} for that class's keys, and so that Boot binds its metrics. */
final class CachewallCache extends RedisCache {
    final CacheState state;
    /** An asynchronous call goes on in other threads, so it gets a cache of its own. */
    private final @Nullable CachedCall boundCall;

    private final Supplier<String> prefix;

    CachewallCache(CacheState state, @Nullable CachedCall boundCall) {
        super(state.spring.getName(), state.spring.getNativeCache(), state.spring.getCacheConfiguration());
        this.state = state;
        this.boundCall = boundCall;
        prefix = boundCall == null ? state::prefix : SingletonSupplier.of(state.prefix());
    }

    private @Nullable CachedCall call() {
        return boundCall != null ? boundCall : CachedCall.current();
    }

    private RowCache<String, Object> rows(@Nullable CachedCall call) {
        return (call == null ? state.rows() : state.rows(call.signature.valueType())).under(prefix);
    }

    /** For use on another thread. */
    private RowCache<String, Object> rowsOfCaller() {
        return state.rows().under(SingletonSupplier.of(prefix.get()));
    }

    boolean isLoading(Object key) {
        return call() instanceof CachedCall call && call.loadOf(getName(), convertKey(key)) != null;
    }

    @Override
    public @Nullable ValueWrapper get(Object key) {
        var call = call();
        var id = convertKey(key);
        return served(call == null ? rows(null).peek(id) : call.look(getName(), id, rows(call)));
    }

    @Override
    public <T> @Nullable T get(Object key, @Nullable Class<T> type) {
        var found = served(rows(null).as(state.values.undeclared(type)).peek(convertKey(key)));
        var value = found == null ? null : found.get();
        if (value != null && type != null && !ClassUtils.isAssignableValue(type, value)) {
            throw new IllegalStateException(
                    "the cached value is a " + value.getClass().getName() + ", not a " + type.getName());
        }
        return cast(value);
    }

    private @Nullable ValueWrapper served(@Nullable Read<Object> read) {
        var found = read != null && read.hasValue() ? new SimpleValueWrapper(read.value()) : null;
        state.count(found != null);
        return found;
    }

    @Override
    public <T> @Nullable T get(Object key, Callable<T> loader) {
        if (call() == null) {
            return load(rows(null), key, loader);
        }
        if (get(key) instanceof ValueWrapper found) {
            return cast(found.get());
        }
        var value = run(key, loader, loader);
        put(key, value);
        return value;
    }

    /** For a caller without annotations. */
    private <T> @Nullable T load(RowCache<String, Object> rows, Object key, Callable<T> loader) {
        try (var read = rows.begin(convertKey(key))) {
            state.count(!read.wantsLoad());
            if (!read.wantsLoad()) {
                return cast(read.value());
            }
            try {
                var value = run(key, loader, () -> read.loading().call(loader::call));
                fill(read, key, value);
                return value;
            } catch (ValueRetrievalException error) {
                if (state.cachewall.isOutage(error)) {
                    read.fail(error);
                }
                throw error;
            }
        }
    }

    private static <T> T run(Object key, Callable<?> loader, Callable<T> running) {
        try {
            return running.call();
        } catch (Exception error) {
            throw new ValueRetrievalException(key, loader, error);
        }
    }

    @Override
    public CompletableFuture<ValueWrapper> retrieve(Object key) {
        if (boundCall == null) {
            var rows = rowsOfCaller();
            return CompletableFuture.supplyAsync(() -> served(rows.peek(convertKey(key))), Async.VIRTUAL);
        }
        return boundCall.start.thenApplyAsync(_ -> get(key), Async.VIRTUAL);
    }

    @Override
    public <T> CompletableFuture<T> retrieve(Object key, Supplier<CompletableFuture<T>> loader) {
        if (boundCall == null) {
            var loading = Loading.current();
            var rows = rowsOfCaller();
            return CompletableFuture.supplyAsync(
                    () -> loading.call(() -> load(rows, key, () -> loader.get().get())), Async.VIRTUAL);
        }
        return retrieve(key)
                .thenCompose(found -> found != null
                        ? CompletableFuture.completedFuture(cast(found.get()))
                        : loader.get().thenApply(value -> {
                            put(key, value);
                            return value;
                        }));
    }

    @Override
    public void put(Object key, @Nullable Object value) {
        var call = call();
        var id = convertKey(key);
        var read = call == null ? null : call.loadOf(getName(), id);
        Runnable store = () -> {
            if (read != null && read.wantsLoad()) {
                fill(read, key, value);
            } else if (call == null || call.signature.hasPuts()) {
                state.statistics.incPuts(getName());
                rows(call).putRow(id, state.row(key, value));
            }
        };
        write(store, (errors, error) -> errors.handleCachePutError(error, this, key, value));
    }

    private void fill(Read<Object> read, Object key, @Nullable Object value) {
        if (value != null || isAllowNullValues()) {
            state.statistics.incPuts(getName());
            read.fill(state.row(key, value));
        }
    }

    @Override
    public @Nullable ValueWrapper putIfAbsent(Object key, @Nullable Object value) {
        // A value of a type that is new to this process would be taken for a miss, and replaced.
        var likeIt = state.values.undeclared(value == null ? null : value.getClass());
        try (var read = rows(null).as(likeIt).begin(convertKey(key))) {
            if (read.hasValue()) {
                return new SimpleValueWrapper(read.value());
            }
            fill(read, key, value);
            return null;
        }
    }

    @Override
    public void evict(Object key) {
        var id = convertKey(key);
        state.statistics.incDeletes(getName());
        write(() -> rows(null).purge(id), (errors, error) -> errors.handleCacheEvictError(error, this, key));
    }

    /** For {@code beforeInvocation}. Readers may load the old row again while the method runs, so it is evicted once more. */
    @Override
    public boolean evictIfPresent(Object key) {
        evict(key);
        if (call() != null) {
            rows(null).purge(convertKey(key));
        }
        return false;
    }

    @Override
    public void clear() {
        write(() -> clearStartingWith(""), (errors, error) -> errors.handleCacheClearError(error, this));
    }

    @Override
    public boolean invalidate() {
        clear();
        if (call() != null) {
            clearStartingWith("");
        }
        return false;
    }

    /** Takes all that starts as the pattern does, which may be more than it matches. */
    @Override
    public void clear(String pattern) {
        clearStartingWith(pattern.replaceFirst("(?s)[*?\\[\\\\].*", ""));
    }

    private void clearStartingWith(String start) {
        // Without a prefix, a string may be anyone's.
        rows(null).clear(start, !prefix.get().isEmpty());
    }

    private void write(Runnable write, BiConsumer<CacheErrorHandler, RuntimeException> report) {
        if (!(call() instanceof CachedCall call)) {
            write.run();
            return;
        }
        call.atEnd(() -> {
            try {
                write.run();
            } catch (RuntimeException error) {
                report.accept(call.errors, error);
            }
        });
    }

    @Override
    public CacheStatistics getStatistics() {
        return state.statistics.getCacheStatistics(getName());
    }

    @Override
    public void clearStatistics() {
        state.statistics.reset(getName());
    }

    @SuppressWarnings({"unchecked", "TypeParameterUnusedInFormals"})
    private static <T> @Nullable T cast(@Nullable Object value) {
        return (T) value;
    }
}
