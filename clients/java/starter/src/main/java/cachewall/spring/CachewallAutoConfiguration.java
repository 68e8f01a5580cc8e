package cachewall.spring;

import cachewall.Cachewall;
import org.springframework.aop.Advisor;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.config.BeanDefinition;
import org.springframework.beans.factory.config.ConfigurableBeanFactory;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnBooleanProperty;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.boot.health.contributor.Health;
import org.springframework.boot.health.contributor.HealthIndicator;
import org.springframework.cache.CacheManager;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Role;
import org.springframework.core.Ordered;
import org.springframework.core.env.Environment;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.util.function.SingletonSupplier;

/** Sets cachewall up on the application's Redis connection settings. */
@AutoConfiguration
@ConditionalOnBooleanProperty(name = "cachewall.enabled", matchIfMissing = true)
@EnableConfigurationProperties(CachewallProperties.class)
public final class CachewallAutoConfiguration {
    /** Just outside a transaction's advice, with locks and then rate limits outside it. */
    static final int CACHE_ORDER = Ordered.LOWEST_PRECEDENCE - 1;

    @Bean
    static Installer cachewallInstaller(BeanFactory beans) {
        return new Installer(beans);
    }

    @Bean
    @Role(BeanDefinition.ROLE_INFRASTRUCTURE)
    static Advisor cachewallLockAdvisor(ConfigurableBeanFactory beans) {
        return GuardAdvice.forLocks(SingletonSupplier.of(() -> beans.getBean(Cachewall.class)), new Expressions(beans));
    }

    @Bean
    @Role(BeanDefinition.ROLE_INFRASTRUCTURE)
    static Advisor cachewallRateLimitAdvisor(ConfigurableBeanFactory beans) {
        return GuardAdvice.forRateLimits(
                SingletonSupplier.of(() -> beans.getBean(Cachewall.class)), new Expressions(beans));
    }

    @Bean
    Connections cachewallConnections(CachewallProperties properties, Environment environment) {
        return new Connections(properties, environment);
    }

    @Bean(destroyMethod = "")
    Cachewall cachewall(Connections connections, RedisConnectionFactory factory) {
        return connections.to(factory);
    }

    @Bean
    RowCaches rowCaches(Cachewall cachewall, CachewallProperties properties, ObjectProvider<CacheManager> managers) {
        return new RowCaches(cachewall, properties, managers);
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(name = "org.springframework.boot.actuate.health.HealthIndicator")
    static class HealthOnBoot3 {
        @Bean
        org.springframework.boot.actuate.health.HealthIndicator cachewallHealthIndicator(Cachewall cachewall) {
            return () -> {
                var report = HealthReport.of(cachewall);
                return org.springframework.boot.actuate.health.Health.status(report.status())
                        .withDetails(report.details())
                        .build();
            };
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(name = "org.springframework.boot.health.contributor.HealthIndicator")
    static class HealthOnBoot4 {
        @Bean
        HealthIndicator cachewallHealthIndicator(Cachewall cachewall) {
            return () -> {
                var report = HealthReport.of(cachewall);
                return Health.status(report.status())
                        .withDetails(report.details())
                        .build();
            };
        }
    }
}
