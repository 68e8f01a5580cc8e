package cachewall.spring;

import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.data.redis.cache.RedisCache;

/**
 * Spring's own cache, able to read the entries of instances that have moved on. It writes plain strings, which instances
 * without the starter can read, and its evictions remove both kinds.
 */
final class MigratingCache extends RedisCache {
    final CachewallCache entries;

    MigratingCache(CachewallCache entries) {
        super(entries.getName(), entries.getNativeCache(), entries.getCacheConfiguration());
        this.entries = entries;
    }

    private static boolean isAboutEntry(Throwable error) {
        return String.valueOf(NestedExceptionUtils.getMostSpecificCause(error).getMessage())
                .startsWith("WRONGTYPE");
    }

    private static <T extends @Nullable Object> T either(Supplier<T> string, Supplier<T> entry) {
        try {
            return string.get();
        } catch (RuntimeException error) {
            if (isAboutEntry(error)) {
                return entry.get();
            }
            throw error;
        }
    }

    @Override
    public @Nullable ValueWrapper get(Object key) {
        return either(() -> super.get(key), () -> entries.get(key));
    }

    @Override
    public <T> @Nullable T get(Object key, @Nullable Class<T> type) {
        return either(() -> super.get(key, type), () -> entries.get(key, type));
    }

    @Override
    public <T> @Nullable T get(Object key, Callable<T> loader) {
        return either(() -> super.get(key, loader), () -> entries.get(key, loader));
    }

    @Override
    public CompletableFuture<ValueWrapper> retrieve(Object key) {
        return super.retrieve(key)
                .exceptionallyCompose(
                        error -> isAboutEntry(error) ? entries.retrieve(key) : CompletableFuture.failedFuture(error));
    }

    @Override
    public @Nullable ValueWrapper putIfAbsent(Object key, @Nullable Object value) {
        return either(() -> super.putIfAbsent(key, value), () -> entries.putIfAbsent(key, value));
    }

    @Override
    public void put(Object key, @Nullable Object value) {
        if (entries.isLoading(key)) {
            entries.put(key, value);
        } else {
            super.put(key, value);
        }
    }
}
