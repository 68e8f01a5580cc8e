package cachewall;

import java.time.Duration;
import org.jspecify.annotations.Nullable;

/** What cachewall itself throws. A loader's exception reaches its caller unchanged. */
public abstract sealed class CachewallException extends RuntimeException {
    private CachewallException(String message, @Nullable Throwable cause) {
        super(message, cause);
    }

    /** There is no value, and the database is failing or too busy to be asked. */
    public static final class Unavailable extends CachewallException {
        Unavailable(String key, String why) {
            super("no value for " + Text.quote(key) + ": " + why, null);
        }
    }

    /** A value would not come back from the cache as it went in. */
    public static final class Unstorable extends CachewallException {
        Unstorable(String key, Throwable cause) {
            super("the value of " + Text.quote(key) + " cannot be cached: " + cause.getMessage(), cause);
        }
    }

    /** A loader read its own key. */
    public static final class Recursion extends CachewallException {
        Recursion(String key) {
            super("the loader of " + Text.quote(key) + " reads that same key", null);
        }
    }

    /** The lock was not granted in time. */
    public static final class LockBusy extends CachewallException {
        LockBusy(String key) {
            super("the lock " + Text.quote(key) + " is busy", null);
        }
    }

    /** The lock ended before its holder released it, so another may have had it meanwhile. */
    public static final class LockLost extends CachewallException {
        LockLost(String key) {
            super("the lock " + Text.quote(key) + " was lost", null);
        }
    }

    /** A rate limit refused the call. */
    public static final class RateExceeded extends CachewallException {
        private final Duration retryAfter;

        RateExceeded(String key, Duration retryAfter) {
            super("the rate limit " + Text.quote(key) + " is used up for " + retryAfter.toMillis() + " ms", null);
            this.retryAfter = retryAfter;
        }

        public Duration retryAfter() {
            return retryAfter;
        }
    }

    /** Redis gave no answer, or cannot take commands for now. The command may have run. */
    public static final class RedisDown extends CachewallException {
        public RedisDown(String why, @Nullable Throwable cause) {
            super("Redis is unavailable: " + why, cause);
        }
    }

    /** Redis refused for a reason that waiting will not cure, such as a wrong password or a key of another type. */
    public static final class RedisRefused extends CachewallException {
        private final String reply;

        public RedisRefused(String reply, @Nullable Throwable cause) {
            super("Redis refused: " + Text.quote(reply), cause);
            this.reply = reply;
        }

        /** The server's own words, which start with a code such as {@code WRONGTYPE}. */
        public String reply() {
            return reply;
        }
    }

    /** The server has not loaded cachewall 0.2 or later. */
    public static final class ModuleMissing extends CachewallException {
        public ModuleMissing(String server) {
            super(server + " lacks the cachewall module, 0.2 or later: start it with loadmodule libcachewall.so", null);
        }
    }
}
