# One shard for each job of a matrix.
name: study
on: workflow_dispatch
permissions:
  contents: read

env:
  # Set this repository variable to the URL of one release, which keeps the reports the same between
  # runs: https://github.com/OWNER/incident-sim/releases/download/v0.1.0
  SIM_RELEASE: ${{ vars.INCIDENT_SIM_RELEASE }}

jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [0, 1, 2, 3]
    steps:
      - uses: actions/checkout@v5
      - &download
        name: Download sim
        working-directory: ${{ runner.temp }}
        run: |
          archive=sim-x86_64-unknown-linux-gnu.tar.gz
          curl --fail --silent --show-error --location --retry 3 --remote-name-all \
            "${SIM_RELEASE:?set the repository variable INCIDENT_SIM_RELEASE}/$archive" \
            "$SIM_RELEASE/$archive.sha256"
          sha256sum --check "$archive.sha256"
          tar -xzf "$archive"
          echo "$PWD/${archive%.tar.gz}" >> "$GITHUB_PATH"
      - run: sim run scenario.toml --seeds 10000 --shard "$SHARD/4" --out "shard-$SHARD.json"
        env:
          SHARD: ${{ matrix.shard }}
      - uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: shard-${{ matrix.shard }}.json

  merge:
    needs: shard
    runs-on: ubuntu-latest
    steps:
      - *download
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sim merge shard-*.json --format markdown >> "$GITHUB_STEP_SUMMARY"
