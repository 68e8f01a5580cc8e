package cachewall.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import cachewall.Cachewall;
import cachewall.CachewallException.LockBusy;
import cachewall.CachewallException.RateExceeded;
import cachewall.spring.Locked;
import cachewall.spring.RateLimited;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;
import org.springframework.context.ConfigurableApplicationContext;
import reactor.core.publisher.Mono;

class GuardsTest extends Fixture {
    static class Guarded {
        @Locked(
                value = {"'user:' + #user", "#items.!['item:' + #this]"},
                maxWait = "${patience:0}")
        public <T> T exclusive(String user, List<Integer> items, Supplier<T> work) {
            return work.get();
        }

        @Locked(value = "'shared'", read = true, maxWait = "0")
        public <T> T read(Supplier<T> work) {
            return work.get();
        }

        @Locked(value = "'shared'", permits = 2, maxWait = "0")
        public <T> T counted(Supplier<T> work) {
            return work.get();
        }

        @Locked(value = "'later'", maxWait = "0")
        public CompletableFuture<String> future(CompletableFuture<String> work) {
            return work;
        }

        @Locked(value = "'later'", maxWait = "0")
        public CompletableFuture<Long> fence(Supplier<Long> work) {
            return CompletableFuture.completedFuture(work.get());
        }

        @Locked("'later'")
        public Mono<String> mono(Mono<String> work) {
            return work;
        }

        @Locked("'order:' + #usr")
        public void misspelt(String user) {}

        @RateLimited(key = "'login:' + #user", limit = 2, period = "1h")
        public void login(String user) {}

        @RateLimited(key = "'login:' + #user", limit = 2, period = "1h")
        public Mono<String> loginLater(String user) {
            return Mono.just(user);
        }
    }

    private final ConfigurableApplicationContext context = start(Guarded.class);
    private final Guarded guarded = context.getBean(Guarded.class);

    @Test
    void allKeysAreHeldDuringTheCall() {
        assertThat(guarded.exclusive("a", List.of(2, 1), () -> redis.commands().keys("*")))
                .containsExactlyInAnyOrder("user:a", "item:1", "item:2");
        assertThatThrownBy(() -> guarded.exclusive(
                        "a", List.of(1), () -> result(elsewhere(() -> guarded.exclusive("b", List.of(1), () -> 0)))))
                .hasCauseInstanceOf(LockBusy.class);
        assertThat(redis.commands().dbsize()).isZero();
    }

    @Test
    void readersAndPermitHoldersShare() {
        assertThat(guarded.read(() -> result(elsewhere(() -> guarded.read(() -> "both")))))
                .isEqualTo("both");
        Function<Supplier<String>, String> asAnother = work -> result(elsewhere(() -> guarded.counted(work)));
        assertThat(asAnother.apply(() -> asAnother.apply(() -> "both"))).isEqualTo("both");
        assertThatThrownBy(() -> asAnother.apply(() -> asAnother.apply(() -> asAnother.apply(() -> "three"))))
                .hasCauseInstanceOf(LockBusy.class);
    }

    @Test
    void aLockLastsUntilTheFutureOrPublisherEnds() {
        var work = new CompletableFuture<String>();
        var first = guarded.future(work);
        assertThatThrownBy(() -> result(guarded.future(work))).hasCauseInstanceOf(LockBusy.class);
        var cancelled = guarded.mono(Mono.never()).subscribe();
        waitUntil(() -> redis.commands().info("cachewall").contains("cachewall_waiters:1"));
        cancelled.dispose();
        var second = guarded.mono(Mono.fromSupplier(() -> "held "
                        + elsewhere(() -> redis.commands().exists("later")).join()))
                .toFuture();
        work.complete("done");
        assertThat(List.of(first, second)).map(Fixture::result).containsExactly("done", "held 1");
        assertThat(redis.commands().exists("later")).isZero();
    }

    @Test
    void aMisspeltKeyIsAnError() {
        assertThatThrownBy(() -> guarded.misspelt("a")).hasMessageContaining("no parameter #usr");
    }

    @Test
    void callsOverTheLimitAreRefusedForTheirKeyAlone() {
        guarded.login("a");
        assertThat(guarded.loginLater("a").block(PATIENCE)).isEqualTo("a");
        assertThatThrownBy(() -> guarded.login("a"))
                .isInstanceOfSatisfying(
                        RateExceeded.class,
                        refusal -> assertThat(refusal.retryAfter())
                                .isBetween(Duration.ofMinutes(25), Duration.ofMinutes(30)));
        assertThatThrownBy(() -> guarded.loginLater("a").block(PATIENCE)).isInstanceOf(RateExceeded.class);
        guarded.login("b");
    }

    @Test
    void aMethodThatReturnsAFutureHoldsItsLockOnItsThread() {
        var again = context.getBean(Cachewall.class).lock("later").maxWait(Duration.ZERO);
        var fence = guarded.fence(() -> {
            try (var lock = again.acquire()) {
                return lock.fence();
            }
        });
        assertThat(result(fence)).isPositive();
        assertThat(redis.commands().exists("later")).isZero();
    }
}
