package cachewall.spring;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.io.ObjectStreamClass;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/**
 * Java's serialization, which reads only the classes that this process has itself written to the cache. A value with
 * another class is a miss, and loading it teaches the process its classes.
 */
final class KnownClasses {
    /** Starts neither JSON, nor a label, nor a value of Spring's own cache. */
    private static final byte MARK = 1;

    private final Map<String, Class<?>> known = new ConcurrentHashMap<>();

    static boolean wrote(byte[] bytes) {
        return bytes.length > 0 && bytes[0] == MARK;
    }

    /** Null if the value is not serializable. */
    byte @Nullable [] write(Object value) {
        var bytes = new ByteArrayOutputStream();
        bytes.write(MARK);
        try (var output = new ObjectOutputStream(bytes) {
            @Override
            protected void annotateClass(Class<?> type) {
                known.put(type.getName(), type);
            }
        }) {
            output.writeObject(value);
        } catch (IOException _) {
            return null;
        }
        return bytes.toByteArray();
    }

    Object read(byte[] bytes) {
        try (var input = new ObjectInputStream(new ByteArrayInputStream(bytes, 1, bytes.length - 1)) {
            @Override
            protected Class<?> resolveClass(ObjectStreamClass stored) {
                if (known.get(stored.getName()) instanceof Class<?> type) {
                    return type;
                }
                // After a ClassNotFoundException the stream would read on, and might leave a field out.
                throw new IllegalArgumentException("the value has a class that is not known");
            }

            @Override
            protected Class<?> resolveProxyClass(String[] interfaces) {
                throw new IllegalArgumentException("the value has a dynamic proxy");
            }
        }) {
            return input.readObject();
        } catch (IOException | ClassNotFoundException error) {
            throw new IllegalArgumentException(error);
        }
    }
}
