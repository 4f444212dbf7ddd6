# The service's deployments, for a team with its own Prefect work pool. docs/service.md has the steps.
# Its workers need crawlmill installed, and the config file at the same path.
#
#   CRAWLMILL_WORK_POOL=my-pool CRAWLMILL_CONFIG=/etc/crawlmill/service.yaml prefect deploy --all
name: crawlmill

# The flows come from the installed package, so a worker fetches no code.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: .

definitions:
  common: &common
    name: work-pool
    work_pool:
      name: "{{ $CRAWLMILL_WORK_POOL }}"
    parameters:
      config: "{{ $CRAWLMILL_CONFIG }}"
    concurrency_limit: {limit: 1, collision_strategy: CANCEL_NEW}

deployments:
  - <<: *common
    entrypoint: flows.scheduled.work_pool.curate
    schedules:
      - {cron: "0 3 * * *", timezone: UTC}

  - <<: *common
    entrypoint: flows.scheduled.work_pool.curate_and_train
    schedules:
      - {cron: "0 6 * * *", timezone: UTC, active: false} # turn it on once the config has `train`

  - <<: *common
    entrypoint: flows.scheduled.work_pool.backfill
    concurrency_limit: {limit: 1, collision_strategy: ENQUEUE}
