package cachewall.spring;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * Runs the method under locks, from before its transaction begins until after it ends, or until its future or publisher
 * ends. Throws {@link cachewall.CachewallException.LockBusy} or {@link cachewall.CachewallException.LockLost}; a
 * transaction under a lost lock is rolled back.
 */
@Documented
@Retention(RetentionPolicy.RUNTIME)
@Target(ElementType.METHOD)
public @interface Locked {
    /** SpEL for the keys, such as {@code "'order:' + #userId"}. Each gives a key, or a collection of them. */
    String[] value();

    String maxWait() default "30s";

    /** How long the lock outlives a holder that has died. */
    String ttl() default "10s";

    /** Shares the lock with other readers. */
    boolean read() default false;

    /** If not 0, shares the lock among so many holders. */
    int permits() default 0;
}
