name: seqport
description: Export a model to a bundle, gate it, compare it with production, and upload it.

inputs:
  model:
    description: A checkpoint file, a folder, a Hugging Face id, or my_model.py:build.
    required: true
  precision:
    description: int8, fp32 or fp16.
    default: int8
  test-set:
    description: A .tsv, .csv or .jsonl table. Or else give source and references.
  source:
    description: A file with one segment on each line.
  references:
    description: The source's reference files, one path on each line.
  baseline:
    description: A committed baseline, from which the scores must not drop.
  production:
    description: A bundle, an hf:// address or a file of outputs. If empty, compare is skipped.
  history:
    description: A file to which eval and compare each append a JSON line.
  export-args:
    description: More arguments for seqport export. Quotes group words, and nothing is expanded.
  eval-args:
    description: Likewise for seqport eval.
  compare-args:
    description: Likewise for seqport compare.
  install-args:
    description: Likewise for uv pip install, such as packages that a custom model imports.
  torch-backend:
    description: uv's --torch-backend. With none, torch comes from the usual package index.
    default: cpu
  python-version:
    description: The Python of seqport's own environment.
    default: "3.11"
  artifact-name:
    description: The bundle's artifact. The reports' has -report added. It must be new in the run.
    default: bundle

outputs:
  bundle:
    description: The bundle's folder. Empty unless every gate passed.
    value: ${{ steps.results.outputs.bundle }}
  bundle-sha256:
    description: The SHA-256 of the bundle's manifest.json. Empty unless every gate passed.
    value: ${{ steps.results.outputs.bundle-sha256 }}
  report:
    description: The folder of the reports.
    value: ${{ steps.results.outputs.report }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v7
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    - id: prepare
      name: Choose the folders and the caches' keys
      shell: bash
      env:
        CHECKOUT: ${{ github.action_path }}
        PACKAGES: ${{ steps.python.outputs.python-version }} ${{ inputs.torch-backend }} ${{ inputs.install-args }}
        MODEL: ${{ inputs.model }}
      # The models' key holds the month, so that old revisions do not pile up.
      run: |
        packages=$(cat "$CHECKOUT/constraints.txt" - <<<"$PACKAGES" | sha256sum)
        model=$(sha256sum <<<"$MODEL")
        mkdir -p "$RUNNER_TEMP"/seqport-cache/{packages,models}
        {
          echo "folder=$(mktemp -d "$RUNNER_TEMP/seqport.XXXXXX")"
          echo "cache=$RUNNER_TEMP/seqport-cache"
          echo "packages-key=seqport-packages-$RUNNER_OS-$RUNNER_ARCH-${packages:0:16}"
          echo "models-key=seqport-models-$(date +%Y-%m)-${model:0:16}-"
        } >>"$GITHUB_OUTPUT"

    # Restoring and saving are separate steps, since actions/cache saves nothing from a failed job.
    - id: packages
      uses: actions/cache/restore@v6
      with:
        path: ${{ steps.prepare.outputs.cache }}/packages
        key: ${{ steps.prepare.outputs.packages-key }}

    - id: install
      name: Install seqport and its kernels
      shell: bash
      env:
        CHECKOUT: ${{ github.action_path }}
        FOLDER: ${{ steps.prepare.outputs.folder }}
        GATE_CACHE: ${{ steps.prepare.outputs.cache }}
        GATE_PYTHON: ${{ steps.python.outputs.python-path }}
        GATE_TORCH_BACKEND: ${{ inputs.torch-backend }}
        GATE_INSTALL_ARGS: ${{ inputs.install-args }}
      run: |
        bash "$CHECKOUT/tools/ci.sh" install "$FOLDER"
        echo "$FOLDER/bin" >>"$GITHUB_PATH"

    - if: steps.packages.outputs.cache-hit != 'true'
      uses: actions/cache/save@v6
      with:
        path: ${{ steps.prepare.outputs.cache }}/packages
        key: ${{ steps.prepare.outputs.packages-key }}

    - id: models
      uses: actions/cache/restore@v6
      with:
        path: ${{ steps.prepare.outputs.cache }}/models
        key: ${{ steps.prepare.outputs.models-key }}
        restore-keys: ${{ steps.prepare.outputs.models-key }}

    - id: gate
      name: Export, gate and compare
      shell: bash
      env:
        CHECKOUT: ${{ github.action_path }}
        FOLDER: ${{ steps.prepare.outputs.folder }}/gate
        GATE_CACHE: ${{ steps.prepare.outputs.cache }}
        GATE_MODEL: ${{ inputs.model }}
        GATE_PRECISION: ${{ inputs.precision }}
        GATE_TEST_SET: ${{ inputs.test-set }}
        GATE_SOURCE: ${{ inputs.source }}
        GATE_REFERENCES: ${{ inputs.references }}
        GATE_BASELINE: ${{ inputs.baseline }}
        GATE_PRODUCTION: ${{ inputs.production }}
        GATE_HISTORY: ${{ inputs.history }}
        GATE_EXPORT_ARGS: ${{ inputs.export-args }}
        GATE_EVAL_ARGS: ${{ inputs.eval-args }}
        GATE_COMPARE_ARGS: ${{ inputs.compare-args }}
      run: bash "$CHECKOUT/tools/ci.sh" gate "$FOLDER"

    - id: results
      name: Write the summary and the outputs
      if: ${{ !cancelled() && steps.gate.outcome != 'skipped' }}
      shell: bash
      env:
        FOLDER: ${{ steps.prepare.outputs.folder }}/gate
        MODELS: ${{ steps.prepare.outputs.cache }}/models
        MODELS_KEY: ${{ steps.prepare.outputs.models-key }}
      # Cached files are named by their hashes, so the key changes only when there is more to save.
      run: |
        cat "$FOLDER/report/summary.md" >>"$GITHUB_STEP_SUMMARY"
        files=$(find "$MODELS" -type f -printf '%P\n' | sort | sha256sum)
        {
          echo "report=$FOLDER/report"
          echo "models-key=$MODELS_KEY${files:0:16}"
          if [[ -d $FOLDER/bundle ]]; then
            echo "bundle=$FOLDER/bundle"
            echo "bundle-sha256=$(<"$FOLDER/bundle.sha256")"
          fi
        } >>"$GITHUB_OUTPUT"

    - if: ${{ !cancelled() && steps.results.outcome == 'success' }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact-name }}-report
        path: ${{ steps.results.outputs.report }}
        if-no-files-found: error

    - if: steps.gate.outcome == 'success'
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact-name }}
        path: ${{ steps.results.outputs.bundle }}
        if-no-files-found: error

    - if: ${{ !cancelled() && steps.results.outcome == 'success' && steps.results.outputs.models-key != steps.models.outputs.cache-matched-key }}
      uses: actions/cache/save@v6
      with:
        path: ${{ steps.prepare.outputs.cache }}/models
        key: ${{ steps.results.outputs.models-key }}
