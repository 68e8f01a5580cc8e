package cachewall.tests;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import cachewall.CachewallException.ModuleMissing;
import cachewall.RowCache;
import cachewall.spring.RowCaches;
import io.lettuce.core.ScriptOutputType;
import io.micrometer.core.instrument.MeterRegistry;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.springframework.context.annotation.Bean;
import org.springframework.core.env.Environment;
import org.springframework.core.io.support.PathMatchingResourcePatternResolver;
import org.springframework.data.redis.cache.RedisCacheConfiguration;
import org.springframework.data.redis.cache.RedisCacheManager;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.data.redis.serializer.RedisSerializationContext.SerializationPair;
import org.springframework.data.redis.serializer.RedisSerializer;
import org.springframework.expression.spel.standard.SpelExpressionParser;
import reactor.core.publisher.Flux;

class SettingsTest extends Fixture {
    @Test
    void springsSettingsHold() {
        var rows = bean(
                Rows.class,
                "spring.cache.redis.time-to-live=100s",
                "spring.cache.redis.key-prefix=app:",
                "spring.cache.redis.cache-null-values=false",
                "spring.data.redis.database=3");
        rows.plain("k", () -> "row");
        assertThat(rows.plain("none", () -> null)).isNull();
        redis.commands().select(3);
        assertThat(redis.commands().ttl("app:rows::k")).isBetween(60L, 100L);
        assertThat(redis.status("app:rows::none")).isEqualTo("miss");
    }

    @Test
    void withoutATimeToLiveAValueStays() {
        bean(Rows.class).plain("k", () -> "row");
        assertThat(redis.commands().ttl("rows::k")).isEqualTo(-1);
    }

    @Test
    void aCachesOwnSettingsComeFirst() {
        var rows = bean(
                Rows.class,
                "spring.cache.redis.time-to-live=100s",
                "cachewall.caches.rows.fresh=1000s",
                "cachewall.caches.rows.stale=1000s",
                "cachewall.caches.rows.max-loads=1");
        var row = new CompletableFuture<String>();
        var reads = Stream.of("a", "b")
                .map(id -> elsewhere(() -> rows.plain(id, () -> result(row))))
                .toList();
        waitUntil(() -> redis.group("rows", "queued") == 1);
        assertThat(rows.flux("k", Flux.just(1L)).blockLast(PATIENCE)).isOne();
        row.complete("row");
        assertThat(reads).map(Fixture::result).containsOnly("row");
        assertThat(redis.commands().ttl("rows::a")).isBetween(1800L, 2000L);
        assertThat(redis.commands().ttl("lists::k")).isBetween(60L, 100L);
    }

    @Test
    void theInProcessLevelServesUntilAnotherInstanceEvicts() {
        var rows = bean(Rows.class, "cachewall.caches.rows.local-entries=10");
        var other = bean(Rows.class);
        other.put("k", "old");
        rows.plain("k", counted("new"));
        redis.commands().configResetstat();
        assertThat(rows.plain("k", counted("new"))).isEqualTo("old");
        assertThat(redis.commands().info("commandstats").toUpperCase(Locale.ROOT))
                .doesNotContain("GETOREXPIRE");
        other.evict("k");
        waitUntil(() -> rows.plain("k", () -> "new").equals("new"));
    }

    static class OwnManager {
        @Bean
        RedisCacheManager cacheManager(Environment environment) {
            var second =
                    new LettuceConnectionFactory("127.0.0.1", environment.getRequiredProperty("second", Integer.class));
            second.afterPropertiesSet();
            var configuration = RedisCacheConfiguration.defaultCacheConfig()
                    .serializeValuesWith(SerializationPair.fromSerializer(RedisSerializer.string()))
                    .entryTtl((_, value) -> Duration.ofSeconds(100L * ((String) value).length()));
            return RedisCacheManager.builder(second)
                    .cacheDefaults(configuration)
                    .transactionAware()
                    .build();
        }
    }

    @Test
    void anApplicationsOwnManagerKeepsItsServerSerializerAndTimes() {
        try (var second = new Server(true);
                var context = start(Rows.class, OwnManager.class, "second=" + second.port)) {
            context.getBean(Rows.class).plain("k", () -> "row");
            assertThat(context.getBean(RedisCacheManager.class).getCacheNames()).containsExactly("rows");
            assertThat(second.commands()
                            .<String>eval("return redis.call('CACHE.GET', 'rows::k')[2]", ScriptOutputType.VALUE))
                    .isEqualTo("row");
            assertThat(second.commands().ttl("rows::k")).isBetween(240L, 300L);
            assertThat(redis.commands().dbsize()).isZero();
        }
    }

    @Test
    void aTypedCacheSharesTheEntriesOfTheAnnotations() {
        var context = start(Rows.class, "spring.cache.redis.key-prefix=app:");
        var rows = context.getBean(Rows.class);
        RowCache<Integer, String> typed = context.getBean(RowCaches.class).get("rows", String.class);
        rows.plain("1", () -> "annotated");
        assertThat(typed.getMany(List.of(1, 2, 3), _ -> Map.of(2, "typed")))
                .containsExactly("annotated", "typed", null);
        assertThat(rows.plain("2", () -> "loaded again")).isEqualTo("typed");
    }

    @Test
    void itWorksAfterItsContextWasStoppedAndStarted() {
        var context = start(Rows.class);
        context.stop();
        context.start();
        waitUntil(() -> context.getBean(Rows.class).plain("k", () -> "row").equals("row")
                && redis.status("rows::k").equals("hit"));
    }

    @Test
    void aMissingModuleOrABadSettingStopsTheStart() {
        try (var bare = new Server(false)) {
            assertThatThrownBy(() -> start("spring.data.redis.port=" + bare.port))
                    .hasRootCauseInstanceOf(ModuleMissing.class);
        }
        assertThatThrownBy(() -> start("cachewall.caches.rows.frsh=1s"))
                .rootCause()
                .hasMessageContaining("frsh");
        assertThatThrownBy(() -> start("cachewall.caches.rows.max-loads=0"))
                .hasStackTraceContaining("max-loads must be at least 1");
    }

    @Test
    void actuatorHasItsMetricsAndHealth() throws Exception {
        var context = start(Rows.class, "spring.cache.cache-names=rows");
        var rows = context.getBean(Rows.class);
        Stream.of("a", "a", "a", "b").forEach(id -> rows.plain(id, () -> "row"));
        var gets = context.getBean(MeterRegistry.class)
                .get("cache.gets")
                .tag("cache", "rows")
                .functionCounters();
        assertThat(gets)
                .map(counter -> counter.getId().getTag("result") + " " + (int) counter.count())
                .contains("hit 2", "miss 2");

        // Its interface has another package in each Boot version.
        var health = new SpelExpressionParser().parseExpression("health().status.code");
        var indicator = context.getBean("cachewallHealthIndicator");
        assertThat(health.getValue(indicator)).isEqualTo("UP");
        redis.refuseWrites(true);
        rows.plain("c", () -> "row");
        assertThat(health.getValue(indicator)).isEqualTo("DEGRADED");
    }

    @Test
    void editorsKnowTheSettings() throws IOException {
        var files = new PathMatchingResourcePatternResolver()
                .getResources("classpath*:META-INF/spring-configuration-metadata.json");
        assertThat(files)
                .anySatisfy(file -> assertThat(file.getContentAsString(UTF_8))
                        .contains("cachewall.defaults.local-entries", "How many values to keep"));
    }
}
