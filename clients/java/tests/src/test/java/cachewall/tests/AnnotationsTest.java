package cachewall.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import cachewall.CachewallException.RedisDown;
import cachewall.CachewallException.Unavailable;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.springframework.cache.annotation.CachingConfigurer;
import org.springframework.cache.interceptor.CacheErrorHandler;
import org.springframework.cache.interceptor.LoggingCacheErrorHandler;
import org.springframework.context.annotation.Configuration;
import org.springframework.dao.QueryTimeoutException;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;
import reactor.core.scheduler.Schedulers;

class AnnotationsTest extends Fixture {
    @Test
    void aKeyHasOneLoaderAcrossInstances() {
        var instances = List.of(bean(Rows.class), bean(Rows.class));
        for (var form : Form.values()) {
            queries.set(0);
            var row = new CompletableFuture<String>();
            Supplier<String> query = () -> result(counted(row).get());
            var reads = IntStream.range(0, 40)
                    .mapToObj(number -> elsewhere(() -> form.read(instances.get(number % 2), form.name(), query)))
                    .toList();
            waitUntil(() -> redis.info(form.key(), "waiters") == 2);
            row.complete("row");
            assertThat(reads).map(Fixture::result).containsOnly("row");
            assertThat(queries).as(form.name()).hasValue(1);
            assertThat(redis.status(form.key())).isEqualTo("hit");
        }
    }

    @Test
    void noSuchRowIsCached() {
        var rows = bean(Rows.class);
        for (var form : Form.values()) {
            assertThat(form.read(rows, form.name(), () -> null)).isNull();
            assertThat(redis.status(form.key())).as(form.name()).isEqualTo("absent");
            assertThat(form.read(rows, form.name(), () -> "loaded again"))
                    .as(form.name())
                    .isNull();
        }
    }

    @Test
    void aMethodThatThrowsOrIsDeclinedLeavesTheKeyToTheNextCaller() {
        var rows = bean(Rows.class);
        var notFound = new IllegalArgumentException("no such shop");
        for (var form : Form.values()) {
            assertThatThrownBy(() -> form.read(rows, form.name(), failing(notFound)))
                    .isSameAs(notFound);
            assertThat(redis.group("default", "running")).as(form.name()).isZero();
            if (!form.name().startsWith("SYNC")) {
                assertThat(form.read(rows, form.name(), () -> "declined")).isEqualTo("declined");
                assertThat(redis.group("default", "running")).as(form.name()).isZero();
            }
            assertThat(form.read(rows, form.name(), () -> "row")).isEqualTo("row");
        }
    }

    @Configuration
    static class SwallowingErrors implements CachingConfigurer {
        @Override
        public CacheErrorHandler errorHandler() {
            return new LoggingCacheErrorHandler();
        }
    }

    @Test
    void anOutageBacksTheKeyOffEvenIfCacheErrorsAreSwallowed() {
        var outage = new QueryTimeoutException("slow");
        for (var form : Form.values()) {
            var rows = form.name().startsWith("SYNC")
                    ? bean(Rows.class, "cachewall.defaults.group=" + form)
                    : bean(Rows.class, SwallowingErrors.class, "cachewall.defaults.group=" + form);
            assertThatThrownBy(() -> form.read(rows, form.name(), failing(outage)))
                    .isSameAs(outage);
            assertThat(redis.group(form.name(), "failures")).as(form.name()).isOne();
            assertThatThrownBy(() -> form.read(rows, form.name(), counted("row")))
                    .isInstanceOf(Unavailable.class);
        }
        assertThat(queries).hasValue(0);
    }

    @Test
    void aStaleValueIsReloadedByItsCallerAndServedIfTheDatabaseFails() {
        var rows = bean(Rows.class, "spring.cache.redis.time-to-live=1h", "cachewall.caches.rows.stale=1h");
        for (var form : Form.values()) {
            form.read(rows, form.name(), () -> "old");
            redis.markStale(form.key());
            assertThat(form.read(rows, form.name(), () -> "new")).isEqualTo("new");
            redis.markStale(form.key());
            assertThat(form.read(rows, form.name(), failing(new QueryTimeoutException("slow"))))
                    .as(form.name())
                    .isEqualTo("new");
            assertThat(redis.info(form.key(), "backoff-ms")).isPositive();
        }
    }

    @Test
    void nestedCallsNeedNoPlaceAndMayCacheTheSameKey() {
        var rows = bean(Rows.class, "cachewall.defaults.max-loads=1", "cachewall.max-wait=5s");
        assertThat(rows.plain("outer", () -> rows.sync("inner", () -> rows.plain("outer", () -> "row"))))
                .isEqualTo("row");
        var inner = rows.mono("inner mono", Mono.just("row")).subscribeOn(Schedulers.parallel());
        assertThat(rows.syncMono("outer mono", inner).block(PATIENCE)).isEqualTo("row");
        assertThat(Stream.of("outer", "inner", "outer mono", "inner mono"))
                .map(id -> redis.status("rows::" + id))
                .containsOnly("hit");
    }

