package cachewall.spring;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/** Throws {@link cachewall.CachewallException.RateExceeded} in place of a call that is over the limit. */
@Documented
@Retention(RetentionPolicy.RUNTIME)
@Target(ElementType.METHOD)
public @interface RateLimited {
    /** SpEL for the key, such as {@code "'login:' + #user"}. */
    String key();

    /** Calls in each period. */
    int limit();

    String period() default "1s";

    /** How many may pass at once; 0 is a whole period's. */
    int burst() default 0;

    /** After a refusal, refuses all calls for this long. */
    String ban() default "0s";
}
