package cachewall.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import cachewall.CachewallException.ModuleMissing;
import cachewall.RowCache;
import cachewall.spring.RowCaches;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;
import org.springframework.cache.CacheManager;
import org.springframework.cache.annotation.CachingConfigurer;
import org.springframework.context.annotation.Bean;
import org.springframework.core.env.Environment;
import org.springframework.data.redis.cache.RedisCache;
import org.springframework.data.redis.cache.RedisCacheConfiguration;
import org.springframework.data.redis.cache.RedisCacheManager;
import org.springframework.data.redis.cache.RedisCacheWriter;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.connection.RedisStaticMasterReplicaConfiguration;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;

/** The ways in which applications have changed Spring's cache manager. */
@ExtendWith(OutputCaptureExtension.class)
class ManagersTest extends Fixture {
    private static final ScopedValue<String> TENANT = ScopedValue.newInstance();

    static class Tenants {
        @Bean
        RedisCacheConfiguration configuration() {
            return RedisCacheConfiguration.defaultCacheConfig()
                    .computePrefixWith(name -> TENANT.get() + ":" + name + "::");
        }
    }

    @Test
    void aPrefixIsComputedForEachCall() {
        var context = start(Rows.class, Tenants.class, "cachewall.settle=0");
        var rows = context.getBean(Rows.class);
        for (var tenant : List.of("a", "b")) {
            ScopedValue.where(TENANT, tenant).run(() -> {
                RowCache<String, String> typed =
                        context.getBean(RowCaches.class).get("rows", String.class);
                for (var form : Form.values()) {
                    assertThat(form.read(rows, form.name(), () -> tenant)).isEqualTo(tenant);
                    assertThat(redis.status(tenant + ":" + form.key())).isEqualTo("hit");
                }
                assertThat(typed.getMany(List.of("PLAIN", "new"), _ -> Map.of("new", tenant)))
                        .containsExactly(tenant, tenant);
            });
        }
        ScopedValue.where(TENANT, "b").run(rows::clear);
        assertThat(redis.commands().keys("*rows::*")).hasSize(8).allMatch(key -> key.startsWith("a:"));
    }

    /** Takes {@code name#seconds}, and has a cache of its own kind. */
    static final class Subclass extends RedisCacheManager {
        Subclass(RedisConnectionFactory factory) {
            super(RedisCacheWriter.nonLockingRedisCacheWriter(factory), RedisCacheConfiguration.defaultCacheConfig());
        }

        @Override
        protected RedisCache createRedisCache(String name, RedisCacheConfiguration configuration) {
            var parts = name.split("#", 2);
            if (parts.length == 2) {
                return super.createRedisCache(
                        parts[0], configuration.entryTtl(Duration.ofSeconds(Long.parseLong(parts[1]))));
            }
            return new RedisCache(name, getCacheWriter(), configuration) {
                @Override
                protected String createCacheKey(Object key) {
                    return TENANT.get() + super.createCacheKey(key);
                }
            };
        }
    }

    @Test
    void aSubclassKeepsItsBehaviour(CapturedOutput log) {
        var context = start(Rows.class, Subclass.class, "logging.level.cachewall=warn");
        for (var seconds : List.of(1000L, 100L)) {
            context.getBean(CacheManager.class).getCache("timed#" + seconds).put(seconds, "row");
            assertThat(redis.commands().type("timed::" + seconds)).isNotEqualTo("string");
            assertThat(redis.commands().ttl("timed::" + seconds)).isBetween(seconds / 2, seconds);
        }
        for (var tenant : List.of("a", "b")) {
            assertThat(ScopedValue.where(TENANT, tenant)
                            .call(() -> context.getBean(Rows.class).plain("k", () -> tenant)))
                    .isEqualTo(tenant);
        }
        assertThat(log).containsOnlyOnce("does not protect the cache 'rows'");
        assertThatThrownBy(() -> context.getBean(RowCaches.class).get("rows", String.class))
                .hasMessageContaining("does not protect");
    }

    record Configurer(RedisConnectionFactory factory) implements CachingConfigurer {
        @Override
        public CacheManager cacheManager() {
            return RedisCacheManager.create(factory);
        }
    }

    @Test
    void aConfigurersManagerNeedNotBeABean() {
        bean(Rows.class, Configurer.class, "spring.main.lazy-initialization=true")
                .plain("k", () -> "row");
        assertThat(redis.commands().type("rows::k")).startsWith("cw-entry");
    }

    @Test
    void anotherProviderIsReported(CapturedOutput log) {
        var rows = bean(Rows.class, "spring.cache.type=caffeine", "logging.level.cachewall=warn");
        rows.plain("k", () -> "row");
        assertThat(rows.plain("k", () -> "loaded again")).isEqualTo("row");
        assertThat(log).contains("spring.cache.type=redis");
    }

    static class StaticReplicas {
        @Bean
        LettuceConnectionFactory factory(Environment environment) {
            return new LettuceConnectionFactory(new RedisStaticMasterReplicaConfiguration(
                    "127.0.0.1", environment.getRequiredProperty("spring.data.redis.port", Integer.class)));
        }
    }

    @Test
    void aRedisThatCannotBeUsedStopsEvenALazyStart() {
        assertThatThrownBy(() -> start(StaticReplicas.class)).hasStackTraceContaining("name the primary");
        try (var bare = new Server(false)) {
            assertThatThrownBy(
                            () -> start("spring.data.redis.port=" + bare.port, "spring.main.lazy-initialization=true"))
                    .hasRootCauseInstanceOf(ModuleMissing.class);
        }
    }
}