    @Test
    void futuresThatReadAnotherCacheFinishThoughTheyHoldAllPlaces() {
        var rows = bean(Rows.class, "cachewall.defaults.max-loads=2");
        var reads = LongStream.range(0, 4)
                .mapToObj(id -> rows.future("outer " + id, () -> {
                    waitUntil(() -> redis.group("default", "loads") >= 2);
                    return "row " + rows.flux("inner " + id, Flux.just(id)).blockLast(PATIENCE);
                }))
                .toList();
        assertThat(reads).map(Fixture::result).containsExactly("row 0", "row 1", "row 2", "row 3");
        assertThat(redis.status("lists::inner 0")).isEqualTo("hit");
    }

    @Test
    void aPublisherHoldsALeaseOnlyWhileItHasASubscriber() {
        var rows = bean(Rows.class);
        var unsubscribed = rows.mono("k", Mono.never());
        assertThat(rows.plain("k", () -> "declined")).isEqualTo("declined");
        var subscription = unsubscribed.subscribe();
        waitUntil(() -> redis.group("default", "running") == 1);
        subscription.dispose();
        waitUntil(() -> redis.group("default", "running") == 0);
    }

    @Test
    void aFluxIsCachedAsAListOfItsType() {
        var rows = bean(Rows.class);
        assertThat(rows.flux("k", Flux.just(1L, 2L)).collectList().block(PATIENCE))
                .containsExactly(1L, 2L);
        assertThat(rows.flux("k", Flux.empty()).collectList().block(PATIENCE)).containsExactly(1L, 2L);
    }

    @Test
    void putsAndEvictionsHaveTakenEffectWhenTheCallEnds() {
        var rows = bean(Rows.class, "cachewall.settle=0");
        List<Runnable> evictions = List.of(
                () -> rows.evict("k"),
                rows::clear,
                () -> rows.put("k", null),
                () -> rows.evictAfter("k", Mono.just("done")).block(PATIENCE));
        for (var eviction : evictions) {
            rows.put("k", "put");
            assertThat(rows.plain("k", () -> "loaded")).isEqualTo("put");
            eviction.run();
            assertThat(redis.status("rows::k")).isEqualTo("miss");
        }
    }

    @Test
    void aRowThatIsLoadedDuringAnUpdateDoesNotOutliveAnEarlyEviction() {
        var rows = bean(Rows.class, "cachewall.settle=0");
        rows.put("k", "older");
        rows.evictBefore("k", () -> assertThat(rows.plain("k", () -> "old")).isEqualTo("old"));
        assertThat(rows.plain("k", () -> "new")).isEqualTo("new");
    }

    @Test
    void allOfAMethodsEvictionsAreKeptWhileRedisIsDown() {
        var rows = bean(Rows.class);
        rows.put("a", "old");
        rows.put("b", "old");
        redis.refuseWrites(true);
        assertThatThrownBy(() -> rows.evictBoth("a", "b")).isInstanceOf(RedisDown.class);
        assertThat(rows.plain("b", () -> "new")).isEqualTo("new");
        redis.refuseWrites(false);
        waitUntil(() -> redis.commands().exists("rows::a", "rows::b") == 0);
    }

    @Test
    void aFluxThatOutlivesItsSubscriberStillEvicts() {
        var rows = bean(Rows.class, "cachewall.settle=0");
        rows.put("k", "old");
        var last = new CompletableFuture<String>();
        var updates = Flux.just("first").concatWith(Mono.fromFuture(last));
        assertThat(rows.evictAfterAll("k", updates).blockFirst(PATIENCE)).isEqualTo("first");
        // Other work, in which the cancel takes effect.
        rows.plain("other", () -> "row");
        last.complete("last");
        waitUntil(() -> redis.status("rows::k").equals("miss"));
    }

    @Test
    void aMethodMayHaveSeveralCachesAndOperations() {
        var rows = bean(Rows.class, "cachewall.defaults.max-loads=1", "cachewall.settle=0");
        rows.inBoth("k", counted("row"));
        rows.evict("k");
        assertThat(rows.inBoth("k", counted("new"))).isEqualTo("row");
        assertThat(rows.alsoByValue("k", counted("new"))).isEqualTo("new");
        assertThat(Stream.of("rows::k", "copies::k", "copies::new"))
                .map(redis::status)
                .containsOnly("hit");
        assertThat(redis.group("default", "running")).isZero();
        assertThat(queries).hasValue(2);
    }
}
