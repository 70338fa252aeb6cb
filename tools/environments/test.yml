# What the end-to-end tests drive the command line with. `./bazelw test` creates it.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytest=8
  - numpy=2
  - pyarrow=24.0.0
  - pandas=3
  - safetensors
  - openmpi=5.0.11
  - huggingface_hub=1
  - graphviz=14
  - pip
  - pip:
      - pillow==13.0.0
