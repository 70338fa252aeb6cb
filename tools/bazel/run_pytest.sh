#!/usr/bin/env bash
# Runs one pytest file as a Bazel test, with the environment that `./bazelw test` created.
set -euo pipefail
prefix=${LAYERTAP_TEST_PREFIX:?run the tests through ./bazelw}
if [[ -n ${LAYERTAP_TEST_WITH_PEERS:-} ]]; then
  prefix=$LAYERTAP_PEERS_PREFIX
  # Tests run side by side, and PyTorch's idle threads spin.
  export OMP_NUM_THREADS=1 MKL_NUM_THREADS=1
fi
export PATH=$prefix/bin:$PATH
export PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=$PWD:$PWD/python
exec python -m pytest -q -rs -p no:cacheprovider --basetemp="$TEST_TMPDIR/pytest" \
  --junitxml="$XML_OUTPUT_FILE" "$@"
