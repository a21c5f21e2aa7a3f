"""A server for exports, with the protocols of TensorFlow Serving."""
