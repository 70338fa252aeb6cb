# What the test of Ray Data runs in. `./bazelw test` creates it.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - libstdcxx
  - pip
  - pip:
      - numpy==2.*
      - pillow==13.*
      - ray[data]==2.60.1
