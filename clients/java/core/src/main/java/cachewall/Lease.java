package cachewall;

import cachewall.net.Command;
import java.util.ArrayList;

/** The right to store one key's row, and the commands that end it. */
record Lease(String key, long number, boolean isForSnapshot) {
    Command fill(Shelf shelf, Encoded encoded) {
        var bytes = encoded.bytes();
        var store = bytes == null
                ? Command.of("CACHE.ABSENT", key).add(number)
                : Command.of("CACHE.FILL", key).add(number, bytes);
        var tags = new ArrayList<>(encoded.row().tags());
        if (isForSnapshot) {
            tags.add(shelf.snapshotTag());
        }
        return shelf.describe(store, encoded.row(), tags).addIf(isForSnapshot, "SNAPSHOT");
    }

    Command fail(Engine engine, Throwable error) {
        return Outages.anyCause(error, Outages::isCancellation)
                ? handBack()
                : Command.of("CACHE.FAIL", key).add(number).addIf(!engine.isOutage(error), "KEYONLY");
    }

    Command handBack() {
        return Command.of("CACHE.FAIL", key).add(number, "BACKOFF", 0);
    }
}
