# Copy this to .github/workflows/. It shows what a pull request does to the cost, loss and
# throughput of every scenario in scenarios/, and fails if an expectation or a saved report is off.
name: Review scenarios

on:
  pull_request:
    paths: ["scenarios/**", "reports/**"]

permissions:
  contents: read

env:
  # Set this repository variable to the URL of one release, which keeps the reports the same between
  # runs: https://github.com/OWNER/incident-sim/releases/download/v0.1.0
  SIM_RELEASE: ${{ vars.INCIDENT_SIM_RELEASE }}

jobs:
  review:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          # A pull request is checked out as a merge, whose first parent is its base.
          fetch-depth: 2

      - name: Download sim
        working-directory: ${{ runner.temp }}
        run: |
          archive=sim-x86_64-unknown-linux-gnu.tar.gz
          curl --fail --silent --show-error --location --retry 3 --remote-name-all \
            "${SIM_RELEASE:?set the repository variable INCIDENT_SIM_RELEASE}/$archive" \
            "$SIM_RELEASE/$archive.sha256"
          sha256sum --check "$archive.sha256"
          tar -xzf "$archive"
          echo "$PWD/${archive%.tar.gz}" >> "$GITHUB_PATH"

      - name: Put the change in the job summary
        run: |
          git worktree add --detach "$RUNNER_TEMP/base" HEAD^
          mkdir -p "$RUNNER_TEMP/base/scenarios"
          # Exit 1 says only that something changed.
          sim diff "$RUNNER_TEMP/base/scenarios" scenarios --format markdown \
            >> "$GITHUB_STEP_SUMMARY" || test $? -eq 1

      - name: Check the expectations and the saved reports
        if: ${{ !cancelled() }}
        run: sim test scenarios
