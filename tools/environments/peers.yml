# The libraries that Layertap is compared with. `tools/peer_python` creates it.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch=2.10.0=cpu*
  - torchvision=0.25.0=cpu*
  - timm=1.0.27
  - transformers=5.17.0
  - safetensors
  - scikit-image=0.26.0
  - scikit-learn
  - onnx
  - onnxscript
  - onnxruntime=*=*cpu*
  - pytest=8
  - pip
  - pip:
      - pillow==13.0.0
      - sentence-transformers==6.3.0
      - sentencepiece
