# Register these with `prefect deploy --all`.
name: cope
prefect-version: 3.10.0

pull: []

deployments:
  - name: cope
    entrypoint: cope.flows.study.study
    description: A simulation study.
    work_pool:
      name: cope
