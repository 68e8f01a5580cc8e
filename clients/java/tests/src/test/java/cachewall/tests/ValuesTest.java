package cachewall.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import cachewall.CachewallException.Unstorable;
import com.fasterxml.jackson.annotation.JsonIgnore;
import com.fasterxml.jackson.annotation.JsonTypeInfo;
import io.lettuce.core.ScriptOutputType;
import java.io.Serializable;
import java.math.BigDecimal;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.time.ZonedDateTime;
import java.util.Comparator;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.SortedSet;
import java.util.TreeSet;
import java.util.UUID;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;
import org.springframework.cache.CacheManager;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.context.annotation.Bean;
import org.springframework.data.domain.Page;
import org.springframework.data.domain.PageImpl;
import org.springframework.data.domain.PageRequest;
import org.springframework.data.domain.Sort;
import org.springframework.data.redis.cache.RedisCacheConfiguration;
import org.springframework.data.redis.serializer.RedisSerializationContext.SerializationPair;
import org.springframework.data.redis.serializer.RedisSerializer;
import org.springframework.util.LinkedCaseInsensitiveMap;

class ValuesTest extends Fixture {
    enum Size {
        LARGE {
            @Override
            public String toString() {
                return "big";
            }
        }
    }

    sealed interface Payment {}

    record Card(String number) implements Payment {}

    record Cash() implements Payment {}

    record Order(
            long id,
            BigDecimal price,
            ZonedDateTime at,
            LocalDate day,
            Instant paid,
            UUID token,
            Size size,
            List<Payment> payments,
            Map<Long, Set<String>> notes,
            Optional<Duration> delay) {}

    /** As entities are: no constructor without arguments, no setters, and annotations for an API. */
    static class User implements Serializable {
        private final String name;

        @JsonIgnore
        private final String hash;

        User(String name, String hash) {
            this.name = name;
            this.hash = hash;
        }

        public String getName() {
            return name.toUpperCase(Locale.ROOT) + hash.length();
        }

        @Override
        public boolean equals(Object other) {
            return other instanceof User user && name.equals(user.name);
        }

        @Override
        public int hashCode() {
            return name.hashCode();
        }
    }

    static final class Admin extends User {
        Admin() {
            super("root", "secret");
        }
    }

    @JsonTypeInfo(use = JsonTypeInfo.Id.CLASS)
    record Wrapper(
            @JsonTypeInfo(use = JsonTypeInfo.Id.CLASS) Object anything) {}

    abstract static class Repository<T> {
        @Cacheable(cacheNames = "generic", key = "0")
        public List<T> all(Supplier<List<T>> query) {
            return query.get();
        }
    }

    static class Typed extends Repository<Order> {
        @Cacheable(cacheNames = "users", key = "0")
        public User user(Supplier<User> query) {
            return query.get();
        }

        @Cacheable(cacheNames = "pages", key = "#id")
        public Page<User> page(int id, Supplier<Page<User>> query) {
            return query.get();
        }

        @Cacheable(cacheNames = "maps", key = "0")
        public Map<String, Object> map(Supplier<Map<String, Object>> query) {
            return query.get();
        }

        @Cacheable(cacheNames = "sets", key = "0")
        public Set<String> set(Supplier<Set<String>> query) {
            return query.get();
        }

        @Cacheable(cacheNames = "sorted", key = "0")
        public SortedSet<String> sorted(Supplier<SortedSet<String>> query) {
            return query.get();
        }

        @Cacheable(cacheNames = "bytes", key = "0")
        public byte[] bytes(Supplier<byte[]> query) {
            return query.get();
        }

        @Cacheable(cacheNames = "nothing", key = "0")
        public void once(Supplier<?> work) {
            var _ = work.get();
        }

        @Cacheable(cacheNames = "wrappers", key = "0")
        public Wrapper wrapper() {
            return null;
        }
    }

    @Test
    void valuesComeBackAsTheirDeclaredType() {
        var typed = bean(Typed.class);
        var orders = List.of(new Order(
                1L << 60,
                new BigDecimal("1.50"),
                ZonedDateTime.parse("2030-01-02T03:04:05.000000006+01:00[Europe/Paris]"),
                LocalDate.EPOCH,
                Instant.ofEpochSecond(1, 2),
                new UUID(1, 2),
                Size.LARGE,
                List.of(new Card("1"), new Cash()),
                Map.of(5L, Set.of("é")),
                Optional.of(Duration.ofMillis(3))));
        var user = new User("ann", "secret");
        Page<User> page = new PageImpl<>(
                List.of(user), PageRequest.of(2, 1, Sort.by("name").descending()), 9);
        Page<User> unpaged = new PageImpl<>(List.of(user));
        for (int read = 0; read < 2; read++) {
            assertThat(typed.all(counted(orders))).isEqualTo(orders);
            assertThat(typed.user(counted(user))).usingRecursiveComparison().isEqualTo(user);
            assertThat((Object) typed.page(1, counted(page)))
                    .extracting("pageable", "totalElements")
                    .containsExactly(page.getPageable(), 9L);
            assertThat(typed.page(2, counted(unpaged)).getContent())
                    .map(User::getName)
                    .containsExactly("ANN6");
            assertThat(typed.set(counted(new LinkedHashSet<>(List.of("c", "a", "b")))))
                    .containsExactly("c", "a", "b");
            assertThat(typed.bytes(counted(new byte[] {0, 1, -1}))).containsExactly(0, 1, -1);
            typed.once(counted(null));
            assertThat(typed.map(counted(Map.of("a", 1, "b", List.of("c")))))
                    .isEqualTo(Map.of("a", 1, "b", List.of("c")));
        }
        assertThat(queries).hasValue(8);
    }

