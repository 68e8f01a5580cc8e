package cachewall.spring;

import cachewall.Cachewall;
import cachewall.CachewallException;
import java.util.Map;

/**
 * What the health indicator says. Redis being down is no reason to take an instance out of service, since its reads go on:
 * that is {@code DEGRADED}, which Boot leaves out of the overall status unless it is told otherwise.
 */
record HealthReport(String status, Map<String, Object> details) {
    static HealthReport of(Cachewall cachewall) {
        try {
            var status = cachewall.status();
            var isWell = status.primaries() > 0 && status.down().isEmpty() && status.keptPurges() == 0;
            return new HealthReport(
                    isWell ? "UP" : "DEGRADED",
                    Map.of(
                            "down",
                            status.down(),
                            "keptPurges",
                            status.keptPurges(),
                            "droppedPurges",
                            status.droppedPurges()));
        } catch (CachewallException error) {
            return new HealthReport("DOWN", Map.of("error", String.valueOf(error.getMessage())));
        }
    }
}
