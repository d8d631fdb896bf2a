"""A robust learner as a file that runs without withstand: ONNX, or LightGBM's text format."""
