name: web
out: s3://crawlmill/web
schedule: "0 * * * *"
limit: 2  # files of each snapshot, about 2 GB
dashboard:
  host: 0.0.0.0  # of the container; Compose publishes it on loopback
  port: 8787
  allow_hosts: [crawlmill]
