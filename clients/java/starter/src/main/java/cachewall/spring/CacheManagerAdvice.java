package cachewall.spring;

import static java.lang.System.Logger.Level.WARNING;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.DirectFieldAccessor;
import org.springframework.cache.Cache;
import org.springframework.cache.transaction.TransactionAwareCacheDecorator;
import org.springframework.data.redis.cache.RedisCache;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;

/** Makes a {@link RedisCacheManager} hand out cachewall's caches, each with the settings that it had. */
final class CacheManagerAdvice implements MethodInterceptor {
    private final Supplier<Connections> connections;
    private final Supplier<CachewallProperties> properties;
    /** By the name that was asked for, which may say more than the cache's: {@code shops#60}. */
    private final Map<List<?>, Optional<CachewallCache>> caches = new ConcurrentHashMap<>();

    CacheManagerAdvice(Supplier<Connections> connections, Supplier<CachewallProperties> properties) {
        this.connections = connections;
        this.properties = properties;
    }

    @Override
    public @Nullable Object invoke(MethodInvocation invocation) throws Throwable {
        var result = invocation.proceed();
        if (!(result instanceof Cache springs)) {
            return result;
        }
        var cache = caches.computeIfAbsent(
                        List.of(Arrays.asList(invocation.getArguments()), springs.getName()), _ -> replace(springs))
                .orElse(null);
        if (cache == null) {
            return springs;
        }
        if (CachedCall.current() instanceof CachedCall call && call.signature.isAsync()) {
            cache = new CachewallCache(cache.state, call);
        }
        if (!properties.get().migrating()) {
            return cache;
        }
        var migrating = new MigratingCache(cache);
        return springs instanceof TransactionAwareCacheDecorator
                ? new TransactionAwareCacheDecorator(migrating)
                : migrating;
    }

    /** A subclass, a writer or a key serializer of the application's may do anything, which a replacement would drop. */
    private Optional<CachewallCache> replace(Cache cache) {
        var target = cache instanceof TransactionAwareCacheDecorator decorator ? decorator.getTargetCache() : cache;
        // A manager may use another Redis than the application's main one, and only its writer knows which.
        if (target instanceof RedisCache redis
                && redis.getClass() == RedisCache.class
                && hasPlainKeys(redis)
                && redis.getNativeCache().getClass().getPackage().equals(RedisCache.class.getPackage())
                && new DirectFieldAccessor(redis.getNativeCache()).getPropertyValue("connectionFactory")
                        instanceof LettuceConnectionFactory factory) {
            return Optional.of(
                    new CachewallCache(new CacheState(redis, connections.get().to(factory), properties.get()), null));
        }
        Installer.LOG.log(
                WARNING,
                "cachewall does not protect the cache '" + cache.getName()
                        + "': it needs Spring's own RedisCache, RedisCacheWriter and key serializer, on Lettuce");
        return Optional.empty();
    }

    private static boolean hasPlainKeys(RedisCache cache) {
        try {
            return cache.getCacheConfiguration()
                    .getKeySerializationPair()
                    .write("é")
                    .equals(UTF_8.encode("é"));
        } catch (RuntimeException _) {
            // It depends on the caller.
            return false;
        }
    }
}
