package cachewall.spring;

import cachewall.Cachewall;
import java.util.function.Supplier;
import org.springframework.aop.framework.ProxyFactory;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.cache.interceptor.BeanFactoryCacheOperationSourceAdvisor;
import org.springframework.cache.interceptor.CacheInterceptor;
import org.springframework.core.PriorityOrdered;
import org.springframework.data.redis.cache.RedisCacheManager;
import org.springframework.transaction.ConfigurableTransactionManager;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.util.function.SingletonSupplier;

/** Puts cachewall into the beans that Spring Boot, or the application, has made. */
final class Installer implements BeanPostProcessor, PriorityOrdered {
    private final Supplier<Cachewall> cachewall;
    private final Supplier<Connections> connections;
    private final Supplier<CachewallProperties> properties;

    /** Advisors are made very early, so this depends on nothing until it is used. */
    Installer(BeanFactory beans) {
        cachewall = SingletonSupplier.of(() -> beans.getBean(Cachewall.class));
        connections = SingletonSupplier.of(() -> beans.getBean(Connections.class));
        properties = SingletonSupplier.of(() -> beans.getBean(CachewallProperties.class));
    }

    @Override
    public int getOrder() {
        return LOWEST_PRECEDENCE;
    }

    @Override
    public Object postProcessAfterInitialization(Object bean, String name) {
        if (bean instanceof BeanFactoryCacheOperationSourceAdvisor advisor
                && advisor.getAdvice() instanceof CacheInterceptor spring) {
            advisor.setAdvice(new CacheAdvice(spring, cachewall));
            // Outside the transaction: a hit takes no connection, and a lease is older than the snapshot.
            advisor.setOrder(Math.min(advisor.getOrder(), CachewallAutoConfiguration.CACHE_ORDER));
        }
        if (bean instanceof PlatformTransactionManager && bean instanceof ConfigurableTransactionManager manager) {
            manager.addListener(new SpringTransactions());
        }
        if (bean instanceof RedisCacheManager) {
            // A proxy keeps the bean's class, which the application may inject it by.
            var proxy = new ProxyFactory(bean);
            proxy.setProxyTargetClass(true);
            proxy.addAdvice(new CacheManagerAdvice(connections, properties));
            return proxy.getProxy(bean.getClass().getClassLoader());
        }
        return bean;
    }
}
