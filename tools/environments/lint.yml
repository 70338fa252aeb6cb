# The linters. `tools/lint` creates it.
channels:
  - conda-forge
dependencies:
  - clang-tools=22.1.0
  - clang-22=22.1.0
  - buildifier=8.5.1
  - python=3.12
  - numpy=2
  - ruff
  - mypy
  - shellcheck
