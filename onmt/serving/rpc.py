"""TensorFlow Serving's gRPC methods."""

import math
from collections.abc import Awaitable, Callable
from typing import Any

import grpc
import numpy as np
from google.protobuf.message import DecodeError

from onmt.serving.limits import Refusal
from onmt.serving.models import Models
from onmt.serving.service import Service, check_input_names
from runtime import protos
from runtime.graph.dtypes import BY_ENUM
from runtime.io.attributes import decode_tensor, encode_as_list
from runtime.saved_model import DEFAULT_SIGNATURE

_SIGNATURES_URL = "type.googleapis.com/tensorflow.serving.SignatureDefMap"


def make_server(models: Models) -> grpc.aio.Server:
    methods, service = _Methods(models), models.first
    services = {
        "PredictionService": {
            "Predict": methods.handler(methods.predict, protos.PredictRequest),
            "GetModelMetadata": methods.handler(methods.metadata, protos.GetModelMetadataRequest),
        },
        "ModelService": {
            "GetModelStatus": methods.handler(methods.status, protos.GetModelStatusRequest)
        },
    }
    handlers = [
        grpc.method_handlers_generic_handler(f"tensorflow.serving.{k}", x)
        for k, x in services.items()
    ]
    idle_milliseconds = min(1000 * service.limits.max_idle_seconds, 2**31 - 1)
    # By default a second server would share the port in silence.
    options = [
        ("grpc.so_reuseport", 0),
        ("grpc.max_receive_message_length", service.limits.max_body_bytes),
        ("grpc.max_connection_idle_ms", idle_milliseconds),
        ("grpc.server_handshake_timeout_ms", idle_milliseconds),
    ]
    return grpc.aio.server(handlers=handlers, options=options)


def _model_of(request: Any) -> tuple[str, int | None]:
    spec = request.model_spec
    if spec.version_label:
        raise Refusal(f"Unrecognized servable version label: {spec.version_label}")
    return spec.name, spec.version.value if spec.HasField("version") else None


class _Methods:
    def __init__(self, models: Models) -> None:
        self._models, self._service = models, models.first

    def handler(self, method: Callable[[Any], Awaitable[Any]], request_type: Any) -> Any:
        async def handle(data: bytes, context: Any) -> bytes:
            count = self._service.metrics.requests.labels
            try:
                self._service.authorize(
                    dict(context.invocation_metadata()).get("authorization", "")
                )
                response = await method(request_type.FromString(data))
            except (Refusal, DecodeError) as error:
                code = error.code.name if isinstance(error, Refusal) else "INVALID_ARGUMENT"
                count("grpc", code).inc()
                # The message travels in a header, which has little room.
                await context.abort(grpc.StatusCode[code], str(error)[:300])
            count("grpc", "OK").inc()
            return bytes(response.SerializeToString())

        return grpc.unary_unary_rpc_method_handler(handle)

    async def predict(self, request: Any) -> Any:
        service = self._models.named(request.model_spec.name)
        servable = service.servable(*_model_of(request), request.model_spec.signature_name)
        check_input_names(request.inputs, servable)
        signature = servable.signature
        if unknown := set(request.output_filter) - set(signature.outputs):
            raise Refusal(f"output tensor alias not found in signature: {min(unknown)}")
        inputs = {
            k: self._tensor(k, request.inputs[k], x) for k, x in sorted(signature.inputs.items())
        }
        arrays = await service.predict(servable, inputs, request.output_filter or signature.outputs)
        return protos.PredictResponse(
            outputs={key: encode_as_list(x) for key, x in arrays.items()},
            model_spec=_spec(service, servable.version, DEFAULT_SIGNATURE),
        )

    def _tensor(self, name: str, message: Any, info: Any) -> np.ndarray:
        shape, rank = [dim.size for dim in message.tensor_shape.dim], len(info.tensor_shape.dim)
        if message.dtype != info.dtype or len(shape) != rank or min(shape) < 0:
            dtype = BY_ENUM[info.dtype].name
            raise Refusal(
                f"{name} must be a {dtype} tensor of rank {rank}, with a row for each sentence."
            )
        self._service.check_size(*shape[:2])  # A few bytes can claim any shape.
        if (
            rank > 2
            and math.prod(size or 1 for size in shape) > self._service.limits.max_body_bytes
        ):
            raise Refusal(f"{name} has more values than a request can hold.")
        try:
            return decode_tensor(message, self._service.limits.max_body_bytes)
        except ValueError:
            raise Refusal(f"The values of {name} do not fit its shape.") from None

    async def metadata(self, request: Any) -> Any:
        service = self._models.named(request.model_spec.name)
        servable = service.servable(*_model_of(request))
        if set(request.metadata_field) != {"signature_def"}:
            raise Refusal("metadata_field must be signature_def.")
        signatures = protos.SignatureDefMap(signature_def={DEFAULT_SIGNATURE: servable.signature})
        response = protos.GetModelMetadataResponse(model_spec=_spec(service, servable.version))
        packed = response.metadata["signature_def"]
        packed.type_url, packed.value = _SIGNATURES_URL, signatures.SerializeToString()
        return response

    async def status(self, request: Any) -> Any:
        statuses = self._models.named(request.model_spec.name).statuses(*_model_of(request))
        return protos.GetModelStatusResponse(model_version_status=statuses)


def _spec(service: Service, version: int, signature: str = "") -> dict[str, Any]:
    return {"name": service.name, "version": {"value": version}, "signature_name": signature}
