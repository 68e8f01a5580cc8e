package cachewall;

import org.jspecify.annotations.Nullable;

/** A query. */
@FunctionalInterface
public interface Loader<A, R extends @Nullable Object, E extends Exception> {
    R load(A argument) throws E;
}
