# docs/operations.md says what to do about each. The windows need a scrape at least every minute.
groups:
  - name: cachewall
    rules:
      - alert: CachewallBreakerOpen
        expr: cachewall_group_open == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The breaker of group {{ $labels.group }} on {{ $labels.instance }} is open."

      - alert: CachewallReadsFailing
        expr: rate(cachewall_failed_reads_total[2m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Loads fail on {{ $labels.instance }}, and readers have no old value."

      - alert: CachewallGroupSaturated
        expr: cachewall_group_queued > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Keys keep queueing for group {{ $labels.group }} on {{ $labels.instance }}."

      - alert: CachewallGroupStuck
        expr: >
          cachewall_group_running >= cachewall_group_max_loads
          and rate(cachewall_group_loads_total[2m]) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "Group {{ $labels.group }} on {{ $labels.instance }} is full and starts no loads."

      - alert: CachewallFilterUntrusted
        expr: rate(cachewall_filter_bypassed_total[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Reads on {{ $labels.instance }} pass a filter that is missing or not trusted."

      - alert: CachewallFillsRefused
        expr: >
          rate(cachewall_fills_refused_total[5m])
          > 0.05 * (rate(cachewall_loads_total[5m]) + rate(cachewall_refreshes_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the loads on {{ $labels.instance }} are not stored."

      - alert: CachewallLeasesExpiring
        expr: >
          rate(cachewall_leases_expired_total[5m])
          > 0.05 * (rate(cachewall_loads_total[5m]) + rate(cachewall_refreshes_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the loads on {{ $labels.instance }} outlast their lease."

      - alert: CachewallLocksExpiring
        expr: rate(cachewall_locks_expired_total[10m]) > 0.01 * rate(cachewall_locks_granted_total[10m])
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the locks on {{ $labels.instance }} run out before they are released."

      - alert: CachewallLocksSetAside
        expr: rate(cachewall_locks_set_aside_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no memory for its locks, and a failover would lose them."

      - alert: CachewallManyWaiters
        expr: cachewall_waiters > 0.5 * redis_config_maxclients
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Blocked clients take over half the connections of {{ $labels.instance }}."

      - alert: CachewallMetricsMissing
        expr: up{job="cachewall"} unless cachewall_hits_total
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} shows no cachewall series, so no other alert can fire."
