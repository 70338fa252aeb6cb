# The compiler of the fuzzers, with libFuzzer. `tools/fuzz` creates it.
channels:
  - conda-forge
dependencies:
  - clang-22=22.1.0
  - compiler-rt22=22.1.0
  - llvm-tools-22=22.1.0
