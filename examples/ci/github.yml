# Copy to .github/workflows/model.yml, and set the three values under `env`.
name: model
on: [pull_request]

env:
  SEQPORT: git+https://example.com/your/copy/of/seqport.git
  MODEL: path/to/model
  TEST_SET: --source test.src --reference test.ref --baseline baseline.json

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/cache@v4 # the eager outputs, which seqport keys by model, data and options
        with:
          path: ~/.cache/seqport
          key: seqport-${{ github.sha }}
          restore-keys: seqport-
      - run: pip install "seqport[cpu,export] @ $SEQPORT"
      - run: seqport export "$MODEL" -o bundle --precision int8
      - run: |
          # shellcheck disable=SC2086
          seqport eval bundle $TEST_SET --report report
      - if: always() && hashFiles('report/report.md') != ''
        run: cat report/report.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: report
          path: report
