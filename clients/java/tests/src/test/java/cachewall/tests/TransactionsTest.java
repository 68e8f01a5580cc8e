package cachewall.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import cachewall.Cachewall;
import cachewall.CachewallException.LockLost;
import cachewall.spring.Locked;
import jakarta.persistence.EntityManager;
import jakarta.persistence.EntityManagerFactory;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.cache.CacheManager;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.cache.annotation.CachePut;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.orm.jpa.EntityManagerHolder;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.TransactionStatus;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.transaction.support.TransactionTemplate;

class TransactionsTest extends Fixture {
    static class Stock {
        private final JdbcClient database;

        Stock(JdbcClient database) {
            this.database = database;
            database.sql("create table if not exists stock as select 10 as amount")
                    .update();
        }

        public int query() {
            return database.sql("select amount from stock").query(Integer.class).single();
        }

        @Cacheable(cacheNames = "stock", key = "0")
        @Transactional
        public int cached() {
            return query();
        }

        public void setUnannounced(int amount) {
            database.sql("update stock set amount = ?").param(amount).update();
        }

        @CacheEvict(cacheNames = "stock", key = "0")
        @Transactional
        public void set(int amount) {
            setUnannounced(amount);
        }

        @CachePut(cacheNames = "stock", key = "0")
        public int put(int amount) {
            setUnannounced(amount);
            return amount;
        }

        @Locked("'stock'")
        @Transactional
        public void increment(Runnable meanwhile) {
            setUnannounced(query() + 1);
            meanwhile.run();
        }
    }

    private ConfigurableApplicationContext context;

    private Stock stock(Object... settings) {
        context =
                start(Stream.concat(Stream.of(Stock.class), Stream.of(settings)).toArray());
        return context.getBean(Stock.class);
    }

    private void inTransaction(Consumer<TransactionTemplate> kind, Consumer<TransactionStatus> work) {
        var template = new TransactionTemplate(context.getBean(PlatformTransactionManager.class));
        kind.accept(template);
        template.executeWithoutResult(work);
    }

    private void inTransaction(Consumer<TransactionStatus> work) {
        inTransaction(_ -> {}, work);
    }

    private static void readOnlySnapshot(TransactionTemplate template) {
        template.setReadOnly(true);
        template.setIsolationLevel(TransactionDefinition.ISOLATION_REPEATABLE_READ);
    }

    @Test
    void aRolledBackRowIsNeverCached() {
        var stock = stock();
        inTransaction(status -> {
            stock.setUnannounced(99);
            assertThat(stock.cached()).isEqualTo(99);
            assertThat(result(elsewhere(stock::cached))).isEqualTo(10);
            stock.put(98);
            assertThat(stock.cached()).isEqualTo(98);
            status.setRollbackOnly();
        });
        assertThat(stock.cached()).isEqualTo(10);
    }

    @Test
    void aPutThatWasRolledBackToASavepointIsNotStored() {
        var stock = stock();
        inTransaction(_ -> inTransaction(
                nested -> nested.setPropagationBehavior(TransactionDefinition.PROPAGATION_NESTED), status -> {
                    stock.put(99);
                    status.setRollbackOnly();
                }));
        assertThat(stock.cached()).isEqualTo(10);
    }

    @Test
    void aTransactionThatOnlyReadsStoresAfterItsCommitUnlessTheRowChanged() {
        var stock = stock("cachewall.settle=0");
        inTransaction(_ -> {
            stock.cached();
            assertThat(redis.status("stock::0")).isEqualTo("miss");
        });
        assertThat(redis.status("stock::0")).isEqualTo("hit");

        stock.set(11);
        inTransaction(_ -> stock.set(stock.cached() + 1));
        inTransaction(_ -> {
            assertThat(stock.cached()).isEqualTo(12);
            result(CompletableFuture.runAsync(() -> stock.set(13)));
        });
        assertThat(stock.cached()).isEqualTo(13);
    }

    @ParameterizedTest
    @ValueSource(strings = {"0", "60s"})
    void anOldSnapshotIsNotCachedAfterAnEviction(String settle) {
        var stock = stock("cachewall.settle=" + settle);
        var cache = context.getBean(CacheManager.class).getCache("stock");
        List<Runnable> evictions = List.of(cache::clear, () -> cache.evict(0));
        for (var eviction : evictions) {
            inTransaction(TransactionsTest::readOnlySnapshot, _ -> {
                var old = stock.query();
                result(CompletableFuture.runAsync(() -> {
                    stock.setUnannounced(old + 1);
                    eviction.run();
                }));
                assertThat(stock.cached()).isEqualTo(old);
            });
            assertThat(stock.cached()).isEqualTo(stock.query());
        }
    }

