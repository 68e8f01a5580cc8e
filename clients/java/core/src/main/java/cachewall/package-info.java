/** A read-through cache, locks and rate limits on the cachewall Redis module. Start at {@link cachewall.Cachewall}. */
@NullMarked
package cachewall;

import org.jspecify.annotations.NullMarked;
