"""TensorFlow's wire messages, in a pool of our own so that they never collide with TensorFlow's.

They come from `descriptors.binpb`, which `scripts/compile-protos` makes of the `.proto` files.
"""

from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_pool = descriptor_pool.DescriptorPool()
_descriptors = Path(__file__).with_name("descriptors.binpb").read_bytes()
for _file in descriptor_pb2.FileDescriptorSet.FromString(_descriptors).file:
    _pool.Add(_file)


def _message(name: str, doc: str | None = None) -> Any:
    message = message_factory.GetMessageClass(_pool.FindMessageTypeByName(f"tensorflow.{name}"))
    message.__doc__ = doc
    return message


AttrValue = _message("AttrValue")
BundleEntryProto = _message("BundleEntryProto")
BundleHeaderProto = _message("BundleHeaderProto")
CheckpointState = _message("CheckpointState")
ClusterDef = _message("ClusterDef")
ConfigProto = _message("ConfigProto", "A session's settings: threads, devices, timeouts and more.")
Example = _message("Example")
GPUOptions = _message("GPUOptions", "`ConfigProto.gpu_options`: which GPU, and how much memory.")
GraphDef = _message("GraphDef", "A serialized graph, from `Graph.as_graph_def`.")
GraphOptions = _message("GraphOptions", "`ConfigProto.graph_options`: optimization and profiling.")
OptimizerOptions = _message(
    "OptimizerOptions", "`GraphOptions.optimizer_options`: which graph optimizations run."
)
ProjectorConfig = _message("ProjectorConfig")
RPCOptions = _message(
    "RPCOptions", "`ConfigProto.rpc_options`: compression between a cluster's tasks."
)
RewriterConfig = _message("RewriterConfig")
RunMetadata = _message(
    "RunMetadata", "Receives the step statistics and cost graph of a traced run."
)
RunOptions = _message(
    "RunOptions", "The options of one `Session.run`: tracing, timeout, thread pool."
)
Summary = _message("Summary", "Tagged values for TensorBoard, which summary ops serialize.")
TensorProto = _message("TensorProto")
TensorShapeProto = _message("TensorShapeProto")
ThreadPoolOptionProto = _message(
    "ThreadPoolOptionProto", "One inter-op thread pool of a `ConfigProto`: its size and name."
)
SavedModel = _message("SavedModel")
SignatureDef = _message("SignatureDef")

GetModelMetadataRequest = _message("serving.GetModelMetadataRequest")
GetModelMetadataResponse = _message("serving.GetModelMetadataResponse")
GetModelStatusRequest = _message("serving.GetModelStatusRequest")
GetModelStatusResponse = _message("serving.GetModelStatusResponse")
ModelServerConfig = _message("serving.ModelServerConfig")
PredictRequest = _message("serving.PredictRequest")
PredictResponse = _message("serving.PredictResponse")
SignatureDefMap = _message("serving.SignatureDefMap")