    @Test
    void aReadOnlyTransactionOfAnyAgeStoresIfItSeesEachCommit() {
        var stock = stock("cachewall.settle=0");
        inTransaction(template -> template.setReadOnly(true), _ -> {
            stock.cached();
            assertThat(redis.status("stock::0")).isEqualTo("hit");
        });
    }

    @Test
    void aHitTakesNoConnection() {
        var stock = stock(
                "spring.datasource.hikari.maximum-pool-size=1", "spring.datasource.hikari.connection-timeout=250");
        stock.cached();
        inTransaction(_ -> assertThat(result(elsewhere(stock::cached))).isEqualTo(10));
    }

    @Test
    void aCommitStandsWhileRedisIsDownAndItsEvictionFollows() {
        var stock = stock();
        stock.cached();
        redis.refuseWrites(true);
        inTransaction(_ -> stock.set(11));
        assertThat(stock.cached()).isEqualTo(11);
        redis.refuseWrites(false);
        waitUntil(() -> redis.status("stock::0").equals("miss"));
    }

    @Test
    void incrementsUnderALockAreNotLost() {
        var stock = stock("spring.datasource.hikari.maximum-pool-size=60");
        var increments = IntStream.range(0, 50)
                .mapToObj(number -> CompletableFuture.runAsync(
                        () -> {
                            if (number % 2 == 0) {
                                stock.increment(() -> {});
                            } else {
                                inTransaction(_ -> {
                                    stock.increment(() -> {});
                                    stock.increment(() -> {});
                                });
                            }
                        },
                        Thread::startVirtualThread));
        increments.toList().forEach(Fixture::result);
        assertThat(stock.query()).isEqualTo(85);
        assertThat(redis.commands().exists("stock")).isZero();
    }

    @Test
    void aLostLockRollsItsTransactionBack() {
        var stock = stock();
        var cachewall = context.getBean(Cachewall.class);
        assertThatThrownBy(() -> stock.increment(() -> {
                    try (var again = cachewall.lock("stock").acquire()) {
                        redis.commands().del("stock");
                        waitUntil(() -> !again.isHeld());
                    } catch (LockLost _) {
                        // Even code that ignores it must not commit.
                    }
                }))
                .isInstanceOf(LockLost.class);
        assertThat(stock.query()).isEqualTo(10);
    }

    @Test
    void aLockInsideASnapshotIsRefused() {
        var stock = stock();
        assertThatThrownBy(() -> inTransaction(TransactionsTest::readOnlySnapshot, _ -> stock.increment(() -> {})))
                .hasMessageContaining("before the transaction");
    }

    @Test
    void aSessionThatHoldsAConnectionDoesNotWaitForALoader() {
        var stock = stock(Rows.class, "spring.autoconfigure.exclude=");
        var rows = context.getBean(Rows.class);
        var row = new CompletableFuture<String>();
        var slow = elsewhere(() -> rows.plain("k", () -> result(row)));
        waitUntil(() -> redis.group("default", "running") == 1);

        var patient = elsewhere(() -> inOpenSession(_ -> rows.plain("k", () -> "own")));
        var impatient = elsewhere(() -> inOpenSession(session -> {
            session.createNativeQuery("select 1").getSingleResult();
            return rows.plain("k", () -> "own");
        }));
        assertThat(result(impatient)).isEqualTo("own");
        waitUntil(() -> redis.info("rows::k", "waiters") == 1);
        row.complete("loaded");
        assertThat(List.of(slow, patient)).map(Fixture::result).containsOnly("loaded");
        assertThat(stock.cached()).isEqualTo(10);
        assertThat(redis.status("stock::0")).isEqualTo("hit");
    }

    /** As {@code spring.jpa.open-in-view} runs a request. */
    private String inOpenSession(Function<EntityManager, String> request) {
        var factory = context.getBean(EntityManagerFactory.class);
        try (var session = factory.createEntityManager()) {
            TransactionSynchronizationManager.bindResource(factory, new EntityManagerHolder(session));
            return request.apply(session);
        }
    }
}
