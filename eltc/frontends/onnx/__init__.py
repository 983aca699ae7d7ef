"""The ONNX importer: file -> model -> the part between the chosen tensors -> kernel."""
