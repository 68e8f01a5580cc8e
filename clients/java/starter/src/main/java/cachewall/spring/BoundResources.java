package cachewall.spring;

import java.sql.Connection;
import java.sql.SQLException;
import java.util.stream.Stream;
import org.hibernate.engine.spi.SharedSessionContractImplementor;
import org.springframework.jdbc.datasource.ConnectionHolder;
import org.springframework.orm.jpa.EntityManagerHolder;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.util.ClassUtils;

/** What Spring has bound to this thread: connections and ORM sessions, from libraries that may be missing. */
final class BoundResources {
    private static final boolean HAS_JDBC = has("org.springframework.jdbc.datasource.ConnectionHolder");
    private static final boolean HAS_HIBERNATE =
            has("org.springframework.orm.jpa.EntityManagerHolder") && has("org.hibernate.Session");

    private BoundResources() {}

    private static boolean has(String name) {
        return ClassUtils.isPresent(name, BoundResources.class.getClassLoader());
    }

    private static Stream<Object> all() {
        return TransactionSynchronizationManager.getResourceMap().values().stream();
    }

    static boolean areAllJdbc() {
        return HAS_JDBC && all().allMatch(resource -> resource instanceof ConnectionHolder);
    }

    /** A session that is open for a whole web request keeps its connection from its first query on. */
    static boolean holdConnection() {
        return all().anyMatch(resource ->
                (HAS_JDBC && resource instanceof ConnectionHolder holder && holder.getConnectionHandle() != null)
                        || (HAS_HIBERNATE && resource instanceof EntityManagerHolder session && isConnected(session)));
    }

    private static boolean isConnected(EntityManagerHolder holder) {
        return holder.getEntityManager().getDelegate() instanceof SharedSessionContractImplementor session
                && session.getJdbcCoordinator().getLogicalConnection().isPhysicallyConnected();
    }

    /** The strictest level among the connections, or {@code TRANSACTION_NONE} if none tells. */
    static int jdbcIsolation() {
        return all().mapToInt(BoundResources::isolation).max().orElse(Connection.TRANSACTION_NONE);
    }

    private static int isolation(Object resource) {
        try {
            return HAS_JDBC && resource instanceof ConnectionHolder holder && holder.getConnectionHandle() != null
                    ? holder.getConnection().getTransactionIsolation()
                    : Connection.TRANSACTION_NONE;
        } catch (SQLException _) {
            return Connection.TRANSACTION_NONE;
        }
    }
}
