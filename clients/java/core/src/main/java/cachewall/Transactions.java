package cachewall;

import org.jspecify.annotations.Nullable;

/** How a framework tells cachewall of the calling thread's database work. The Spring starter has one. */
public interface Transactions {
    @Nullable
    Transaction current();

    /** Whether the thread holds a database connection outside a current transaction. */
    default boolean holdsConnection() {
        return false;
    }
}
