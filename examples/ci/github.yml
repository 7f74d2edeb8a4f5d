# Copy to .github/workflows/model.yml, and set the repository and the inputs. See docs/ci.md.
name: model
on:
  pull_request:
  push:
    branches: [main] # pull requests read the caches that this branch saves

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - id: seqport
        uses: your-org/seqport@main # your copy of seqport; pin it to a tag or a commit
        with:
          model: path/to/model
          test-set: test.tsv
          baseline: baseline.json
          production: path/to/production-bundle # or an hf:// address, or a file of its outputs
      - name: Use the bundle that passed
        env:
          BUNDLE: ${{ steps.seqport.outputs.bundle }}
        run: seqport inspect "$BUNDLE"
