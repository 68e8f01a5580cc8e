package cachewall.tests;

import java.util.concurrent.CompletionException;
import java.util.function.Supplier;
import reactor.core.publisher.Mono;

/** The ways to declare a cached method, which all behave alike. */
enum Form {
    PLAIN,
    SYNC,
    OPTIONAL,
    FUTURE,
    SYNC_FUTURE,
    MONO,
    SYNC_MONO;

    String read(Rows rows, String id, Supplier<String> query) {
        var mono = Mono.defer(() -> Mono.fromFuture(Fixture.elsewhere(query)));
        try {
            return switch (this) {
                case PLAIN -> rows.plain(id, query);
                case SYNC -> rows.sync(id, query);
                case OPTIONAL -> rows.optional(id, query).orElse(null);
                case FUTURE -> Fixture.result(rows.future(id, query));
                case SYNC_FUTURE -> Fixture.result(rows.syncFuture(id, query));
                case MONO -> rows.mono(id, mono).block(Fixture.PATIENCE);
                case SYNC_MONO -> rows.syncMono(id, mono).block(Fixture.PATIENCE);
            };
        } catch (CompletionException error) {
            throw error.getCause() instanceof RuntimeException cause ? cause : error;
        }
    }

    String key() {
        return "rows::" + this;
    }
}
