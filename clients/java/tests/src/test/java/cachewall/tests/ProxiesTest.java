package cachewall.tests;

import static org.assertj.core.api.Assertions.assertThat;

import cachewall.spring.Locked;
import java.lang.reflect.Proxy;
import java.time.LocalDate;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.scheduling.annotation.Async;
import org.springframework.scheduling.annotation.EnableAsync;

class ProxiesTest extends Fixture {
    interface Finder<T> {
        @Cacheable(cacheNames = "days", key = "0")
        List<T> find(Supplier<List<T>> query);

        @Async
        @Cacheable(cacheNames = "days", key = "0")
        CompletableFuture<List<T>> findLater(Supplier<List<T>> query);

        @Async
        @Locked("'day:' + #id")
        @CacheEvict(cacheNames = "days", key = "0")
        CompletableFuture<Long> change(int id, Supplier<Long> update);
    }

    interface Days extends Finder<LocalDate> {}

    static final class DayTable implements Days {
        @Override
        public List<LocalDate> find(Supplier<List<LocalDate>> query) {
            return query.get();
        }

        @Override
        public CompletableFuture<List<LocalDate>> findLater(Supplier<List<LocalDate>> query) {
            return CompletableFuture.completedFuture(query.get());
        }

        @Override
        public CompletableFuture<Long> change(int id, Supplier<Long> update) {
            return CompletableFuture.completedFuture(update.get());
        }
    }

    @EnableAsync
    static class Background {}

    @Test
    void annotationsOnAnInterfaceWorkThroughAJdkProxyAndInTheBackground() {
        var days = start(
                        DayTable.class,
                        Background.class,
                        "spring.aop.proxy-target-class=false",
                        "cachewall.defaults.format=json")
                .getBean(Days.class);
        assertThat(Proxy.isProxyClass(days.getClass())).isTrue();
        var row = List.of(LocalDate.EPOCH);
        assertThat(result(days.findLater(counted(row)))).isEqualTo(row);
        assertThat(days.find(counted(row))).isEqualTo(row);
        assertThat(result(days.findLater(counted(row)))).isEqualTo(row);
        assertThat(queries).hasValue(1);
        assertThat(result(days.change(7, () -> redis.commands().exists("day:7"))))
                .isOne();
        assertThat(redis.commands().exists("day:7")).isZero();
        assertThat(redis.status("days::0")).isEqualTo("miss");
    }
}
