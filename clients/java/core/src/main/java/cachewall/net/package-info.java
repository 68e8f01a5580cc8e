/** Gets a command to the right server within a time-out. Not for applications. */
@NullMarked
package cachewall.net;

import org.jspecify.annotations.NullMarked;
