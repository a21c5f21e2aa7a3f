"""Translates tokenized sentences over TensorFlow Serving's REST interface.

usage: rest_client.py http://localhost:8501 MODEL_NAME SENTENCE...
"""

import json
import sys
import urllib.request

address, name, *sentences = sys.argv[1:]
rows = [sentence.split() for sentence in sentences]
width = max(map(len, rows))
instances = [{"tokens": row + [""] * (width - len(row)), "length": len(row)} for row in rows]

body = json.dumps({"instances": instances}).encode()
with urllib.request.urlopen(f"{address}/v1/models/{name}:predict", body) as response:
    for prediction in json.load(response)["predictions"]:
        # The first hypothesis is the best, and its length counts </s>.
        print(" ".join(prediction["tokens"][0][: prediction["length"][0] - 1]))
