package cachewall;

import java.lang.reflect.Modifier;
import java.util.Arrays;
import java.util.Collection;
import java.util.Date;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.SortedMap;
import java.util.SortedSet;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * How many objects of each class a value is made of. JSON turns a subclass into its declared class, and a {@code Long} in
 * a {@code Map<String, Object>} into an {@code Integer}; a census before and after shows that.
 */
final class ClassCensus {
    /** As deep as Jackson goes. */
    private static final int MAX_DEPTH = 500;

    private static final Set<String> SERIALIZATION_HOOKS = Set.of("writeReplace", "writeObject", "writeExternal");

    private final Map<Class<?>, Integer> counts = new HashMap<>();
    private final boolean takesOnlyPlain;
    private int depth;

    private ClassCensus(boolean takesOnlyPlain) {
        this.takesOnlyPlain = takesOnlyPlain;
    }

    static ClassCensus of(Object value) {
        var census = new ClassCensus(false);
        census.count(value);
        return census;
    }

    static boolean isPlain(Object value) {
        try {
            new ClassCensus(true).count(value);
            return true;
        } catch (IllegalArgumentException _) {
            return false;
        }
    }

    private static final ClassValue<Boolean> IS_PLAIN = new ClassValue<>() {
        @Override
        protected Boolean computeValue(Class<?> type) {
            return type.isArray()
                    || isJdk(type)
                    || (!Collection.class.isAssignableFrom(type)
                            && !Map.class.isAssignableFrom(type)
                            && Stream.of(type.getDeclaredMethods())
                                    .noneMatch(method -> SERIALIZATION_HOOKS.contains(method.getName()))
                            && get(type.getSuperclass()));
        }
    };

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
        if (value == null) {
            return;
        }
        Text.require(!takesOnlyPlain || IS_PLAIN.get(value.getClass()), "it is not plain");
        Text.require(++depth <= MAX_DEPTH, "it has a cycle, or is nested too deeply");
        switch (value) {
            case SortedSet<?> items -> count(Arrays.asList(items.comparator(), items.toArray()));
            case SortedMap<?, ?> map ->
                count(Arrays.asList(
                        map.comparator(), map.keySet().toArray(), map.values().toArray()));
            case Collection<?> items -> items.forEach(this::count);
            case Map<?, ?> map ->
                count(List.of(map.keySet().toArray(), map.values().toArray()));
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
        depth--;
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
