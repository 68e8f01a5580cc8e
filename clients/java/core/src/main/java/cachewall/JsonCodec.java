package cachewall;

import static java.util.Objects.requireNonNull;

import com.fasterxml.jackson.annotation.JsonAutoDetect.Visibility;
import com.fasterxml.jackson.annotation.JsonTypeInfo;
import java.lang.reflect.Type;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;
import org.objenesis.ObjenesisStd;
import tools.jackson.databind.BeanDescription;
import tools.jackson.databind.DeserializationConfig;
import tools.jackson.databind.DeserializationContext;
import tools.jackson.databind.DeserializationFeature;
import tools.jackson.databind.JavaType;
import tools.jackson.databind.MapperFeature;
import tools.jackson.databind.ObjectReader;
import tools.jackson.databind.ObjectWriter;
import tools.jackson.databind.cfg.DateTimeFeature;
import tools.jackson.databind.cfg.EnumFeature;
import tools.jackson.databind.cfg.MapperConfig;
import tools.jackson.databind.deser.ValueInstantiator;
import tools.jackson.databind.introspect.Annotated;
import tools.jackson.databind.introspect.AnnotatedClass;
import tools.jackson.databind.introspect.JacksonAnnotationIntrospector;
import tools.jackson.databind.introspect.NopAnnotationIntrospector;
import tools.jackson.databind.json.JsonMapper;
import tools.jackson.databind.jsontype.NamedType;
import tools.jackson.databind.module.SimpleModule;
import tools.jackson.databind.module.SimpleValueInstantiators;

/** JSON that decodes to a declared type, and never to a class that the stored text names. */
public final class JsonCodec<V> implements Codec<V> {
    /**
     * Stores what Java's serialization would: the fields. Annotations meant for an API's JSON, which hide or round fields,
     * are ignored. Those that list a type's subtypes by name apply.
     */
    public static final JsonMapper FIELDS = JsonMapper.builder()
            .annotationIntrospector(new OnlyNamedSubtypes())
            .changeDefaultVisibility(all -> all.with(Visibility.NONE).withFieldVisibility(Visibility.ANY))
            .addModule(new SimpleModule()
                    .addAbstractTypeMapping(Set.class, LinkedHashSet.class)
                    .setValueInstantiators(new WithoutConstructors()))
            .enable(MapperFeature.ALLOW_FINAL_FIELDS_AS_MUTATORS)
            .enable(DateTimeFeature.WRITE_DATES_WITH_ZONE_ID)
            .disable(DateTimeFeature.ADJUST_DATES_TO_CONTEXT_TIME_ZONE)
            .disable(EnumFeature.WRITE_ENUMS_USING_TO_STRING, EnumFeature.READ_ENUMS_USING_TO_STRING)
            .disable(DeserializationFeature.ACCEPT_FLOAT_AS_INT)
            .build();

    private final ObjectReader reader;
    private final ObjectWriter writer;

    private JsonCodec(JsonMapper mapper, JavaType type) {
        reader = mapper.readerFor(type);
        writer = mapper.writerFor(type);
    }

    public static <V> Codec<V> of(JsonMapper mapper, Type type) {
        return new JsonCodec<>(mapper, mapper.constructType(type));
    }

    /**
     * Whether the value is only fields and the JDK's types, with no cycle. It does not look into other collections, or
     * objects that serialize themselves: those of an ORM would run queries.
     */
    public static boolean isPlain(Object value) {
        return ClassCensus.isPlain(value);
    }

    /** It does not trust {@code equals}, which for an entity compares only ids. */
    @Override
    public byte[] encode(V value) {
        var before = ClassCensus.of(value);
        var bytes = writer.writeValueAsBytes(value);
        var lost = before.without(ClassCensus.of(decode(bytes)));
        if (!lost.isEmpty()) {
            throw new IllegalArgumentException(lost + " would come back as something else from "
                    + reader.getValueType().toCanonical());
        }
        return bytes;
    }

    @Override
    public V decode(byte[] bytes) {
        return requireNonNull(reader.readValue(bytes), "null is no value");
    }

    private static final class OnlyNamedSubtypes extends NopAnnotationIntrospector {
        private static final JsonTypeInfo.Value BY_NAME =
                JsonTypeInfo.Value.from(Named.class.getAnnotation(JsonTypeInfo.class));

        @JsonTypeInfo(use = JsonTypeInfo.Id.SIMPLE_NAME, include = JsonTypeInfo.As.WRAPPER_OBJECT)
        private interface Named {}

        private final JacksonAnnotationIntrospector annotations = new JacksonAnnotationIntrospector();

        @Override
        public JsonTypeInfo.@Nullable Value findPolymorphicTypeInfo(MapperConfig<?> config, Annotated element) {
            var info = annotations.findPolymorphicTypeInfo(config, element);
            var isSealed = element instanceof AnnotatedClass
                    && element.getRawType().isSealed()
                    && !element.getRawType().isEnum()
                    && !ClassCensus.isJdk(element.getRawType());
            var isByName = info != null
                    && Set.of(JsonTypeInfo.Id.NAME, JsonTypeInfo.Id.SIMPLE_NAME, JsonTypeInfo.Id.DEDUCTION)
                            .contains(info.getIdType());
            return isByName || isSealed ? BY_NAME : null;
        }

        @Override
        public @Nullable List<NamedType> findSubtypes(MapperConfig<?> config, Annotated element) {
            return annotations.findSubtypes(config, element);
        }
    }

    /** Makes an object that has no constructor without arguments, so that its fields can be set. */
    private static final class WithoutConstructors extends SimpleValueInstantiators {
        @Override
        public ValueInstantiator modifyValueInstantiator(
                DeserializationConfig config, BeanDescription.Supplier bean, ValueInstantiator usual) {
            var type = bean.getType();
            if (usual.canCreateUsingDefault()
                    || type.isRecordType()
                    || type.isAbstract()
                    || ClassCensus.isJdk(type.getRawClass())) {
                return usual;
            }
            var maker = new ObjenesisStd(false).getInstantiatorOf(type.getRawClass());
            return new ValueInstantiator.Base(type) {
                @Override
                public boolean canCreateUsingDefault() {
                    return true;
                }

                @Override
                public Object createUsingDefault(DeserializationContext context) {
                    return maker.newInstance();
                }
            };
        }
    }
}
