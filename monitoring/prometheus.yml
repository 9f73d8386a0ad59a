# Run it on the head node, where Ray lists every node's endpoint:
#   ln -s ~/.ray/auth_token monitoring/ray_token
#   prometheus --config.file=monitoring/prometheus.yml --web.listen-address=127.0.0.1:9090
global:
  scrape_interval: 10s
scrape_configs:
  - job_name: ray
    authorization:
      credentials_file: ray_token  # beside this file
    file_sd_configs:
      - files: [/tmp/ray/prom_metrics_service_discovery.json]
