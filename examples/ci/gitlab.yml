# Copy into .gitlab-ci.yml, and set the first four variables.
model-gate:
  image: python:3.12
  variables:
    SEQPORT: git+https://example.com/your/copy/of/seqport.git
    MODEL: path/to/model
    TEST_SET: test.tsv
    PRODUCTION: path/to/production-bundle # or a file of its outputs
    SEQPORT_CACHE: $CI_PROJECT_DIR/.seqport-cache
  cache:
    key: seqport
    paths: [.seqport-cache]
    when: always
  script:
    - pip install "seqport[cpu,export] @ $SEQPORT"
    - seqport export "$MODEL" -o bundle --precision int8
    - seqport eval bundle --tsv "$TEST_SET" --report report/export
    - seqport compare "$PRODUCTION" bundle --tsv "$TEST_SET" --report report/release
  artifacts:
    when: always
    paths: [report]
    reports:
      junit: report/*/junit.xml
