package cachewall;

import java.lang.reflect.Modifier;
import java.util.Arrays;
import java.util.Collection;
import java.util.Date;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * How many objects of each class a value is made of. JSON turns a subclass into its declared class, and a {@code Long} in
 * a {@code Map<String, Object>} into an {@code Integer}; a census before and after shows that.
 */
final class ClassCensus {
    private final Map<Class<?>, Integer> counts = new HashMap<>();

    static ClassCensus of(Object value) {
        var census = new ClassCensus();
        census.count(value);
        return census;
    }

    static boolean isJdk(Class<?> type) {
        return type.getPackageName().startsWith("java.");
    }

    /** The names of the classes that the other has fewer of. */
    List<String> without(ClassCensus other) {
        var lost = counts.keySet().stream()
                .filter(type -> counts.getOrDefault(type, 0) > other.counts.getOrDefault(type, 0));
        return lost.map(Class::getName).sorted().toList();
    }

    private void count(@Nullable Object value) {
        switch (value) {
            case null -> {}
            case Collection<?> items -> items.forEach(this::count);
            case Map<?, ?> map -> count(List.of(map.keySet(), map.values()));
            case Object[] items -> count(Arrays.asList(items));
            case Optional<?> optional -> count(optional.orElse(null));
            // JDBC puts its own subclasses into fields of this type.
            case Date _ -> counts.merge(Date.class, 1, Integer::sum);
            default -> {
                counts.merge(value.getClass(), 1, Integer::sum);
                if (!(value instanceof Enum)) {
                    countFields(value, value.getClass());
                }
            }
        }
    }

    private void countFields(Object value, Class<?> type) {
        if (isJdk(type)) {
            return;
        }
        for (var field : type.getDeclaredFields()) {
            var isStored = (field.getModifiers() & (Modifier.STATIC | Modifier.TRANSIENT)) == 0 && !field.isSynthetic();
            if (isStored && field.trySetAccessible()) {
                try {
                    count(field.get(value));
                } catch (IllegalAccessException impossible) {
                    throw new IllegalStateException(impossible);
                }
            }
        }
        countFields(value, type.getSuperclass());
    }
}
