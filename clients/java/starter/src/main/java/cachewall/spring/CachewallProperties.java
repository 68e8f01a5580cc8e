package cachewall.spring;

import cachewall.CacheBuilder;
import cachewall.Cachewall;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.boot.context.properties.bind.DefaultValue;

/**
 * The {@code cachewall.*} settings.
 *
 * @param enabled Whether to use cachewall at all.
 * @param migrating Whether to write plain strings as Spring's own Redis cache does, while instances without the starter still run.
 * @param timeout How long a silent Redis is waited for before reads go to the database. By default spring.data.redis.timeout, or 1s.
 * @param maxWait How long a reader waits for another's load, or for a place.
 * @param settle How long after a commit the old row can still be read, as from a database replica.
 * @param outageLoads This process's most loads for a group while Redis is down. By default a fifth of the group's cap.
 * @param maxRefreshes The most reloads in the background at once.
 * @param maxKeptPurges The most purges that are kept while Redis is down.
 * @param outageExceptions More exceptions that mean that the database is failing, and so count for the breaker.
 * @param defaults Settings for every cache.
 * @param caches Settings for single caches, by name.
 */
@ConfigurationProperties(prefix = "cachewall", ignoreUnknownFields = false)
public record CachewallProperties(
        @DefaultValue("true") boolean enabled,
        @DefaultValue("false") boolean migrating,
        @Nullable Duration timeout,
        @DefaultValue("35s") Duration maxWait,
        @DefaultValue("1s") Duration settle,
        @Nullable Integer outageLoads,
        @DefaultValue("16") int maxRefreshes,
        @DefaultValue("10000") int maxKeptPurges,
        @DefaultValue List<Class<? extends Throwable>> outageExceptions,
        @DefaultValue Settings defaults,
        @DefaultValue Map<String, Settings> caches) {

    public enum Format {
        /** Only JSON, which decodes to the method's declared type. */
        JSON,
        /** The serializer of the cache's RedisCacheConfiguration. */
        SERIALIZER
    }

    /**
     * A cache's settings.
     *
     * @param fresh How long a value is served as it is. By default spring.cache.redis.time-to-live, or until it is evicted.
     * @param stale How much longer it is served while it is reloaded, or while the database fails. None by default.
     * @param group The caches of a group share a cap and a breaker. A cache with its own max-loads has its own group.
     * @param maxLoads The most loads that the group runs at once in the whole fleet. 20 by default.
     * @param localEntries How many values to keep in this process too. None by default.
     * @param format How values are stored. By default the serializer that is set; in place of Java's, JSON wherever that can hold the value.
     */
    public record Settings(
            @Nullable Duration fresh,
            @Nullable Duration stale,
            @Nullable String group,
            @Nullable Integer maxLoads,
            @Nullable Integer localEntries,
            @Nullable Format format) {}

    /** The cache's own setting alone. */
    <T> Optional<T> own(String cache, Function<Settings, @Nullable T> setting) {
        return Optional.ofNullable(caches.get(cache)).map(setting);
    }

    <T> Optional<T> of(String cache, Function<Settings, @Nullable T> setting) {
        return own(cache, setting).or(() -> Optional.ofNullable(setting.apply(defaults)));
    }

    /** A cache is made at its first use, which is late to learn of a bad setting. */
    void check(Cachewall cachewall) {
        Stream.concat(Stream.of(""), caches.keySet().stream())
                .forEach(cache -> configure(cache, cachewall.cache(cache)));
    }

    CacheBuilder configure(String cache, CacheBuilder builder) {
        of(cache, Settings::fresh).ifPresent(builder::fresh);
        of(cache, Settings::stale).ifPresent(builder::stale);
        of(cache, Settings::maxLoads).ifPresent(builder::maxLoads);
        of(cache, Settings::localEntries).ifPresent(builder::localEntries);
        own(cache, Settings::group)
                .or(() -> own(cache, Settings::maxLoads).map(_ -> cache))
                .or(() -> of(cache, Settings::group))
                .ifPresent(builder::group);
        return builder;
    }
}
