# `make serve` reads this file. docs/service.md lists every key. Paths start from this file's folder.
out: runs/service
schedule: "0 3 * * *" # look for a new snapshot at 03:00
timezone: UTC
recipe: llama3
limit: 2 # files of each snapshot, about 1 GB each. A whole one has about 100,000
dedup: incremental # or per_snapshot, as FineWeb does
clean: true # delete a finished run's work files

# since: CC-MAIN-2025-05
# set:
#   language.keep: [en, de]
#   monitor.bands.total: [0.1, 0.5]
# webhook: https://hooks.example.com/...   # better kept out of the file, in CRAWLMILL_WEBHOOK
# train:
#   preset: 124m
#   schedule: "0 6 * * 6"
