package cachewall;

import java.io.InterruptedIOException;
import java.net.SocketException;
import java.net.UnknownHostException;
import java.net.http.HttpTimeoutException;
import java.nio.channels.ClosedChannelException;
import java.sql.SQLException;
import java.sql.SQLNonTransientConnectionException;
import java.sql.SQLRecoverableException;
import java.sql.SQLTimeoutException;
import java.sql.SQLTransientConnectionException;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CancellationException;
import java.util.concurrent.TimeoutException;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** Tells a failing database, which counts for the breaker, from a fault of one key. */
final class Outages {
    private static final int MAX_CAUSES = 32;
    private static final List<Class<?>> TYPES = List.of(
            TimeoutException.class,
            SocketException.class,
            InterruptedIOException.class,
            UnknownHostException.class,
            HttpTimeoutException.class,
            ClosedChannelException.class,
            SQLTimeoutException.class,
            SQLRecoverableException.class,
            SQLTransientConnectionException.class,
            SQLNonTransientConnectionException.class);
    /** Connection failures, exhausted resources, a statement's time-out, and shutdowns. */
    private static final Pattern SQL_STATES = Pattern.compile("08...|53...|57014|57P0.");

    private Outages() {}

    static boolean isUsual(Throwable error) {
        return TYPES.stream().anyMatch(type -> type.isInstance(error))
                || (error instanceof SQLException sql
                        && SQL_STATES.matcher(String.valueOf(sql.getSQLState())).matches());
    }

    static boolean isCancellation(Throwable error) {
        return error instanceof InterruptedException || error instanceof CancellationException;
    }

    static boolean anyCause(Throwable error, Predicate<Throwable> test) {
        return Stream.iterate(error, Objects::nonNull, Throwable::getCause)
                .limit(MAX_CAUSES)
                .anyMatch(test);
    }
}
