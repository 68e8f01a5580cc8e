package cachewall.spring;

import static java.util.Objects.requireNonNull;

import java.lang.reflect.Method;
import java.time.Duration;
import java.util.Collection;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Stream;
import org.aopalliance.intercept.MethodInvocation;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.config.ConfigurableBeanFactory;
import org.springframework.boot.convert.DurationStyle;
import org.springframework.context.expression.BeanFactoryResolver;
import org.springframework.context.expression.MethodBasedEvaluationContext;
import org.springframework.core.DefaultParameterNameDiscoverer;
import org.springframework.core.ParameterNameDiscoverer;
import org.springframework.expression.Expression;
import org.springframework.expression.spel.standard.SpelExpressionParser;
import org.springframework.expression.spel.support.StandardEvaluationContext;
import org.springframework.util.ObjectUtils;

/** The keys and times that annotations give as text. */
final class Expressions {
    private static final ParameterNameDiscoverer NAMES = new DefaultParameterNameDiscoverer();

    private final ConfigurableBeanFactory beans;
    private final Map<String, Expression> parsed = new ConcurrentHashMap<>();
    private final Map<String, Duration> times = new ConcurrentHashMap<>();
    private final StandardEvaluationContext resolvers = new StandardEvaluationContext();

    Expressions(ConfigurableBeanFactory beans) {
        this.beans = beans;
    }

    /** As in a property, or a placeholder for one. */
    Duration time(String text) {
        return times.computeIfAbsent(
                text, _ -> DurationStyle.detectAndParse(requireNonNull(beans.resolveEmbeddedValue(text))));
    }

    String[] keys(Method method, MethodInvocation invocation, String... expressions) {
        var context = new Arguments(method, invocation);
        resolvers.applyDelegatesTo(context);
        context.setBeanResolver(new BeanFactoryResolver(beans));
        return Stream.of(expressions)
                .flatMap(text -> {
                    var value = parsed.computeIfAbsent(text, new SpelExpressionParser()::parseExpression)
                            .getValue(context);
                    var keys = value instanceof Collection<?> many
                            ? many.toArray()
                            : value != null && value.getClass().isArray()
                                    ? ObjectUtils.toObjectArray(value)
                                    : new @Nullable Object[] {value};
                    return Stream.of(keys)
                            .map(key -> requireNonNull(key, () -> "the key " + text + " is null")
                                    .toString());
                })
                .toArray(String[]::new);
    }

    /** SpEL takes an unknown variable for null, and all callers would share the key {@code order:null}. */
    private static final class Arguments extends MethodBasedEvaluationContext {
        private final Set<String> known = new HashSet<>();

        Arguments(Method method, MethodInvocation invocation) {
            super(requireNonNull(invocation.getThis()), method, invocation.getArguments(), NAMES);
        }

        @Override
        public void setVariable(@Nullable String name, @Nullable Object value) {
            known.add(String.valueOf(name));
            super.setVariable(name, value);
        }

        @Override
        public @Nullable Object lookupVariable(String name) {
            var value = super.lookupVariable(name);
            if (!known.contains(name)) {
                throw new IllegalArgumentException(
                        "the method has no parameter #" + name + ", or was compiled without -parameters");
            }
            return value;
        }
    }
}
