package cachewall.spring;

import cachewall.Cachewall;
import cachewall.Row;
import cachewall.RowCache;
import cachewall.spring.CachewallProperties.Format;
import cachewall.spring.CachewallProperties.Settings;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;
import org.springframework.data.redis.cache.CacheStatisticsCollector;
import org.springframework.data.redis.cache.RedisCache;
import tools.jackson.databind.JavaType;

/** One named cache: Spring's configuration of it, its rows, and its counters. */
final class CacheState {
    final RedisCache spring;
    final Cachewall cachewall;
    final Values values;
    final CacheStatisticsCollector statistics = CacheStatisticsCollector.create();

    private final RowCache<String, Object> rows;
    private final Map<JavaType, RowCache<String, Object>> views = new ConcurrentHashMap<>();
    private final boolean hasOwnFresh;

    CacheState(RedisCache spring, Cachewall cachewall, CachewallProperties properties) {
        this.spring = spring;
        this.cachewall = cachewall;
        var name = spring.getName();
        var configuration = spring.getCacheConfiguration();
        var serializer = configuration.getValueSerializationPair();
        var format = properties.of(name, Settings::format).orElse(null);
        var isJson = format == null ? Values.isJavaSerialization(serializer) : format == Format.JSON;
        values = new Values(isJson ? null : serializer, format == Format.JSON);
        hasOwnFresh = properties.own(name, Settings::fresh).isPresent();
        var builder = properties.configure(
                name, cachewall.cache("").fresh(Duration.ZERO).sliding(configuration.isTimeToIdleEnabled()));
        if (!hasOwnFresh && fixedTimeToLive() instanceof Duration time) {
            builder.fresh(time);
        }
        rows = builder.build(values.undeclared(null));
    }

    private @Nullable Duration fixedTimeToLive() {
        try {
            return timeToLive(Object.class, null);
        } catch (RuntimeException _) {
            // It is a function of the real key or value.
            return null;
        }
    }

    private @Nullable Duration timeToLive(Object key, @Nullable Object value) {
        var time = spring.getCacheConfiguration().getTtlFunction().getTimeToLive(key, value);
        return time != null && time.isPositive() ? time : null;
    }

    /** It may depend on the caller, as a tenant's does. */
    String prefix() {
        var configuration = spring.getCacheConfiguration();
        return configuration.usePrefix() ? configuration.getKeyPrefixFor(spring.getName()) : "";
    }

    /** These rows have no prefix yet. */
    RowCache<String, Object> rows() {
        return rows;
    }

    RowCache<String, Object> rows(JavaType type) {
        return views.computeIfAbsent(type, _ -> rows.as(values.declaredAs(type)));
    }

    Row<Object> row(Object key, @Nullable Object value) {
        return new Row<>(value, List.of(), hasOwnFresh ? null : timeToLive(key, value));
    }

    void count(boolean isHit) {
        statistics.incGets(spring.getName());
        if (isHit) {
            statistics.incHits(spring.getName());
        } else {
            statistics.incMisses(spring.getName());
        }
    }
}
