package cachewall.spring;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.DirectFieldAccessor;
import org.springframework.cache.Cache;
import org.springframework.cache.transaction.TransactionAwareCacheDecorator;
import org.springframework.data.redis.cache.RedisCache;
import org.springframework.data.redis.connection.RedisConnectionFactory;

/** Makes a {@link RedisCacheManager} hand out cachewall's caches, each with the settings that it had. */
final class CacheManagerAdvice implements MethodInterceptor {
    private final Supplier<Connections> connections;
    private final Supplier<CachewallProperties> properties;
    private final Map<String, CachewallCache> caches = new ConcurrentHashMap<>();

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
        var cache = caches.computeIfAbsent(springs.getName(), _ -> replace(springs));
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

    private CachewallCache replace(Cache cache) {
        var target = cache instanceof TransactionAwareCacheDecorator decorator ? decorator.getTargetCache() : cache;
        // A manager may use another Redis than the application's main one, and only its writer knows which.
        if (target instanceof RedisCache redis
                && new DirectFieldAccessor(redis.getNativeCache()) instanceof DirectFieldAccessor writer
                && writer.isReadableProperty("connectionFactory")
                && writer.getPropertyValue("connectionFactory") instanceof RedisConnectionFactory factory) {
            return new CachewallCache(new CacheState(redis, connections.get().to(factory), properties.get()), null);
        }
        throw new IllegalStateException("cachewall cannot tell which Redis the cache '" + cache.getName()
                + "' uses: give its manager Spring's own RedisCacheWriter");
    }
}