    @Test
    void aValueThatWouldComeBackDifferentIsRefused() {
        var typed = bean(Typed.class, "cachewall.defaults.format=json");
        assertThatThrownBy(() -> typed.user(Admin::new))
                .isInstanceOf(Unstorable.class)
                .hasMessageContainingAll("Admin", "Serializable");
        assertThatThrownBy(() -> typed.map(() -> Map.of("id", 5L)))
                .isInstanceOf(Unstorable.class)
                .hasMessageContaining("java.lang.Long");
    }

    @Test
    void javasSerializationCanBeKept() {
        var typed = bean(Typed.class, "cachewall.caches.users.format=serializer");
        typed.user(Admin::new);
        assertThat(typed.user(() -> null)).isInstanceOf(Admin.class);
    }

    static class SpringsJson {
        @Bean
        RedisCacheConfiguration configuration() {
            return RedisCacheConfiguration.defaultCacheConfig()
                    .serializeValuesWith(SerializationPair.fromSerializer(RedisSerializer.json()));
        }
    }

    @Test
    void springsJsonSerializerIsKept() {
        var typed = bean(Typed.class, SpringsJson.class);
        typed.map(() -> new HashMap<>(Map.of("id", 5L)));
        assertThat(typed.map(() -> null)).isEqualTo(Map.of("id", 5L));
        assertThat(redis.commands()
                        .<String>eval("return redis.call('CACHE.GET', 'maps::0')[2]", ScriptOutputType.VALUE))
                .contains("java.util.HashMap");
    }

    @Test
    void storedTextPicksNoClass() {
        var context = start(Typed.class);
        redis.commands().set("wrappers::0", "{\"anything\":{\"@class\":\"java.util.Date\"}}");
        assertThat(context.getBean(Typed.class).wrapper().anything()).isEqualTo(Map.of("@class", "java.util.Date"));
        redis.commands().set("manual::k", "\0java.util.Date\0" + 1);
        assertThat(context.getBean(CacheManager.class).getCache("manual").get("k"))
                .isNull();
    }

    @Test
    void callsWithoutAnnotationsKeepTheirTypes() {
        var context = start(Typed.class, "cachewall.settle=0");
        var cache = context.getBean(CacheManager.class).getCache("users");
        var typed = context.getBean(Typed.class);
        var remote = start().getBean(CacheManager.class).getCache("users");

        cache.put(0, new User("ann", "secret"));
        assertThat(typed.user(() -> null).getName()).isEqualTo("ANN6");
        assertThat(remote.get(0, User.class).getName()).isEqualTo("ANN6");
        cache.evict(0);
        typed.user(() -> new User("bob", ""));
        assertThat(cache.get(0).get()).isInstanceOf(User.class);

        assertThat(cache.putIfAbsent("code", 7L)).isNull();
        assertThat(remote.putIfAbsent("code", 8L).get()).isEqualTo(7L);
        assertThat(cache.putIfAbsent("card", new Card("1"))).isNull();
        assertThat(remote.putIfAbsent("card", new Card("2")).get()).isEqualTo(new Card("1"));
        for (int read = 0; read < 2; read++) {
            assertThat(cache.get("cards", counted(List.of(new Card("1")))::get)).containsExactly(new Card("1"));
            assertThat(result(cache.retrieve("day", () -> elsewhere(counted(LocalDate.EPOCH)))))
                    .isEqualTo(LocalDate.EPOCH);
        }
        assertThat(queries).hasValue(2);
    }

    @Test
    void whatJsonCannotHoldIsSerializedAndReadOnlyByThoseWhoKnowItsClasses() {
        var row = new LinkedCaseInsensitiveMap<Object>();
        row.put("ID", 5L);
        var reversed = new TreeSet<String>(Comparator.reverseOrder());
        reversed.addAll(List.of("a", "b"));
        var first = bean(Typed.class);
        var second = bean(Typed.class);
        for (var typed : List.of(first, first, second, first, second)) {
            assertThat(typed.user(counted(new Admin()))).isInstanceOf(Admin.class);
            assertThat(typed.map(counted(row)).get("id")).isEqualTo(5L);
            assertThat(typed.sorted(counted(reversed))).containsExactly("b", "a");
        }
        assertThat(queries).hasValue(6);
    }
}
