# Merges a nightly run's results and publishes the report.
#
# This is not a job of nightly.yml because a job queued for an offline runner holds up whatever `needs` it for a day
# or more. It starts when that run ends, or else at a deadline, where it cancels the rest and takes what there is.
name: Publish

on:
  workflow_run:
    workflows: [Nightly]
    types: [completed]
  schedule:
    - cron: "17 13 * * *"

permissions: {}

concurrency:
  group: publish

env:
  GH_REPO: ${{ github.repository }}

jobs:
  find:
    # A fork's pull request can bring a workflow that is also called Nightly.
    if: >-
      github.event_name == 'schedule' ||
      (contains(fromJSON('["schedule", "workflow_dispatch"]'), github.event.workflow_run.event) &&
      github.event.workflow_run.head_branch == github.event.repository.default_branch &&
      github.event.workflow_run.conclusion != 'skipped')
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      actions: write
    outputs:
      run: ${{ github.event.workflow_run.id || steps.late.outputs.run }}
    steps:
      - id: late
        name: Cancel a run that is past the deadline
        if: github.event_name == 'schedule'
        shell: bash
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          run=$(gh run list --workflow nightly.yml --event schedule --limit 1 --json databaseId,status \
            --jq '.[] | select(.status != "completed") | .databaseId')
          if [ -n "$run" ]; then
            echo "run=$run" >> "$GITHUB_OUTPUT"
            gh run cancel "$run" || echo "It ended by itself just now."
          fi

  merge:
    needs: find
    if: needs.find.outputs.run
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      actions: read
      contents: read
    outputs:
      diff: ${{ steps.diff.outputs.status }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v7
      - run: uv tool install --python 3.11 .
      - uses: actions/download-artifact@v8
        with:
          run-id: ${{ needs.find.outputs.run }}
          github-token: ${{ github.token }}
          pattern: results-*
          path: arrived
      - name: Restore the last published results
        uses: actions/cache@v5
        with:
          path: published
          key: published-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: published-
      - id: diff
        name: Merge, compare and report
        shell: bash
        run: |
          mapfile -t earlier < <(find reports published -maxdepth 1 -name results.jsonl 2> /dev/null)
          mapfile -t arrived < <(find arrived -maxdepth 2 -name results.jsonl 2> /dev/null)
          guidecheck merge "${earlier[@]}" --out old
          status=0
          if [ "${#arrived[@]}" -gt 0 ]; then
            guidecheck merge "${arrived[@]}" --out new
            guidecheck diff old new --markdown >> "$GITHUB_STEP_SUMMARY" 2>&1 || status=$?
          else
            echo "No runner sent results. The report is unchanged." >> "$GITHUB_STEP_SUMMARY"
          fi
          echo "status=$status" >> "$GITHUB_OUTPUT"
          guidecheck report old "${arrived[@]}" --out site
          rm -rf published
          cp -r site published
      - uses: actions/upload-pages-artifact@v5
        with:
          path: site

  deploy:
    needs: merge
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      id-token: write
      pages: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - id: pages
        uses: actions/deploy-pages@v5

  verdict:
    needs: merge
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    steps:
      - name: Fail on a regression, or if a job failed or never ran
        env:
          DIFF: ${{ needs.merge.outputs.diff }}
          NIGHTLY: ${{ github.event.workflow_run.conclusion || 'past its deadline' }}
        run: |
          echo "The nightly run: $NIGHTLY. guidecheck diff exited with $DIFF (1 is a regression)."
          [ "$NIGHTLY" = success ] && [ "$DIFF" != 1 ]
