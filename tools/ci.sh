#!/usr/bin/env bash
# The commands behind action.yml and examples/ci/gitlab.yml. docs/ci.md lists the GATE_ variables.
#
#   ci.sh install FOLDER   Install this checkout and its kernels. The command is FOLDER/bin/seqport.
#   ci.sh gate FOLDER      Write FOLDER/report and, if every gate passes, FOLDER/bundle.
set -euo pipefail

if [[ ${GATE_CACHE-} ]]; then
  export UV_CACHE_DIR=$GATE_CACHE/packages
  export HF_HUB_CACHE=$GATE_CACHE/models/hub # not HF_HOME, which may hold a token
  export SEQPORT_CACHE=$GATE_CACHE/models/eager
fi

fail() {
  problem=$1
  echo "seqport: error: $problem" >&2
  exit 2
}

# split_words ARRAY VARIABLE. xargs groups words by their quotes, and expands nothing.
split_words() {
  local text=${!2-}
  xargs true <<<"$text" 2>/dev/null || fail "$2 has an unmatched quote"
  mapfile -d '' "$1" < <(xargs -r printf '%s\0' <<<"$text")
}

install_seqport() {
  local folder=$1 backend=${GATE_TORCH_BACKEND:-cpu} checkout arguments
  checkout=$(cd "$(dirname "$0")/.." && pwd)
  split_words arguments GATE_INSTALL_ARGS
  if [[ $backend != none ]]; then
    arguments+=(--torch-backend "$backend")
  fi
  "${GATE_PYTHON:-python3}" -m venv "$folder/env"
  "$folder/env/bin/python" -m pip install -q -c "$checkout/constraints.txt" uv
  # uv would take a cached build of a folder whose sources have changed, unless told to refresh.
  # It would also split the constraints' path at a space.
  "$folder/env/bin/uv" pip install --python "$folder/env/bin/python" \
    --refresh-package seqport --refresh-package seqport-kernels \
    --constraints - "${checkout}[cpu,export]" "$checkout/kernels" "${arguments[@]}" \
    <"$checkout/constraints.txt"
  # Only this goes on PATH, so that `python` stays the job's own.
  mkdir "$folder/bin"
  ln -s ../env/bin/seqport "$folder/bin/seqport"
}

# Sets the array test_set to the flags that eval and compare share.
choose_test_set() {
  local table=${GATE_TEST_SET-} reference
  if [[ $table ]]; then
    [[ -z ${GATE_SOURCE-}${GATE_REFERENCES-} ]] ||
      fail "give a test set or a source with references, not both"
    [[ ${table,,} =~ \.(tsv|csv|jsonl)$ ]] ||
      fail "the test set must end in .tsv, .csv or .jsonl: $table"
    test_set=("--${BASH_REMATCH[1]}" "$table")
    return
  fi
  [[ ${GATE_SOURCE-} && ${GATE_REFERENCES-} ]] || fail "give a test set, or a source with references"
  test_set=(--source "$GATE_SOURCE")
  while read -r reference; do
    if [[ $reference ]]; then
      test_set+=(--reference "$reference")
    fi
  done <<<"$GATE_REFERENCES"
}

# run COMMAND ARGUMENT...: run a seqport command, and note its result for the summary.
run() {
  local status=0
  seqport "$@" || status=$?
  case $status in
    0) results+=("| \`$1\` | passed |") ;;
    1) results+=("| \`$1\` | **failed** |") ;;
    *) results+=("| \`$1\` | **stopped with status $status**; see the log |") ;;
  esac
  return "$status"
}

summarize() {
  local page
  if [[ -d $folder/bundle ]]; then
    printf '# seqport: passed\n\n'
    echo "The SHA-256 of the bundle's manifest is \`$(<"$folder/bundle.sha256")\`."
  else
    printf '# seqport: failed\n\n'
    echo "No bundle is kept${problem:+: $problem}."
  fi
  if ((${#results[@]})); then
    printf '%s\n' '' '| Command | Result |' '|---|---|' "${results[@]}"
  fi
  for page in "$folder"/report/{eval,compare}/report.md; do
    if [[ -e $page ]]; then
      echo
      cat "$page"
    fi
  done
}

gate() {
  folder=$1
  results=()
  problem=
  local candidate=$folder/candidate precision=${GATE_PRECISION:-int8} status=0
  local test_set export_args eval_args compare_args word
  [[ ! -e $folder ]] || fail "$folder exists, and may hold an earlier run's files"
  mkdir -p "$folder/report"
  trap 'summarize >"$folder/report/summary.md"' EXIT

  [[ ${GATE_MODEL-} ]] || fail "give a model"
  choose_test_set
  split_words export_args GATE_EXPORT_ARGS
  split_words eval_args GATE_EVAL_ARGS
  split_words compare_args GATE_COMPARE_ARGS
  for word in "${eval_args[@]}" "${compare_args[@]}"; do
    [[ $word != --no-kernels ]] || fail "--no-kernels would gate other code than production runs"
  done
  if [[ ${GATE_BASELINE-} ]]; then
    eval_args+=(--baseline "$GATE_BASELINE")
  fi
  if [[ ${GATE_HISTORY-} ]]; then
    eval_args+=(--history "$GATE_HISTORY")
    compare_args+=(--history "$GATE_HISTORY")
  fi

  # The last of a repeated flag wins, so extra arguments cannot move the bundle or a report.
  run export "$GATE_MODEL" "${export_args[@]}" --precision "$precision" -o "$candidate"
  run check "$candidate" >"$folder/check.txt" || status=$?
  cat "$folder/check.txt"
  ((status == 0)) || exit "$status"
  if [[ $precision == int8 ]]; then # on a CPU, no other precision uses the kernels
    word=$(awk '$1 == "kernels" {print $2}' "$folder/check.txt")
    [[ ${word:-none} != none ]] || fail "the kernels are not in use"
  fi

  run eval "$candidate" "${test_set[@]}" "${eval_args[@]}" --report "$folder/report/eval" ||
    status=$?
  if [[ ${GATE_PRODUCTION-} ]]; then
    run compare "$GATE_PRODUCTION" "$candidate" "${test_set[@]}" "${compare_args[@]}" \
      --report "$folder/report/compare" || status=$?
  fi
  if [[ -f ${GATE_HISTORY-} ]]; then
    cp -- "$GATE_HISTORY" "$folder/report/history.jsonl"
  fi
  ((status == 0)) || exit "$status"

  sha256sum <"$candidate/manifest.json" | cut -d ' ' -f 1 >"$folder/bundle.sha256"
  mv "$candidate" "$folder/bundle"
}

case $#:${1-} in
  2:install) install_seqport "$2" ;;
  2:gate) gate "$2" ;;
  *) fail "usage: ci.sh install|gate FOLDER" ;;
esac
