# A whole configuration. To add cachewall to your own, copy the rule file's line and the job.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: cachewall
    static_configs:
      # One exporter for each node, replicas too.
      - targets: ["localhost:9121"]
    # Turns redis_script_values{key="cachewall_group_open:users"} into cachewall_group_open{group="users"}.
    metric_relabel_configs:
      - source_labels: [__name__, key]
        regex: redis_script_values;cachewall_\w+:(.*)
        target_label: group
      - source_labels: [__name__, key]
        regex: redis_script_values;(cachewall_\w+)(:.*)?
        target_label: __name__
      - source_labels: [__name__]
        regex: cachewall_.*
        target_label: key
        replacement: ""
      # Newer exporters add the script's path.
      - source_labels: [__name__]
        regex: cachewall_.*
        target_label: filename
        replacement: ""
