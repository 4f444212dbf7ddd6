rule_files: [alerts.yaml]

scrape_configs:
  - job_name: crawlmill  # the rule CrawlmillDown goes by this name
    scrape_interval: 1m
    scrape_timeout: 50s  # each scrape reads the run folders
    authorization:
      credentials_file: dashboard-token  # holds CRAWLMILL_DASHBOARD_TOKEN
    static_configs:
      - targets: ["127.0.0.1:8787"]
