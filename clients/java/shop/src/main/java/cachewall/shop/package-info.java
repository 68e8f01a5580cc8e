/** A small shop on PostgreSQL, behind cachewall. */
@NullMarked
package cachewall.shop;

import org.jspecify.annotations.NullMarked;
