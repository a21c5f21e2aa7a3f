"""TensorFlow's wire messages, in a pool of our own so that they never collide with TensorFlow's.

They come from `descriptors.binpb`, which `scripts/compile-protos` makes of the `.proto` files.
"""

from importlib import resources
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_pool = descriptor_pool.DescriptorPool()
_descriptors = resources.files(__name__).joinpath("descriptors.binpb").read_bytes()
for _file in descriptor_pb2.FileDescriptorSet.FromString(_descriptors).file:
    _pool.Add(_file)


def _message(name: str) -> Any:
    return message_factory.GetMessageClass(_pool.FindMessageTypeByName(f"tensorflow.{name}"))


AttrValue = _message("AttrValue")
BundleEntryProto = _message("BundleEntryProto")
BundleHeaderProto = _message("BundleHeaderProto")
CheckpointState = _message("CheckpointState")
ClusterDef = _message("ClusterDef")
ConfigProto = _message("ConfigProto")
Example = _message("Example")
GPUOptions = _message("GPUOptions")
GraphDef = _message("GraphDef")
GraphOptions = _message("GraphOptions")
OptimizerOptions = _message("OptimizerOptions")
ProjectorConfig = _message("ProjectorConfig")
RPCOptions = _message("RPCOptions")
RewriterConfig = _message("RewriterConfig")
RunMetadata = _message("RunMetadata")
RunOptions = _message("RunOptions")
Summary = _message("Summary")
TensorProto = _message("TensorProto")
TensorShapeProto = _message("TensorShapeProto")
ThreadPoolOptionProto = _message("ThreadPoolOptionProto")
SavedModel = _message("SavedModel")
SignatureDef = _message("SignatureDef")

GetModelMetadataRequest = _message("serving.GetModelMetadataRequest")
GetModelMetadataResponse = _message("serving.GetModelMetadataResponse")
GetModelStatusRequest = _message("serving.GetModelStatusRequest")
GetModelStatusResponse = _message("serving.GetModelStatusResponse")
PredictRequest = _message("serving.PredictRequest")
PredictResponse = _message("serving.PredictResponse")
SignatureDefMap = _message("serving.SignatureDefMap")
