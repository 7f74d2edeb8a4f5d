# Builds what a release would publish, and tests it on each system. It publishes nothing.
name: dist
on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  ORT_DISABLE_TELEMETRY: "1"

defaults:
  run:
    shell: bash

jobs:
  dist:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: sudo apt-get update && sudo apt-get install -y libjna-java
      - run: make dist kernels
      - run: .venv/bin/python -m pytest -q -m full tests/full/test_dist.py
      - uses: actions/upload-artifact@v7
        with:
          name: dist
          path: dist

  each-system:
    needs: dist
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - run: git config --global core.autocrlf false # bundles are held to their checksums
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v7
        with:
          name: dist
          path: dist
      - name: Build and test the kernels' wheel
        run: pipx run cibuildwheel==4.4.0 kernels --output-dir wheelhouse
      - name: Export, gate and translate, from the wheels
        run: |
          pip install "$(echo dist/seqport-*.whl)[cpu,export,serve]" wheelhouse/*.whl
          seqport export examples/en-zh -o bundle --precision int8
          python kernels/tests/check_wheel.py bundle
          seqport eval bundle --source examples/en-zh/sample.en --min-bleu 30 \
            --reference examples/en-zh/sample.ref1.zh examples/en-zh/sample.ref2.zh
          echo "Where is the station?" | seqport translate bundle | grep 车站
      - name: Run the self-test from the npm tarball
        run: |
          npm install --ignore-scripts ./dist/seqport-*.tgz onnxruntime-node
          node --input-type=module <<'END'
          import * as runtime from "onnxruntime-node";
          import { Translator } from "seqport";
          await (await Translator.open("bundle", runtime)).selfTest();
          END
      - uses: actions/upload-artifact@v7
        with:
          name: kernels-${{ matrix.os }}
          path: wheelhouse
