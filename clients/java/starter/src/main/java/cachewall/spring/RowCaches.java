package cachewall.spring;

import cachewall.Cachewall;
import cachewall.RowCache;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.cache.CacheManager;
import org.springframework.cache.transaction.TransactionAwareCacheDecorator;
import org.springframework.core.ParameterizedTypeReference;
import org.springframework.core.ResolvableType;
import org.springframework.data.redis.cache.RedisCache;
import org.springframework.util.Assert;

/** Typed caches by name, with their settings from the properties. Each shares its entries with the annotations of that name. */
public final class RowCaches {
    private final Cachewall cachewall;
    private final CachewallProperties properties;
    private final ObjectProvider<CacheManager> managers;
    private final Map<String, RowCache<Object, Object>> unmanaged = new ConcurrentHashMap<>();
    private final Values unmanagedValues = new Values(null, false);

    RowCaches(Cachewall cachewall, CachewallProperties properties, ObjectProvider<CacheManager> managers) {
        this.cachewall = cachewall;
        this.properties = properties;
        this.managers = managers;
    }

    public <K, V> RowCache<K, V> get(String name, Class<V> type) {
        return get(name, ResolvableType.forClass(type));
    }

    public <K, V> RowCache<K, V> get(String name, ParameterizedTypeReference<V> type) {
        return get(name, ResolvableType.forType(type));
    }

    /** The casts hold since a key is its id's text, and the codec gives only the type. */
    @SuppressWarnings("unchecked")
    private <K, V> RowCache<K, V> get(String name, ResolvableType type) {
        var cache = managers.getIfUnique() instanceof CacheManager manager ? manager.getCache(name) : null;
        var target = cache instanceof TransactionAwareCacheDecorator decorator ? decorator.getTargetCache() : cache;
        if (target instanceof MigratingCache migrating) {
            cache = migrating.entries;
        }
        if (cache instanceof CachewallCache ours) {
            return (RowCache<K, V>) ours.state.rows(Values.typeOf(type)).under(ours.state::prefix);
        }
        Assert.state(!(target instanceof RedisCache), () -> "cachewall does not protect the cache '" + name + "'");
        var values = unmanagedValues.declaredAs(Values.typeOf(type));
        var rows = unmanaged.computeIfAbsent(
                name,
                _ -> properties.configure(name, cachewall.cache(name + "::")).build(values));
        return (RowCache<K, V>) rows.as(values);
    }
}
