package cachewall.net;

import java.time.Duration;

/**
 * Says that a command needs a link to itself.
 *
 * @param time how long the server may rightly take
 * @param cancel makes it answer early, for a caller that was interrupted
 */
public record Block(Duration time, Runnable cancel) {
    public Block(Duration time) {
        this(time, () -> {});
    }
}
