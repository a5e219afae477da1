"""Ways out of Python: C, ONNX and pykan."""
