package cachewall.spring;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;

import cachewall.Codec;
import cachewall.JsonCodec;
import com.fasterxml.jackson.annotation.JsonTypeInfo;
import java.io.ObjectStreamConstants;
import java.lang.reflect.Type;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.cache.support.NullValue;
import org.springframework.core.ResolvableType;
import org.springframework.data.domain.PageImpl;
import org.springframework.data.domain.PageRequest;
import org.springframework.data.domain.Pageable;
import org.springframework.data.domain.Slice;
import org.springframework.data.domain.SliceImpl;
import org.springframework.data.redis.serializer.RedisSerializationContext.SerializationPair;
import org.springframework.data.redis.serializer.RedisSerializer;
import org.springframework.data.redis.util.ByteUtils;
import org.springframework.util.ClassUtils;
import tools.jackson.databind.JavaType;
import tools.jackson.databind.json.JsonMapper;

/** How one cache's values become bytes. */
final class Values {
    private static final JsonMapper MAPPER = JsonCodec.FIELDS
            .rebuild()
            .addMixIn(Slice.class, ByName.class)
            .addMixIn(Pageable.class, ByName.class)
            .registerSubtypes(
                    PageImpl.class,
                    SliceImpl.class,
                    PageRequest.class,
                    Pageable.unpaged().getClass())
            .build();
    /** Around the label that starts a value which was put with no declared type. No JSON has this byte. */
    private static final char LABEL_EDGE = 0;

    private static final byte[] SPRINGS_NULL =
            requireNonNull(RedisSerializer.java().serialize(NullValue.INSTANCE));

    @JsonTypeInfo(use = JsonTypeInfo.Id.SIMPLE_NAME)
    private interface ByName {}

    private final @Nullable Codec<Object> serializer;
    private final Map<JavaType, Codec<Object>> declared = new ConcurrentHashMap<>();
    /** A label picks only among these: the types that this process has itself put here. */
    private final Map<String, Codec<Object>> labelled = new ConcurrentHashMap<>();

    private final @Nullable KnownClasses beyondJson;

    /**
     * @param serializer the application's own, or null for JSON
     * @param isOnlyJson whether to refuse a value that JSON cannot hold, even if it is serializable
     */
    Values(@Nullable SerializationPair<Object> serializer, boolean isOnlyJson) {
        beyondJson = isOnlyJson ? null : new KnownClasses();
        this.serializer = serializer == null ? null : new Serializer(serializer);
        Stream.of("", 0, 0L, 0.0, true).forEach(this::learn);
    }

    static boolean isJavaSerialization(SerializationPair<Object> serializer) {
        try {
            return serializer.write("").getShort() == ObjectStreamConstants.STREAM_MAGIC;
        } catch (RuntimeException _) {
            // It takes only values of one type.
            return false;
        }
    }

    static JavaType typeOf(ResolvableType type) {
        return typeOf(type, Set.of());
    }

    private static JavaType typeOf(ResolvableType type, Set<Type> enclosing) {
        var types = MAPPER.getTypeFactory();
        if (type.isArray()) {
            return types.constructArrayType(typeOf(type.getComponentType(), enclosing));
        }
        // A variable's bound may name the variable.
        var seen = new HashSet<>(enclosing);
        if (!type.hasGenerics() || !seen.add(type.getType())) {
            return types.constructType(type.toClass());
        }
        return types.constructParametricType(
                type.toClass(),
                Stream.of(type.getGenerics())
                        .map(generic -> typeOf(generic, seen))
                        .toArray(JavaType[]::new));
    }

    Codec<Object> declaredAs(JavaType type) {
        return serializer != null
                ? serializer
                : declared.computeIfAbsent(
                        type, _ -> orSerialized(new Declared(JsonCodec.of(MAPPER, type)), type.getRawClass()));
    }

    /** For calls of {@code Cache} itself, which name no type, or at most a raw one. */
    Codec<Object> undeclared(@Nullable Class<?> wanted) {
        return serializer != null ? serializer : orSerialized(new Undeclared(wanted), Object.class);
    }

    private Codec<Object> orSerialized(Codec<Object> json, Class<?> type) {
        return beyondJson == null ? json : new OrSerialized(json, beyondJson, type);
    }

    private String learn(Object value) {
        var type = guessType(value);
        var label = type.toCanonical();
        labelled.computeIfAbsent(label, _ -> new Declared(JsonCodec.of(MAPPER, type)));
        return label;
    }

