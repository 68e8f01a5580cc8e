package cachewall;

import cachewall.net.Reply;
import org.jspecify.annotations.Nullable;

/**
 * What a reader is to do next: a reply of {@code CACHE.GETOREXPIRE}, or what another caller made of one.
 *
 * @param value with {@code VALUE}, null for "no such row"
 * @param lease 0 for none; with a value it is for a refresh
 */
@SuppressWarnings("ArrayRecordComponent")
record Answer(Status status, byte @Nullable [] value, long lease, long millis) {
    static final Answer AGAIN = new Answer(Status.WAIT, null, 0, 0);
    static final Answer FAILED = new Answer(Status.FAILED, null, 0, 0);
    static final Answer BYPASS = new Answer(Status.BYPASS, null, 0, 0);

    enum Status {
        VALUE,
        LOAD,
        WAIT,
        QUEUED,
        FAILED,
        /** The cache is of no use for this key now. */
        BYPASS
    }

    static Answer of(byte @Nullable [] value) {
        return new Answer(Status.VALUE, value, 0, 0);
    }

    static Answer parse(Reply reply) {
        if (reply.isDown() || reply.isRefused("OOM")) {
            return BYPASS;
        }
        var status = switch (reply.get(0).text()) {
            case "load" -> Status.LOAD;
            case "wait" -> Status.WAIT;
            case "queued" -> Status.QUEUED;
            case "failed" -> Status.FAILED;
            default -> Status.VALUE;
        };
        var lease = reply.get(2).isNil() ? 0 : reply.get(2).integer();
        return new Answer(
                status, (byte[]) reply.get(1).content(), lease, reply.get(3).integer());
    }
}
