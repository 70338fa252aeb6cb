# What the archive and the wheel are tested with, as their users would. `distribution/check` creates it.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - pytest=8
  - numpy=2
  - safetensors
  - onnx=1.21.0
  - pyarrow=24.0.0
  - cmake
  - ninja
  - pkgconf
  - fish
  - zsh
