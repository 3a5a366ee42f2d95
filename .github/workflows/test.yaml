name: test
on: [push, pull_request]
permissions:
  contents: read

jobs:
  locked:
    name: Lint, types and tests in the locked environment
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: bash .ci/run

  jazzy:
    name: Every test on a full ROS 2 Jazzy
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: docker build --file docker/Dockerfile --tag arl-disentangle .
      - run: docker run --rm --init --network none --shm-size 512m --workdir /opt/arl arl-disentangle python -m pytest
