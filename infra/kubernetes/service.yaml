name: web
out: s3://your-bucket/web
schedule: "0 * * * *"
limit: 100  # files of each snapshot, about 100 GB
dashboard:
  host: 0.0.0.0
  port: 8787
  allow_hosts: [crawlmill, crawlmill.crawlmill, crawlmill.crawlmill.svc, crawlmill.crawlmill.svc.cluster.local]
