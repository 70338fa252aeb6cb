# NVIDIA's JPEG decoder, which tools/gpu_check carries along to measure it. Layertap does not use it.
channels:
  - conda-forge
dependencies:
  - libnvjpeg=13.0.4.44
