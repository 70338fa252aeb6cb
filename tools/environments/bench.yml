# The engines that Layertap is timed against. `bench/run` creates it.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch=2.10.0=cpu*
  - torchvision=0.25.0=cpu*
  - timm=1.0.27
  - transformers=5.17.0
  - pillow=12.3.0
  - scikit-image=0.26.0
  - scikit-learn
  - safetensors
  - matplotlib-base
  - onnx
  - onnxruntime=*=*cpu*
  - pip
  - pip:
      - nncf==3.4.0
      - openvino==2026.5.1
      - sentence-transformers==6.3.0
