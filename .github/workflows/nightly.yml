# One job for each install, on [self-hosted, cuda] and [self-hosted, rocm]. publish.yml merges what they upload.
# docs/hardware.md says how to enrol a runner.
name: Nightly

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:
    inputs:
      releases:
        description: Releases, separated by spaces
        required: false

permissions:
  contents: read

jobs:
  plan:
    if: github.event_name != 'schedule' || !github.event.repository.fork
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    outputs:
      cells: ${{ steps.list.outputs.cells }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v7
      - run: uv tool install --python 3.11 .
      - id: list
        name: List the jobs
        shell: bash
        env:
          RELEASES: ${{ inputs.releases || vars.NIGHTLY_RELEASES }}
          VENDORS: ${{ vars.NIGHTLY_VENDORS || 'cuda rocm' }}
        run: |
          set -o noglob
          releases=${RELEASES:-$(guidecheck list --json | jq -r '[.cells[].vllm] | unique | join(" ")')}
          chosen=()
          for release in $releases; do
            for vendor in $VENDORS; do
              chosen+=(--select "$release-$vendor-*")
            done
          done
          cells=$(guidecheck list --json --jobs "${chosen[@]}" | jq -c '[.cells[] | {vllm, vendor, select}]')
          echo "cells=$cells" >> "$GITHUB_OUTPUT"

  hardware:
    name: ${{ matrix.cell.vllm }} on ${{ matrix.cell.vendor }}
    needs: plan
    runs-on: [self-hosted, "${{ matrix.cell.vendor }}"]
    timeout-minutes: 240
    strategy:
      fail-fast: false
      matrix:
        cell: ${{ fromJSON(needs.plan.outputs.cells) }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v7
      - run: uv tool install --reinstall --python 3.11 .
      - name: Run the cell
        shell: bash
        env:
          SELECT: ${{ matrix.cell.select }}
          MODEL: ${{ vars.NIGHTLY_MODEL }}
        run: guidecheck run --select "$SELECT" --require hardware --prune --out "$RUNNER_TEMP/results" ${MODEL:+--model "$MODEL"}
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: results-${{ strategy.job-index }}
          path: ${{ runner.temp }}/results
          overwrite: true
          retention-days: 14
