package cachewall.spring;

import cachewall.Cachewall;
import java.lang.System.Logger.Level;
import java.lang.reflect.Modifier;
import java.util.function.Supplier;
import org.springframework.aop.framework.ProxyFactory;
import org.springframework.aop.support.AopUtils;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.cache.CacheManager;
import org.springframework.cache.interceptor.AbstractCacheResolver;
import org.springframework.cache.interceptor.BeanFactoryCacheOperationSourceAdvisor;
import org.springframework.cache.interceptor.CacheInterceptor;
import org.springframework.core.PriorityOrdered;
import org.springframework.data.redis.cache.RedisCacheManager;
import org.springframework.transaction.ConfigurableTransactionManager;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.util.function.SingletonSupplier;

/** Puts cachewall into the beans that Spring Boot, or the application, has made. */
final class Installer implements BeanPostProcessor, PriorityOrdered, SmartInitializingSingleton {
    static final System.Logger LOG = System.getLogger("cachewall");

    private final BeanFactory beans;
    private final Supplier<Cachewall> cachewall;
    private final Supplier<Connections> connections;
    private final Supplier<CachewallProperties> properties;
    private volatile boolean hasManager;

    /** Advisors are made very early, so this depends on nothing until it is used. */
    Installer(BeanFactory beans) {
        this.beans = beans;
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
        return bean instanceof RedisCacheManager manager ? protect(manager) : bean;
    }

    private CacheManager protect(RedisCacheManager manager) {
        // A proxy keeps the bean's class if it can, since the application may inject it by that.
        var proxy = new ProxyFactory(manager);
        proxy.setProxyTargetClass(!Modifier.isFinal(manager.getClass().getModifiers()));
        proxy.addAdvice(new CacheManagerAdvice(connections, properties));
        hasManager = true;
        return (CacheManager) proxy.getProxy(manager.getClass().getClassLoader());
    }

    /** This runs even where beans are made lazily. */
    @Override
    public void afterSingletonsInstantiated() {
        properties.get().check(cachewall.get());
        for (var spring : beans.getBeanProvider(CacheInterceptor.class)) {
            // A CachingConfigurer's manager need not be a bean.
            if (spring.getCacheResolver() instanceof AbstractCacheResolver resolver
                    && resolver.getCacheManager() instanceof RedisCacheManager manager
                    && !AopUtils.isAopProxy(manager)) {
                resolver.setCacheManager(protect(manager));
            }
            var managers = beans.getBeanProvider(CacheManager.class).stream()
                    .map(Object::getClass)
                    .toList();
            if (!hasManager) {
                LOG.log(
                        Level.WARNING,
                        "cachewall protects no cache, since none of {0} is a RedisCacheManager: set spring.cache.type=redis, or make yours a bean",
                        managers);
            }
        }
    }
}
