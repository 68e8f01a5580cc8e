package cachewall.tests;

import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.cache.annotation.CachePut;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.cache.annotation.Caching;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;

/** Cached methods in each form, whose query the caller brings. */
class Rows {
    @Cacheable(cacheNames = "rows", key = "#id", unless = "#result == 'declined'")
    public String plain(String id, Supplier<String> query) {
        return query.get();
    }

    @Cacheable(cacheNames = "rows", key = "#id", sync = true)
    public String sync(String id, Supplier<String> query) {
        return query.get();
    }

    @Cacheable(cacheNames = "rows", key = "#id", unless = "#result == 'declined'")
    public Optional<String> optional(String id, Supplier<String> query) {
        return Optional.ofNullable(query.get());
    }

    @Cacheable(cacheNames = "rows", key = "#id", unless = "#result == 'declined'")
    public CompletableFuture<String> future(String id, Supplier<String> query) {
        return Fixture.elsewhere(query);
    }

    @Cacheable(cacheNames = "rows", key = "#id", sync = true)
    public CompletableFuture<String> syncFuture(String id, Supplier<String> query) {
        return Fixture.elsewhere(query);
    }

    @Cacheable(cacheNames = "rows", key = "#id", unless = "#result == 'declined'")
    public Mono<String> mono(String id, Mono<String> query) {
        return query;
    }

    @Cacheable(cacheNames = "rows", key = "#id", sync = true)
    public Mono<String> syncMono(String id, Mono<String> query) {
        return query;
    }

    @Cacheable(cacheNames = "lists", key = "#id")
    public Flux<Long> flux(String id, Flux<Long> query) {
        return query;
    }

    @CachePut(cacheNames = "rows", key = "#id")
    public String put(String id, String row) {
        return row;
    }

    @CacheEvict(cacheNames = "rows", key = "#id")
    public void evict(String id) {}

    @CacheEvict(cacheNames = "rows", key = "#id")
    public Mono<String> evictAfter(String id, Mono<String> update) {
        return update;
    }

    @CacheEvict(cacheNames = "rows", key = "#id")
    public Flux<String> evictAfterAll(String id, Flux<String> updates) {
        return updates;
    }

    @Cacheable(
            cacheNames = {"rows", "copies"},
            key = "#id")
    public String inBoth(String id, Supplier<String> query) {
        return query.get();
    }

    @Caching(
            cacheable = @Cacheable(cacheNames = "rows", key = "#id"),
            put = @CachePut(cacheNames = "copies", key = "#result"))
    public String alsoByValue(String id, Supplier<String> query) {
        return query.get();
    }

    @CacheEvict(cacheNames = "rows", key = "#id", beforeInvocation = true)
    public void evictBefore(String id, Runnable update) {
        update.run();
    }

    @Caching(
            evict = {@CacheEvict(cacheNames = "rows", key = "#first"), @CacheEvict(cacheNames = "rows", key = "#second")
            })
    public void evictBoth(String first, String second) {}

    @CacheEvict(cacheNames = "rows", allEntries = true)
    public void clear() {}
}
