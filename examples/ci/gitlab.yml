# Copy into .gitlab-ci.yml, and set the first three variables.
model-gate:
  image: python:3.12
  variables:
    SEQPORT: git+https://example.com/your/copy/of/seqport.git
    MODEL: path/to/model
    TEST_SET: --source test.src --reference test.ref --baseline baseline.json
    SEQPORT_CACHE: $CI_PROJECT_DIR/.seqport-cache
  cache:
    key: seqport
    paths: [.seqport-cache]
    when: always
  script:
    - pip install "seqport[cpu,export] @ $SEQPORT"
    - seqport export "$MODEL" -o bundle --precision int8
    - seqport eval bundle $TEST_SET --report report
  artifacts:
    when: always
    paths: [report]
    reports:
      junit: report/junit.xml
