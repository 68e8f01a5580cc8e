package cachewall.net;

/** Told what the server says has changed, on Lettuce's thread. */
public interface Tracker {
    void forget(String key);

    /** After a flush, or when a connection that brought such news has closed. */
    void forgetAll();
}
