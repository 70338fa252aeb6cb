# Bazel and the prebuilt libraries. ./bazelw creates this environment on first use.
channels:
  - conda-forge
dependencies:
  - bazel=7.7.1
  - libabseil=20260107.1
  - libprotobuf=6.33.5
  - gtest=1.17.0
  - gmock=1.17.0
  - onednn=3.13.4=threadpool*
  - libhwy=1.4.0
  - libjpeg-turbo=3.2.0
  - libpng=1.6.59
  - libwebp-base=1.6.0
  - libtiff=4.7.2
  - giflib=6.1.3
  - libavif=1.4.1
  - libarchive=3.8.7=lgpl*
  - nlohmann_json=3.12.0
  - libcurl=8.23.0
  - xxhash=0.8.3
  - cli11=2.7.2
  - libarrow=24.0.0=*cpu
  - libparquet=24.0.0=*cpu
  - zlib=1.3.2
  - onnx=1.21.0
  - python=3.12
  - nanobind=2.12.0
  - dlpack=1.3
  - patchelf=0.19.2
