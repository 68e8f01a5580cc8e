package cachewall.tests;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.context.annotation.Bean;
import org.springframework.data.redis.cache.RedisCacheConfiguration;
import org.springframework.data.redis.serializer.RedisSerializationContext.SerializationPair;
import org.springframework.data.redis.serializer.RedisSerializer;

/** The two deployments of the README, each with both of its kinds of instance at work. */
class MigrationTest extends Fixture {
    static class OwnSerializer {
        @Bean
        RedisCacheConfiguration configuration() {
            return RedisCacheConfiguration.defaultCacheConfig()
                    .serializeValuesWith(SerializationPair.fromSerializer(RedisSerializer.string()));
        }
    }

    @ParameterizedTest
    @ValueSource(classes = {Object.class, OwnSerializer.class})
    void noStepHasAnErrorOrServesAnEvictedRow(Class<?> serializer) {
        var before = bean(Rows.class, serializer, "cachewall.enabled=false");
        var migrating = bean(Rows.class, serializer, "cachewall.migrating=true", "cachewall.settle=0");
        var after = bean(Rows.class, serializer, "cachewall.settle=0");
        work(List.of(before, migrating));
        work(List.of(migrating, after));
    }

    private void work(List<Rows> fleet) {
        for (var form : Form.values()) {
            for (int choice = 0; choice < 16; choice++) {
                var loader = fleet.get(choice & 1);
                var writer = fleet.get(choice >> 1 & 1);
                var reader = fleet.get(choice >> 2 & 1);
                var old = choice < 8 ? "old" : null;
                var id = form + ":" + choice;
                for (Runnable eviction : List.<Runnable>of(() -> writer.evict(id), writer::clear)) {
                    redis.commands().del("rows::" + id);
                    assertThat(form.read(loader, id, () -> old)).isEqualTo(old);
                    // Spring's own cache may store and evict after the call has returned.
                    waitUntil(() -> redis.commands().exists("rows::" + id) == 1);
                    assertThat(form.read(reader, id, () -> old)).isEqualTo(old);
                    eviction.run();
                    waitUntil(() -> redis.commands().exists("rows::" + id) == 0);
                    assertThat(form.read(reader, id, () -> "new")).isEqualTo("new");
                    waitUntil(() -> redis.commands().exists("rows::" + id) == 1);
                }
                writer.put(id, "put");
                waitUntil(() -> "put".equals(form.read(reader, id, () -> "put")));
            }
        }
    }

    @Test
    void aMigratingInstanceSharesTheLoadsOfOneThatHasMovedOn() {
        var migrating = bean(Rows.class, "cachewall.migrating=true");
        var after = bean(Rows.class);
        migrating.plain("k", counted("row"));
        for (int read = 0; read < 3; read++) {
            Stream.of(after, migrating)
                    .forEach(rows -> assertThat(rows.plain("k", counted("row"))).isEqualTo("row"));
        }
        assertThat(queries).hasValue(2);
    }
}
