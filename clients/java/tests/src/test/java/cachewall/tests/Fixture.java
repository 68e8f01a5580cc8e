package cachewall.tests;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.awaitility.Awaitility;
import org.junit.jupiter.api.AfterEach;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Configuration;

/** A server for each test, and applications on it that have only Boot's usual settings. */
abstract class Fixture {
    static final Duration PATIENCE = Duration.ofSeconds(25);

    @EnableAutoConfiguration
    @EnableCaching
    @Configuration(proxyBeanMethods = false)
    static class Application {}

    final Server redis = new Server(true);
    final AtomicInteger queries = new AtomicInteger();
    private final List<ConfigurableApplicationContext> started = new ArrayList<>();

    /** @param parts classes of beans, and {@code name=value} settings */
    ConfigurableApplicationContext start(Object... parts) {
        var builder = new SpringApplicationBuilder(Application.class)
                .properties("spring.data.redis.port=" + redis.port)
                .registerShutdownHook(false);
        var settings = new ArrayList<String>();
        for (var part : parts) {
            if (part instanceof Class<?> bean) {
                builder.sources(bean);
            } else {
                settings.add("--" + part);
            }
        }
        started.add(builder.run(settings.toArray(String[]::new)));
        return started.getLast();
    }

    <T> T bean(Class<T> type, Object... more) {
        return start(Stream.concat(Stream.of(type), Stream.of(more)).toArray()).getBean(type);
    }

    /** A query that counts its runs. */
    <T> Supplier<T> counted(T row) {
        return () -> {
            queries.incrementAndGet();
            return row;
        };
    }

    static <T> Supplier<T> failing(RuntimeException error) {
        return () -> {
            throw error;
        };
    }

    static <T> CompletableFuture<T> elsewhere(Supplier<T> work) {
        return CompletableFuture.supplyAsync(work, Thread::startVirtualThread);
    }

    static <T> T result(CompletableFuture<T> future) {
        return future.copy().orTimeout(PATIENCE.toSeconds(), TimeUnit.SECONDS).join();
    }

    static void waitUntil(Callable<Boolean> condition) {
        Awaitility.await()
                .pollInSameThread()
                .pollDelay(Duration.ZERO)
                .pollInterval(Duration.ofMillis(5))
                .atMost(PATIENCE)
                .until(condition);
    }

    @AfterEach
    void stop() {
        try (redis) {
            started.forEach(ConfigurableApplicationContext::close);
        }
    }
}
