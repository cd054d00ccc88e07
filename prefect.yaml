# Register these with `prefect deploy --all`. To use a work pool of your own, change its name here.
# Runs work in the folder from which you deploy, and so share its cache with `cope run`.
name: cope
prefect-version: 3.10.0

definitions:
  pool: &pool
    name: cope
    job_variables:
      working_dir: "{{ $PWD }}"

pull:
  - prefect.deployments.steps.set_working_directory:
      directory: .

deployments:
  - name: cope
    entrypoint: cope.flows.study.study
    work_pool: *pool

  - name: cope
    entrypoint: cope.flows.evaluate.evaluate
    work_pool: *pool

  - name: cope
    entrypoint: cope.flows.regress.regress
    parameters: {} # For a study of your own: {study: mine.yaml, notify: slack-webhook/team}
    work_pool: *pool
    schedules:
      - cron: "0 2 * * *"