    /** A wrong guess does no harm: the value then does not survive the codec. */
    private static JavaType guessType(@Nullable Object value) {
        var types = MAPPER.getTypeFactory();
        return switch (value) {
            case null -> types.constructType(Object.class);
            case Set<?> items -> types.constructCollectionType(Set.class, guessItemType(items));
            case Collection<?> items -> types.constructCollectionType(List.class, guessItemType(items));
            case Map<?, ?> map ->
                types.constructMapType(Map.class, guessItemType(map.keySet()), guessItemType(map.values()));
            case Enum<?> constant -> types.constructType(constant.getDeclaringClass());
            default -> types.constructType(value.getClass());
        };
    }

    private static JavaType guessItemType(Collection<?> items) {
        var found = items.stream()
                .filter(Objects::nonNull)
                .map(Values::guessType)
                .distinct()
                .limit(2)
                .toList();
        return found.size() == 1 ? found.getFirst() : guessType(null);
    }

    private static @Nullable String label(byte[] bytes) {
        var text = bytes.length > 0 && bytes[0] == LABEL_EDGE ? new String(bytes, UTF_8) : null;
        return text == null ? null : text.substring(1, text.indexOf(LABEL_EDGE, 1));
    }

    private record Declared(Codec<Object> json) implements Codec<Object> {
        @Override
        public byte[] encode(Object value) {
            try {
                return json.encode(value);
            } catch (RuntimeException cause) {
                throw new IllegalArgumentException(
                        cause.getMessage()
                                + ". Declare a more exact type, or make the value Serializable and leave cachewall's format unset.",
                        cause);
            }
        }

        @Override
        public Object decode(byte[] bytes) {
            var label = label(bytes);
            return json.decode(
                    label == null ? bytes : Arrays.copyOfRange(bytes, label.getBytes(UTF_8).length + 2, bytes.length));
        }
    }

    /** Spring's own cache takes any serializable value, so an application may rely on that. */
    private record OrSerialized(Codec<Object> json, KnownClasses classes, Class<?> type) implements Codec<Object> {
        @Override
        public byte[] encode(Object value) {
            if (JsonCodec.isPlain(value)) {
                try {
                    return json.encode(value);
                } catch (RuntimeException _) {
                    // It is thrown again below, unless the value is serializable.
                }
            }
            return classes.write(value) instanceof byte[] bytes ? bytes : json.encode(value);
        }

        @Override
        public Object decode(byte[] bytes) {
            return KnownClasses.wrote(bytes)
                    ? ClassUtils.resolvePrimitiveIfNecessary(type).cast(requireNonNull(classes.read(bytes)))
                    : json.decode(bytes);
        }
    }

    private final class Undeclared implements Codec<Object> {
        private final @Nullable Class<?> wanted;

        Undeclared(@Nullable Class<?> wanted) {
            this.wanted = wanted;
        }

        @Override
        public byte[] encode(Object value) {
            var label = learn(value);
            var json = new String(requireNonNull(labelled.get(label)).encode(value), UTF_8);
            return (LABEL_EDGE + label + LABEL_EDGE + json).getBytes(UTF_8);
        }

        @Override
        public Object decode(byte[] bytes) {
            var label = label(bytes);
            var known = label == null ? null : labelled.get(label);
            var fitting = declared.keySet().stream()
                    .filter(type -> label == null
                            ? wanted == null || type.isTypeOrSubTypeOf(wanted)
                            : type.toCanonical().equals(label))
                    .toList();
            if (known == null && fitting.size() == 1) {
                known = declaredAs(fitting.getFirst());
            } else if (known == null
                    && wanted != null
                    && wanted != Object.class
                    && wanted.getTypeParameters().length == 0) {
                known = new Declared(JsonCodec.of(MAPPER, wanted));
            }
            return requireNonNull(known, "the value's type is not known").decode(bytes);
        }
    }

    private record Serializer(SerializationPair<Object> pair) implements Codec<Object> {
        @Override
        public byte[] encode(Object value) {
            return ByteUtils.getBytes(pair.write(value));
        }

        @Override
        public Object decode(byte[] bytes) {
            // Spring's own cache stores null so, whatever the serializer. As a miss it becomes an absent mark.
            var value = Arrays.equals(bytes, SPRINGS_NULL) ? null : pair.read(ByteBuffer.wrap(bytes));
            return requireNonNull(value instanceof NullValue ? null : value, "null is no value");
        }
    }
}
