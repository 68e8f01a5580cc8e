package cachewall.spring;

import cachewall.Transaction;
import cachewall.Transactions;
import java.sql.Connection;
import java.time.Duration;
import java.time.Instant;
import java.util.Objects;
import org.jspecify.annotations.Nullable;
import org.springframework.transaction.TransactionExecution;
import org.springframework.transaction.TransactionExecutionListener;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** Finds the thread's transaction. As a listener it also learns when each began. */
final class SpringTransactions implements Transactions, TransactionExecutionListener {
    /** A suspended transaction keeps its connection. */
    private static final ThreadLocal<Integer> SUSPENDED = ThreadLocal.withInitial(() -> 0);

    @Override
    public void afterBegin(TransactionExecution execution, @Nullable Throwable failure) {
        if (failure == null && execution.isNewTransaction()) {
            var _ = join(Instant.now());
        }
    }

    @Override
    public @Nullable Transaction current() {
        // A manager that tells no listener may have begun it at any time.
        return join(Instant.EPOCH);
    }

    @Override
    public boolean holdsConnection() {
        return SUSPENDED.get() > 0 || BoundResources.holdConnection();
    }

    private static @Nullable Transaction join(Instant began) {
        if (!TransactionSynchronizationManager.isActualTransactionActive()
                || !TransactionSynchronizationManager.isSynchronizationActive()) {
            return null;
        }
        for (var synchronization : TransactionSynchronizationManager.getSynchronizations()) {
            if (synchronization instanceof Follower follower) {
                return follower.hasCommitted ? null : follower.transaction;
            }
        }
        var follower = new Follower(began);
        TransactionSynchronizationManager.registerSynchronization(follower);
        return follower.transaction;
    }

    private static final class Follower implements TransactionSynchronization, Transaction.View {
        final Transaction transaction =
                new Transaction(TransactionSynchronizationManager.isCurrentTransactionReadOnly(), this);
        private final Instant began;
        private @Nullable Integer isolation;
        boolean hasCommitted;

        Follower(Instant began) {
            this.began = began;
        }

        @Override
        public Duration age() {
            return Duration.between(began, Instant.now());
        }

        @Override
        public boolean seesEachCommit() {
            // An ORM's session is a snapshot of the entities that it has read.
            return BoundResources.areAllJdbc() && isolation() == Connection.TRANSACTION_READ_COMMITTED;
        }

        @Override
        public boolean isFrozen() {
            return isolation() >= Connection.TRANSACTION_REPEATABLE_READ;
        }

        private int isolation() {
            if (isolation == null) {
                isolation = Objects.requireNonNullElseGet(
                        TransactionSynchronizationManager.getCurrentTransactionIsolationLevel(),
                        BoundResources::jdbcIsolation);
            }
            return isolation;
        }

        /** The application's own callbacks then find the cache up to date. */
        @Override
        public int getOrder() {
            return HIGHEST_PRECEDENCE;
        }

        @Override
        public void suspend() {
            SUSPENDED.set(SUSPENDED.get() + 1);
        }

        @Override
        public void resume() {
            SUSPENDED.set(SUSPENDED.get() - 1);
        }

        @Override
        public void savepointRollback(Object savepoint) {
            transaction.doubt();
        }

        @Override
        public void beforeCommit(boolean isReadOnly) {
            transaction.beforeCommit();
        }

        @Override
        public void afterCommit() {
            hasCommitted = true;
            transaction.committed();
        }

        @Override
        public void afterCompletion(int status) {
            if (status == STATUS_UNKNOWN) {
                transaction.doubt();
            }
            if (status != STATUS_ROLLED_BACK) {
                transaction.committed();
            }
            transaction.ended();
        }
    }
}
