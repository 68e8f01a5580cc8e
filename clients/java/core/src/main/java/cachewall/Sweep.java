package cachewall;

/** A purge that every primary must get. */
sealed interface Sweep {
    record Tag(String text, boolean isSoft) implements Sweep {}

    /**
     * The entries whose keys start so.
     *
     * @param takesStrings also those that a cache without cachewall has left there
     */
    record Prefix(String text, boolean takesStrings) implements Sweep {}
}
