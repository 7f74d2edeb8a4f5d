# Copy into .gitlab-ci.yml, and set the first six variables. See docs/ci.md for the others.
model-gate:
  image: python:3.11 # not slim: the kernels need its compiler
  variables:
    SEQPORT_REPOSITORY: https://example.com/your/copy/of/seqport.git
    SEQPORT_REF: main # pin it to a tag
    GATE_MODEL: path/to/model
    GATE_TEST_SET: test.tsv
    GATE_BASELINE: baseline.json
    GATE_PRODUCTION: path/to/production-bundle # or an hf:// address, or a file of its outputs
    GATE_CACHE: $CI_PROJECT_DIR/.seqport-cache
  cache:
    key: seqport-$CI_JOB_NAME_SLUG
    paths: [.seqport-cache]
    when: always
  script:
    - rm -rf seqport-gate # an earlier job's artifacts
    - tools=$(mktemp -d)
    - git clone --depth 1 --branch "$SEQPORT_REF" "$SEQPORT_REPOSITORY" "$tools/seqport"
    - bash "$tools/seqport/tools/ci.sh" install "$tools"
    - export PATH="$tools/bin:$PATH"
    - bash "$tools/seqport/tools/ci.sh" gate seqport-gate
  artifacts:
    when: always
    paths:
      - seqport-gate/report
      - seqport-gate/bundle # this and its hash exist only if every gate passed
      - seqport-gate/bundle.sha256
    reports:
      junit: seqport-gate/report/*/junit.xml
