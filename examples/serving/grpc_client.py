"""Translates tokenized sentences over TensorFlow Serving's gRPC interface.

usage: grpc_client.py localhost:8500 MODEL_NAME SENTENCE...

The messages of the package tensorflow-serving-api are the same, and work as well.
"""

import sys

import grpc

from runtime.protos import PredictRequest, PredictResponse

address, name, *sentences = sys.argv[1:]
rows = [sentence.encode().split() for sentence in sentences]
width = max(map(len, rows))
tokens = {
    "dtype": "DT_STRING",
    "tensor_shape": {"dim": [{"size": len(rows)}, {"size": width}]},
    "string_val": [token for row in rows for token in row + [b""] * (width - len(row))],
}
length = {
    "dtype": "DT_INT32",
    "tensor_shape": {"dim": [{"size": len(rows)}]},
    "int_val": map(len, rows),
}
request = PredictRequest(
    model_spec={"name": name},
    inputs={"tokens": tokens, "length": length},
    output_filter=["tokens", "length"],
)

with grpc.insecure_channel(address) as channel:
    method = "/tensorflow.serving.PredictionService/Predict"
    predict = channel.unary_unary(
        method, PredictRequest.SerializeToString, PredictResponse.FromString
    )
    outputs = predict(request, timeout=60).outputs

_, hypotheses, time = (dim.size for dim in outputs["tokens"].tensor_shape.dim)
for best in range(0, len(rows) * hypotheses, hypotheses):
    start, count = best * time, outputs["length"].int_val[best] - 1  # Without </s>.
    print(b" ".join(outputs["tokens"].string_val[start : start + count]).decode())
