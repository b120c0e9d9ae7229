version: 2

build:
  os: ubuntu-24.04
  tools:
    python: "3.12"
  jobs:
    build:
      html:
        # The tutorials are stored with their outputs, and .ci/run checks that they still run.
        - python -m sphinx -W -D nb_execution_mode=off docs $READTHEDOCS_OUTPUT/html

sphinx:
  configuration: docs/conf.py

python:
  install:
    - method: pip
      path: .
      extra_requirements: [docs]
