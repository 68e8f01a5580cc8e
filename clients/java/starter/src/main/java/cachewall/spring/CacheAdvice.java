package cachewall.spring;

import static java.util.Objects.requireNonNull;

import cachewall.Cachewall;
import cachewall.Loading;
import java.lang.reflect.AccessibleObject;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Supplier;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.jspecify.annotations.Nullable;
import org.springframework.aop.ProxyMethodInvocation;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.cache.interceptor.CacheInterceptor;
import org.springframework.cache.interceptor.CachePutOperation;
import org.springframework.core.BridgeMethodResolver;
import org.springframework.core.MethodClassKey;
import org.springframework.core.ReactiveAdapter;
import org.springframework.core.ResolvableType;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;
import reactor.util.context.Context;

/** Goes around Spring's cache interceptor, and gives each call a {@link CachedCall}. */
final class CacheAdvice implements MethodInterceptor {
    private final CacheInterceptor spring;
    private final Supplier<Cachewall> cachewall;
    private final Map<MethodClassKey, CachedCall.Signature> signatures = new ConcurrentHashMap<>();

    CacheAdvice(CacheInterceptor spring, Supplier<Cachewall> cachewall) {
        this.spring = spring;
        this.cachewall = cachewall;
    }

    @Override
    public @Nullable Object invoke(MethodInvocation invocation) throws Throwable {
        var method = invocation.getMethod();
        var bean = requireNonNull(invocation.getThis());
        var signature =
                signatures.computeIfAbsent(new MethodClassKey(method, bean.getClass()), _ -> describe(method, bean));
        var call = new CachedCall(signature, spring.getErrorHandler());
        var adapter = signature.isAsync() ? Async.adapter(method) : null;
        if (adapter == null) {
            call.startFor(call.loading());
        }
        Object result;
        try {
            result = call.runSpring(() -> spring.invoke(new Body(invocation, call, adapter)));
        } catch (Throwable error) {
            var stale = signature.isAsync() ? null : staleValue(call, error);
            try {
                end(call, error);
            } catch (RuntimeException also) {
                error.addSuppressed(also);
            }
            if (stale == null) {
                throw error;
            }
            return method.getReturnType() == Optional.class ? Optional.of(stale) : stale;
        }
        if (result != null && signature.isAsync()) {
            return adapter == null ? endLater(call, (CompletableFuture<?>) result) : endLater(call, adapter, result);
        }
        call.end(null);
        return result;
    }

    private CompletableFuture<?> endLater(CachedCall call, CompletableFuture<?> result) {
        var failure = new AtomicReference<@Nullable Throwable>();
        var served = result.<Object>thenApply(value -> value).exceptionallyCompose(error -> {
            failure.set(error);
            var stale = staleValue(call, error);
            return stale == null ? CompletableFuture.failedFuture(error) : CompletableFuture.completedFuture(stale);
        });
        return Async.endWith(served, _ -> end(call, failure.get()));
    }

    private Object endLater(CachedCall call, ReactiveAdapter adapter, Object result) {
        return Async.using(
                adapter,
                context -> {
                    call.startFor(context.<Loading>getOrEmpty(Loading.class).orElse(call.loading()));
                    return new AtomicReference<@Nullable Throwable>();
                },
                failure -> {
                    if (adapter.isMultiValue()) {
                        return Flux.from(adapter.toPublisher(result)).doOnError(failure::set);
                    }
                    return Mono.from(adapter.toPublisher(result))
                            .doOnError(failure::set)
                            .onErrorResume(error ->
                                    Mono.justOrEmpty(staleValue(call, error)).switchIfEmpty(Mono.error(error)));
                },
                (failure, _) -> end(call, failure.get()));
    }

    private @Nullable Object staleValue(CachedCall call, Throwable error) {
        return cachewall.get().isOutage(error) ? call.staleValue() : null;
    }

    private void end(CachedCall call, @Nullable Throwable error) {
        call.end(error != null && cachewall.get().isOutage(error) ? error : null);
    }

    private CachedCall.Signature describe(Method method, Object bean) {
        var target = AopProxyUtils.ultimateTargetClass(bean);
        // A Spring Data repository is a proxy, and the class behind it does not know the entity's type.
        var implementation = Proxy.isProxyClass(bean.getClass())
                ? method
                : BridgeMethodResolver.getMostSpecificMethod(method, target);
        var type = ResolvableType.forMethodReturnType(implementation, bean.getClass());
        var adapter = Async.adapter(method);
        var isAsync = adapter != null || Async.isFuture(method);
        if (adapter != null && adapter.isMultiValue()) {
            type = ResolvableType.forClassWithGenerics(List.class, type.getGeneric());
        } else if (isAsync || type.toClass() == Optional.class) {
            type = type.getGeneric();
        }
        var operations = requireNonNull(spring.getCacheOperationSource()).getCacheOperations(method, target);
        var hasPuts = operations != null && operations.stream().anyMatch(CachePutOperation.class::isInstance);
        return new CachedCall.Signature(
                Values.typeOf(type), isAsync, CompletionStage.class.isAssignableFrom(method.getReturnType()), hasPuts);
    }

    /** The method as Spring's interceptor sees it. */
    private record Body(
            MethodInvocation invocation,
            CachedCall call,
            @Nullable ReactiveAdapter adapter) implements MethodInvocation {
        @Override
        public @Nullable Object proceed() throws Throwable {
            // An error handler that swallows the cache's errors must not undo the cap and the breaker.
            if (call.refusal() instanceof RuntimeException refusal) {
                if (!call.signature.isAsync()) {
                    throw refusal;
                }
                return adapter == null
                        ? CompletableFuture.failedFuture(refusal)
                        : adapter.fromPublisher(Mono.error(refusal));
            }
            // A publisher that is retried runs it again, and a used invocation would skip the transaction's advice.
            var fresh = adapter != null && invocation instanceof ProxyMethodInvocation proxied
                    ? proxied.invocableClone()
                    : invocation;
            var result = call.runMethod(fresh::proceed);
            var inside = Context.of(Loading.class, call.loading());
            return switch (result) {
                case Mono<?> mono -> mono.contextWrite(inside);
                case Flux<?> flux -> flux.contextWrite(inside);
                case null, default -> result;
            };
        }

        @Override
        public Method getMethod() {
            return invocation.getMethod();
        }

        @Override
        public Object[] getArguments() {
            return invocation.getArguments();
        }

        @Override
        public @Nullable Object getThis() {
            return invocation.getThis();
        }

        @Override
        public AccessibleObject getStaticPart() {
            return invocation.getStaticPart();
        }
    }
}
