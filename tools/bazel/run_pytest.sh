#!/usr/bin/env bash
# Runs one pytest file as a Bazel test, with the environment that `./bazelw test` created.
set -euo pipefail
export PATH=${LAYERTAP_TEST_PREFIX:?run the tests through ./bazelw}/bin:$PATH
export PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=$PWD:$PWD/python
exec python -m pytest -q -rs -p no:cacheprovider --basetemp="$TEST_TMPDIR/pytest" \
  --junitxml="$XML_OUTPUT_FILE" "$@"
