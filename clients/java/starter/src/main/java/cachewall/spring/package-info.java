/** Puts cachewall behind Spring's cache annotations, and makes it follow Spring's transactions. */
@NullMarked
package cachewall.spring;

import org.jspecify.annotations.NullMarked;
