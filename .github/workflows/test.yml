name: Test

on:
  pull_request:
  push:
    branches: [main]
  workflow_call:

permissions:
  contents: read

jobs:
  ubuntu:
    name: ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {name: local, command: 'scripts/test --coverage -m "not cluster"'}
          - {name: kind, command: SANDLOT_CLUSTER_BACKEND=kind scripts/test}
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # The tests run runsc from several paths, and `unshare` too, so a profile for one program would not do.
      - name: Allow user namespaces
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      # The runner is a service, with no login. The gateways get their cgroups from the user's systemd.
      - name: Start the user's systemd
        run: |
          source scripts/setup/system.sh
          apt_install dbus-user-session
          sudo loginctl enable-linger "$USER"
          sudo systemctl start "user@$UID.service"
      # Ubuntu's chromium only installs a snap. The python runtime is still built from Ubuntu's packages.
      - name: Build the browser runtime from Debian's packages
        run: |
          home=$(mktemp -d)
          echo "SANDLOT_TEST_HOME=$home" >>"$GITHUB_ENV"
          docker build --file images/control-plane/Dockerfile --tag builder .
          docker run --rm --user "$UID:$(id -g)" --env HOME=/tmp --env SANDLOT_HOME=/out --volume "$home:/out" builder \
            python -c 'from sandlot_operator.machines.local.images.runtime import Runtime; Runtime("browser").prepare()'
      - run: ${{ matrix.command }}

  sdk:
    strategy:
      fail-fast: false
      matrix:
        runner: [windows-latest, macos-latest]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install .
      - run: python tests/support/programs/sdk_on_any_system.py
