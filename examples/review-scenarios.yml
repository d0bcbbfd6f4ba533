# Copy this to .github/workflows/. It shows what a pull request does to the cost, loss and
# throughput of every scenario in scenarios/, and fails if an expectation or a saved report is off.
name: Review scenarios

on:
  pull_request:
    paths: ["scenarios/**", "reports/**"]

permissions:
  contents: read

env:
  # Set these two repository variables. A fixed commit keeps the reports the same between runs.
  SIM_GIT: ${{ vars.INCIDENT_SIM_GIT }}
  SIM_COMMIT: ${{ vars.INCIDENT_SIM_COMMIT }}

jobs:
  review:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          # A pull request is checked out as a merge, whose first parent is its base.
          fetch-depth: 2

      - id: cache
        uses: actions/cache@v4
        with:
          path: ~/.cargo/bin/sim
          key: sim-${{ runner.os }}-${{ runner.arch }}-${{ env.SIM_COMMIT }}

      - name: Install sim
        if: steps.cache.outputs.cache-hit != 'true'
        run: cargo install --locked --git "$SIM_GIT" --rev "$SIM_COMMIT" incident-sim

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
