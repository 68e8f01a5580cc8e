package cachewall.spring;

import cachewall.Cachewall;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Stream;
import org.springframework.beans.factory.DisposableBean;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.context.SmartLifecycle;
import org.springframework.core.env.Environment;
import org.springframework.dao.DataAccessResourceFailureException;
import org.springframework.dao.QueryTimeoutException;
import org.springframework.dao.RecoverableDataAccessException;
import org.springframework.dao.TransientDataAccessResourceException;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.transaction.CannotCreateTransactionException;
import org.springframework.transaction.TransactionTimedOutException;

/** A {@link Cachewall} for each Redis that the application's cache managers use. */
final class Connections implements SmartLifecycle, DisposableBean {
    private static final List<Class<? extends Throwable>> SPRING_OUTAGES = List.of(
            DataAccessResourceFailureException.class,
            TransientDataAccessResourceException.class,
            RecoverableDataAccessException.class,
            QueryTimeoutException.class,
            CannotCreateTransactionException.class,
            TransactionTimedOutException.class);

    private final CachewallProperties properties;
    private final Duration timeout;
    private final Map<RedisConnectionFactory, Cachewall> opened = new ConcurrentHashMap<>();
    private volatile boolean isRunning;

    Connections(CachewallProperties properties, Environment environment) {
        this.properties = properties;
        var springs = Binder.get(environment)
                .bind("spring.data.redis.timeout", Duration.class)
                .orElse(Duration.ZERO);
        timeout = Objects.requireNonNullElse(
                properties.timeout(), springs.isPositive() ? springs : Duration.ofSeconds(1));
    }

    Cachewall to(RedisConnectionFactory factory) {
        return opened.computeIfAbsent(factory, this::open);
    }

    private Cachewall open(RedisConnectionFactory factory) {
        if (!(factory instanceof LettuceConnectionFactory lettuce)) {
            throw new IllegalStateException("cachewall needs a LettuceConnectionFactory, not a "
                    + factory.getClass().getName());
        }
        var outages = Stream.concat(SPRING_OUTAGES.stream(), properties.outageExceptions().stream())
                .toList();
        // The factory makes a new client each time that it is started.
        var builder = Cachewall.builder(lettuce::getRequiredNativeClient)
                .timeout(timeout)
                .maxWait(properties.maxWait())
                .settle(properties.settle())
                .maxRefreshes(properties.maxRefreshes())
                .maxKeptPurges(properties.maxKeptPurges())
                .outagesInclude(error -> outages.stream().anyMatch(type -> type.isInstance(error)))
                .transactions(new SpringTransactions());
        Optional.ofNullable(properties.outageLoads()).ifPresent(builder::outageLoads);
        return builder.build();
    }

    /** Stops just before the connection factory does. */
    @Override
    public int getPhase() {
        return 1;
    }

    @Override
    public void start() {
        isRunning = true;
    }

    @Override
    public void stop() {
        opened.values().forEach(Cachewall::drain);
        isRunning = false;
    }

    @Override
    public boolean isRunning() {
        return isRunning;
    }

    @Override
    public void destroy() {
        opened.values().forEach(Cachewall::close);
    }
}
