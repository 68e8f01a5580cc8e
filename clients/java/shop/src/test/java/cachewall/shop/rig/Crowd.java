package cachewall.shop.rig;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executors;
import java.util.stream.IntStream;

/** Many callers at once. */
public final class Crowd {
    public interface Caller<T> {
        T call(int number) throws Exception;
    }

    private Crowd() {}

    /** Their results in order. It throws if any of them does. */
    public static <T> List<T> of(int size, Caller<T> caller) throws InterruptedException, ExecutionException {
        try (var threads = Executors.newVirtualThreadPerTaskExecutor()) {
            var calls = IntStream.range(0, size).<Callable<T>>mapToObj(number -> () -> caller.call(number));
            var results = new ArrayList<T>();
            for (var call : threads.invokeAll(calls.toList())) {
                results.add(call.get());
            }
            return results;
        }
    }
}
