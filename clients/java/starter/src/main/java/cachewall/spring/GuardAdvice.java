package cachewall.spring;

import static java.util.Objects.requireNonNull;

import cachewall.Cachewall;
import cachewall.Lock;
import java.lang.annotation.Annotation;
import java.lang.reflect.Method;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.jspecify.annotations.Nullable;
import org.springframework.aop.Advisor;
import org.springframework.aop.ProxyMethodInvocation;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.aop.support.AopUtils;
import org.springframework.aop.support.DefaultPointcutAdvisor;
import org.springframework.aop.support.annotation.AnnotationMatchingPointcut;
import org.springframework.core.MethodClassKey;
import org.springframework.core.ReactiveAdapter;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.util.Assert;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;

/** Runs a method behind what its annotation asks for: a lock, or a rate limit. */
final class GuardAdvice<A extends Annotation> implements MethodInterceptor {
    /** Evaluates the annotation for one call. Running the result blocks, and gives the lock if there is one. */
    interface Guard<A> {
        Supplier<Optional<Lock>> prepare(A annotation, Method method, MethodInvocation invocation);
    }

    private record Found<A>(Method method, A annotation) {}

    private final Class<A> type;
    private final Guard<A> guard;
    private final Map<MethodClassKey, Found<A>> found = new ConcurrentHashMap<>();

    private GuardAdvice(Class<A> type, Guard<A> guard) {
        this.type = type;
        this.guard = guard;
    }

    static Advisor forLocks(Supplier<Cachewall> cachewall, Expressions text) {
        return advisor(Locked.class, CachewallAutoConfiguration.CACHE_ORDER - 1, (locked, method, invocation) -> {
            var keys = text.keys(method, invocation, locked.value());
            if (keys.length == 0) {
                return Optional::empty;
            }
            Assert.state(!locked.read() || locked.permits() == 0, "@Locked takes read or permits, not both");
            var request = cachewall
                    .get()
                    .lock(keys)
                    .maxWait(text.time(locked.maxWait()))
                    .ttl(text.time(locked.ttl()));
            var inMode = locked.read()
                    ? request.read()
                    : locked.permits() != 0 ? request.permits(locked.permits()) : request;
            return () -> Optional.of(inMode.acquire());
        });
    }

    static Advisor forRateLimits(Supplier<Cachewall> cachewall, Expressions text) {
        return advisor(RateLimited.class, CachewallAutoConfiguration.CACHE_ORDER - 2, (limited, method, invocation) -> {
            var keys = text.keys(method, invocation, limited.key());
            Assert.state(keys.length == 1, "@RateLimited takes one key");
            var limit = cachewall
                    .get()
                    .rateLimit(limited.limit(), text.time(limited.period()))
                    .burst(limited.burst() == 0 ? limited.limit() : limited.burst())
                    .ban(text.time(limited.ban()));
            return () -> {
                limit.require(keys[0], 1);
                return Optional.empty();
            };
        });
    }

    private static <A extends Annotation> Advisor advisor(Class<A> type, int order, Guard<A> guard) {
        var advisor = new DefaultPointcutAdvisor(
                new AnnotationMatchingPointcut(null, type, true), new GuardAdvice<>(type, guard));
        advisor.setOrder(order);
        return advisor;
    }

    @Override
    public @Nullable Object invoke(MethodInvocation invocation) throws Throwable {
        var target = AopProxyUtils.ultimateTargetClass(requireNonNull(invocation.getThis()));
        var annotated = found.computeIfAbsent(new MethodClassKey(invocation.getMethod(), target), _ -> {
            var method = AopUtils.getMostSpecificMethod(invocation.getMethod(), target);
            return new Found<>(method, requireNonNull(AnnotatedElementUtils.findMergedAnnotation(method, type)));
        });
        var enter = guard.prepare(annotated.annotation, annotated.method, invocation);
        if (Async.adapter(annotated.method) instanceof ReactiveAdapter adapter) {
            return guardPublisher(adapter, enter, (ProxyMethodInvocation) invocation);
        }
        if (Async.isFuture(annotated.method)) {
            return guardFuture(enter, invocation);
        }
        try (var _ = enter.get().orElse(null)) {
            return invocation.proceed();
        }
    }

    /** The lock is taken on another thread, or this one's next call would count as its holder. */
    private static CompletableFuture<?> guardFuture(Supplier<Optional<Lock>> enter, MethodInvocation invocation) {
        var entering = CompletableFuture.supplyAsync(enter, Async.VIRTUAL);
        CompletableFuture<?> result;
        try {
            ScopedValue.CallableOp<Object, Throwable> body = () -> requireNonNull(invocation.proceed());
            var lock = entering.join();
            result = (CompletableFuture<?>) (lock.isPresent() ? lock.get().asHolder(body) : body.call());
        } catch (Throwable error) {
            result = CompletableFuture.failedFuture(error);
        }
        return Async.endWith(result, _ -> leave(entering));
    }

    private static Object guardPublisher(
            ReactiveAdapter adapter, Supplier<Optional<Lock>> enter, ProxyMethodInvocation invocation) {
        var body = Flux.defer(() -> {
            try {
                return adapter.toPublisher(invocation.invocableClone().proceed());
            } catch (Throwable error) {
                return Flux.error(error);
            }
        });
        return Async.using(
                adapter,
                _ -> CompletableFuture.supplyAsync(enter, Async.VIRTUAL),
                entering -> adapter.isMultiValue()
                        ? Mono.fromFuture(entering, true).thenMany(body)
                        : Mono.fromFuture(entering, true).thenMany(body).singleOrEmpty(),
                (entering, _) -> leave(entering));
    }

    /** After a cancel the lock may still be on its way. */
    private static void leave(CompletableFuture<Optional<Lock>> entering) {
        entering.exceptionally(_ -> Optional.empty()).join().ifPresent(Lock::close);
    }
}
