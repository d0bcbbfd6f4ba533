# One shard for each job of a matrix. Set the repository variable SIM_REPOSITORY to the git URL of
# incident-sim.
name: study
on: workflow_dispatch
permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - run: cargo install --locked --git "$REPOSITORY" --root .
        env:
          REPOSITORY: ${{ vars.SIM_REPOSITORY }}
      - uses: actions/upload-artifact@v4
        with:
          name: sim
          path: bin/sim

  shard:
    needs: build
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [0, 1, 2, 3]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v4
        with:
          name: sim
          path: ${{ runner.temp }}
      - run: |
          chmod +x "$RUNNER_TEMP/sim"
          "$RUNNER_TEMP/sim" run scenario.toml --seeds 10000 --shard "$SHARD/4" --out "shard-$SHARD.json"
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
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: |
          chmod +x sim
          ./sim merge shard-*.json --format markdown >> "$GITHUB_STEP_SUMMARY"
