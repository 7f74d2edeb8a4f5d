# Copy to .github/workflows/model.yml, and set the values under `env`.
name: model
on: [pull_request]

env:
  SEQPORT: git+https://example.com/your/copy/of/seqport.git
  MODEL: path/to/model
  TEST_SET: test.tsv
  PRODUCTION: path/to/production-bundle # or a file of its outputs

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - uses: actions/cache@v6 # the eager outputs, which seqport keys by model, data and options
        with:
          path: ~/.cache/seqport
          key: seqport-${{ github.sha }}
          restore-keys: seqport-
      - run: pip install "seqport[cpu,export] @ $SEQPORT"
      - run: seqport export "$MODEL" -o bundle --precision int8
      - name: The bundle matches its checkpoint
        run: seqport eval bundle --tsv "$TEST_SET" --report report/export
      - name: The release is no worse than production
        run: seqport compare "$PRODUCTION" bundle --tsv "$TEST_SET" --report report/release
      - if: always() && hashFiles('report/*/report.md') != ''
        run: cat report/*/report.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: report
          path: report
