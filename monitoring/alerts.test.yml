# For `promtool test rules`. In each case the instance `bad` fires, but not too early, and the others do not.
rule_files:
  - alerts.yml

tests:
  - name: a breaker that stays open, not one that closes at once
    interval: 1m
    input_series:
      - {series: 'cachewall_group_open{instance="bad", group="users"}', values: 0 1x9}
      - {series: 'cachewall_group_open{instance="good", group="users"}', values: 0 1 0x8}
    alert_rule_test:
      - {alertname: CachewallBreakerOpen, eval_time: 1m, exp_alerts: []}
      - alertname: CachewallBreakerOpen
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, group: users}
            exp_annotations:
              summary: "The breaker of group users on bad is open."

  - name: reads that keep failing, not one burst
    interval: 1m
    input_series:
      - {series: 'cachewall_failed_reads_total{instance="bad"}', values: 0+5x10}
      - {series: 'cachewall_failed_reads_total{instance="good"}', values: 0 500x9}
    alert_rule_test:
      - {alertname: CachewallReadsFailing, eval_time: 4m, exp_alerts: []}
      - alertname: CachewallReadsFailing
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations:
              summary: "Loads fail on bad, and readers have no old value."

  - name: a queue that stays, not one that drains
    interval: 1m
    input_series:
      - {series: 'cachewall_group_queued{instance="bad", group="users"}', values: 30x10}
      - {series: 'cachewall_group_queued{instance="good", group="users"}', values: 900 600 300 0x7}
    alert_rule_test:
      - {alertname: CachewallGroupSaturated, eval_time: 4m, exp_alerts: []}
      - alertname: CachewallGroupSaturated
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, group: users}
            exp_annotations:
              summary: "Keys keep queueing for group users on bad."

  - name: a full group that stands still, not a busy or an idle one
    interval: 1m
    input_series:
      - {series: 'cachewall_group_running{instance="bad", group="users"}', values: 20x10}
      - {series: 'cachewall_group_running{instance="good", group="users"}', values: 20x10}
      - {series: 'cachewall_group_running{instance="idle", group="users"}', values: 0x10}
      - {series: 'cachewall_group_max_loads{instance="bad", group="users"}', values: 20x10}
      - {series: 'cachewall_group_max_loads{instance="good", group="users"}', values: 20x10}
      - {series: 'cachewall_group_max_loads{instance="idle", group="users"}', values: 20x10}
      - {series: 'cachewall_group_loads_total{instance="bad", group="users"}', values: 70x10}
      - {series: 'cachewall_group_loads_total{instance="good", group="users"}', values: 70+9x10}
      - {series: 'cachewall_group_loads_total{instance="idle", group="users"}', values: 70x10}
    alert_rule_test:
      - {alertname: CachewallGroupStuck, eval_time: 2m, exp_alerts: []}
      - alertname: CachewallGroupStuck
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, group: users}
            exp_annotations:
              summary: "Group users on bad is full and starts no loads."

  - name: a filter that stays untrusted, not one that catches up
    interval: 1m
    input_series:
      - {series: 'cachewall_filter_bypassed_total{instance="bad"}', values: 0+100x10}
      - {series: 'cachewall_filter_bypassed_total{instance="good"}', values: 0 100 200x8}
    alert_rule_test:
      - {alertname: CachewallFilterUntrusted, eval_time: 4m, exp_alerts: []}
      - alertname: CachewallFilterUntrusted
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: "Reads on bad pass a filter that is missing or not trusted."

  - name: 6% of loads and refreshes, not 4% or an idle node
    interval: 1m
    input_series:
      - {series: 'cachewall_fills_refused_total{instance="bad"}', values: 0+6x15}
      - {series: 'cachewall_fills_refused_total{instance="good"}', values: 0+4x15}
      - {series: 'cachewall_fills_refused_total{instance="idle"}', values: 9x15}
      - {series: 'cachewall_loads_total{instance="bad"}', values: 0+50x15}
      - {series: 'cachewall_loads_total{instance="good"}', values: 0+50x15}
      - {series: 'cachewall_loads_total{instance="idle"}', values: 9x15}
      - {series: 'cachewall_refreshes_total{instance="bad"}', values: 0+50x15}
      - {series: 'cachewall_refreshes_total{instance="good"}', values: 0+50x15}
      - {series: 'cachewall_refreshes_total{instance="idle"}', values: 0x15}
    alert_rule_test:
      - {alertname: CachewallFillsRefused, eval_time: 9m, exp_alerts: []}
      - alertname: CachewallFillsRefused
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: "Over 5% of the loads on bad are not stored."

  - name: 6% of loads and refreshes, not 4% or an idle node
    interval: 1m
    input_series:
      - {series: 'cachewall_leases_expired_total{instance="bad"}', values: 0+6x15}
      - {series: 'cachewall_leases_expired_total{instance="good"}', values: 0+4x15}
      - {series: 'cachewall_leases_expired_total{instance="idle"}', values: 9x15}
      - {series: 'cachewall_loads_total{instance="bad"}', values: 0+50x15}
      - {series: 'cachewall_loads_total{instance="good"}', values: 0+50x15}
      - {series: 'cachewall_loads_total{instance="idle"}', values: 9x15}
      - {series: 'cachewall_refreshes_total{instance="bad"}', values: 0+50x15}
      - {series: 'cachewall_refreshes_total{instance="good"}', values: 0+50x15}
      - {series: 'cachewall_refreshes_total{instance="idle"}', values: 0x15}
    alert_rule_test:
      - {alertname: CachewallLeasesExpiring, eval_time: 9m, exp_alerts: []}
      - alertname: CachewallLeasesExpiring
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: "Over 5% of the loads on bad outlast their lease."

  - name: 2% of the grants, not 0.5% or an idle node
    interval: 1m
    input_series:
      - {series: 'cachewall_locks_expired_total{instance="bad"}', values: 0x4 0+20x10}
      - {series: 'cachewall_locks_expired_total{instance="good"}', values: 0+5x15}
      - {series: 'cachewall_locks_expired_total{instance="idle"}', values: 9x15}
      - {series: 'cachewall_locks_granted_total{instance="bad"}', values: 0+1000x15}
      - {series: 'cachewall_locks_granted_total{instance="good"}', values: 0+1000x15}
      - {series: 'cachewall_locks_granted_total{instance="idle"}', values: 9x15}
    alert_rule_test:
      - {alertname: CachewallLocksExpiring, eval_time: 4m, exp_alerts: []}
      - alertname: CachewallLocksExpiring
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: "Over 1% of the locks on bad run out before they are released."

  - name: one lock set aside, not an old count or a restart
    interval: 1m
    input_series:
      - {series: 'cachewall_locks_set_aside_total{instance="bad"}', values: 0x4 1x5}
      - {series: 'cachewall_locks_set_aside_total{instance="good"}', values: 7x4 0x5}
    alert_rule_test:
      - {alertname: CachewallLocksSetAside, eval_time: 4m, exp_alerts: []}
      - alertname: CachewallLocksSetAside
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations:
              summary: "bad has no memory for its locks, and a failover would lose them."

  - name: over half of maxclients, not under
    interval: 1m
    input_series:
      - {series: 'cachewall_waiters{instance="bad"}', values: 5100x5}
      - {series: 'cachewall_waiters{instance="good"}', values: 4900x5}
      - {series: 'redis_config_maxclients{instance="bad"}', values: 10000x5}
      - {series: 'redis_config_maxclients{instance="good"}', values: 10000x5}
    alert_rule_test:
      - {alertname: CachewallManyWaiters, eval_time: 0m, exp_alerts: []}
      - alertname: CachewallManyWaiters
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: "Blocked clients take over half the connections of bad."

  - name: a target without the series, not one that has them
    interval: 1m
    input_series:
      - {series: 'up{instance="bad", job="cachewall"}', values: 1x10}
      - {series: 'up{instance="good", job="cachewall"}', values: 1x10}
      - {series: 'cachewall_hits_total{instance="good", job="cachewall"}', values: 0x10}
    alert_rule_test:
      - {alertname: CachewallMetricsMissing, eval_time: 4m, exp_alerts: []}
      - alertname: CachewallMetricsMissing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, job: cachewall}
            exp_annotations:
              summary: "bad shows no cachewall series, so no other alert can fire."
