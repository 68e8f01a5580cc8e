package cachewall.spring;

import java.lang.reflect.Method;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.function.BiConsumer;
import java.util.function.BiFunction;
import java.util.function.Consumer;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import org.reactivestreams.Publisher;
import org.springframework.core.ReactiveAdapter;
import org.springframework.core.ReactiveAdapterRegistry;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;
import reactor.core.scheduler.Schedulers;
import reactor.util.context.ContextView;

/** Methods that return a future or a publisher. What blocks runs on a virtual thread, never on an event loop. */
final class Async {
    static final Executor VIRTUAL = task -> Thread.ofVirtual().name("cachewall").start(task);

    private Async() {}

    static boolean isFuture(Method method) {
        return CompletableFuture.class.isAssignableFrom(method.getReturnType());
    }

    /** For a Mono, a Flux or their like. */
    static @Nullable ReactiveAdapter adapter(Method method) {
        return isFuture(method)
                ? null
                : ReactiveAdapterRegistry.getSharedInstance().getAdapter(method.getReturnType());
    }

    /** The outcome of {@code future}, once {@code ending} has run, even if the caller cancels. */
    static <T> CompletableFuture<T> endWith(CompletableFuture<T> future, Consumer<@Nullable Throwable> ending) {
        // A future that is done already may belong to the caller's transaction.
        Executor executor = future.isDone() && !Schedulers.isInNonBlockingThread() ? Runnable::run : VIRTUAL;
        return future.whenCompleteAsync((_, error) -> ending.accept(error), executor)
                .copy();
    }

    /** For each subscriber: opens a resource, runs the body, and runs {@code ending} before the subscriber sees the end. */
    static <R> Object using(
            ReactiveAdapter adapter,
            Function<ContextView, R> open,
            Function<R, Publisher<Object>> body,
            BiConsumer<R, @Nullable Throwable> ending) {
        var resource = Mono.deferContextual(context -> Mono.just(open.apply(context)));
        BiFunction<R, @Nullable Throwable, Mono<Void>> end = (opened, error) ->
                Mono.fromFuture(CompletableFuture.runAsync(() -> ending.accept(opened, error), VIRTUAL), true);
        Function<R, Mono<Void>> complete = opened -> end.apply(opened, null);
        return adapter.fromPublisher(
                adapter.isMultiValue()
                        ? Flux.usingWhen(resource, body, complete, end, complete)
                        : Mono.usingWhen(resource, body.andThen(Mono::from), complete, end, complete));
    }
}
