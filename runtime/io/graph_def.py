"""Graphs as GraphDef messages, and back. The container is TensorFlow's, and the ops are ours."""

import contextlib
import dataclasses
import functools
import types
import typing
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from google.protobuf.message import DecodeError

from runtime.control.subgraph import ControlFlow, Subgraph
from runtime.graph.graph import Graph, Operation, get_default_graph
from runtime.graph.opdef import REGISTRY, Effect, OpDef
from runtime.graph.shapes import TensorShape
from runtime.graph.tensor import HOOKS, Tensor
from runtime.io import attributes
from runtime.ops.sources import Const, constant_value
from runtime.ops.state import VariableHandle
from runtime.protos import AttrValue, GraphDef

_VERSIONS = {"producer": 38, "min_consumer": 12}  # TensorFlow 1.14's, whose tools then read it.
_SHAPES = "_output_shapes"
# What an import has decoded, by type and attributes. Most nodes repeat one.
_Known = dict[tuple[Any, ...], tuple[OpDef, list[TensorShape]]]
_NAMED_BY_PATH = VariableHandle, ControlFlow  # So no two nodes share such a definition.
_SAME_DEVICE = contextlib.nullcontext()


def to_graph_def(
    ops: Iterable[Operation], add_shapes: bool = False, ends: Iterable[Tensor] | None = None
) -> Any:
    """If `ends` has all that will be fed or fetched, common subexpressions are stored only once."""
    graph_def, ops = GraphDef(versions=_VERSIONS), list(ops)
    originals = {} if ends is None else _repeats(ops, ends)
    for op in ops:
        if op.outputs and op.outputs[0] in originals:
            continue
        inputs = [originals.get(x, x).name.removesuffix(":0") for x in op.inputs]
        inputs += (f"^{control.name}" for control in op.control_inputs)
        attr = _encode_definition(op.definition, add_shapes, ends is not None)
        if op.outputs and (add_shapes or op.has_set_shape):
            shapes = [attributes.encode_shape(y.shape) for y in op.outputs]
            attr[_SHAPES] = AttrValue(list={"shape": shapes})
        graph_def.node.add(name=op.name, op=op.type, input=inputs, device=op.device, attr=attr)
    return graph_def


def _repeats(ops: Sequence[Operation], ends: Iterable[Tensor]) -> dict[Tensor, Tensor]:
    """Maps the outputs of each pure op that repeats an earlier one to that one's."""
    named = {x.op for x in ends}.union(*(op.control_inputs for op in ops))
    originals: dict[Tensor, Tensor] = {}
    firsts: dict[tuple[Any, ...], Operation] = {}
    for op in ops:
        is_pure = op.definition.effect is Effect.NONE and not op.control_inputs
        if is_pure and op not in named and not op.has_set_shape:
            key = op.definition, op.device, *(originals.get(x, x) for x in op.inputs)
            if (first := firsts.setdefault(key, op)) is not op:
                originals.update(zip(op.outputs, first.outputs, strict=True))
    return originals


HOOKS["as_graph_def"] = to_graph_def


def _encode_definition(definition: OpDef, add_shapes: bool, merges: bool) -> dict[str, Any]:
    if isinstance(definition, Const):
        value = AttrValue(tensor=attributes.encode_tensor(definition.value))
        return {"dtype": attributes.encode_attribute(definition.dtype), "value": value}
    values = {x.name: getattr(definition, x.name) for x in dataclasses.fields(definition)}
    return {
        name: _encode_body(x, add_shapes, merges)
        if isinstance(x, Subgraph)
        else attributes.encode_attribute(x)
        for name, x in values.items()
    }


def _encode_body(body: Subgraph, add_shapes: bool, merges: bool) -> Any:
    """Encodes a subgraph as a function attribute: its GraphDef, and its input and output names."""
    interface = {
        "arguments": body.arguments,
        "captures": body.captures.values(),
        "results": body.results,
    }
    attr = {
        key: AttrValue(list={"s": [x.name.encode() for x in xs]}) for key, xs in interface.items()
    }
    # An imported body no longer knows the constants that its shapes may have come from.
    add_shapes |= any(constant_value(x) is not None for x in body.captures)
    graph_def = to_graph_def(body.operations, add_shapes, body.results if merges else None)
    attr["graph"] = AttrValue(s=graph_def.SerializeToString())
    return AttrValue(func={"attr": attr})


def import_graph_def(
    graph_def: Any,
    input_map: Mapping[str, Tensor] | None = None,
    return_elements: Iterable[str] | None = None,
    name: str | None = None,
) -> list[Tensor | Operation] | None:
    """Adds the nodes of a `GraphDef` to the default graph.

    Args:
        graph_def: From `Graph.as_graph_def`. Most of TensorFlow's own op types are unknown here.
        input_map: Tensors to use in place of those with these names in `graph_def`.
        return_elements: The names, in `graph_def`, of the tensors and operations to return.
        name: The name scope of the new ops; by default "import", and "" for none.

    Returns:
        The imported `return_elements`, or None if that is None.

    Raises:
        ValueError: If a node is invalid or of an unknown type, or a name is not in `graph_def`.
    """
    graph = get_default_graph()
    mapped = {_tensor_name(key): tensor for key, tensor in (input_map or {}).items()}
    with graph.name_scope("import" if name is None else name), graph._with_one_origin():
        found = _add_nodes(graph, graph_def, mapped, {})
    requested = list(return_elements or ())
    if unknown := [key for key in (*mapped, *requested) if key not in found]:
        raise ValueError(f"graph_def has nothing named {', '.join(unknown)}")
    return None if return_elements is None else [found[key] for key in requested]


def _tensor_name(name: str) -> str:
    return name if ":" in name else f"{name}:0"


def _add_nodes(
    graph: Graph, graph_def: Any, mapped: Mapping[str, Tensor], known: _Known
) -> dict[str, Any]:
    """Returns the new operations and tensors, by their stored names."""
    found: dict[str, Any] = {}
    for node in graph_def.node:
        try:
            stored, inputs, controls = node.name, [], []
            for name in node.input[:]:
                if name[:1] == "^":
                    controls.append(found[name[1:]])
                else:
                    name = _tensor_name(name)
                    inputs.append(mapped[name] if name in mapped else found[name])
            path = graph.unique_name(stored)
            definition, shapes = _decoded(node, path, known)
            with graph.device(node.device) if node.device else _SAME_DEVICE:
                op = graph.add(definition, inputs, f"{path}/", controls)
            for y, shape in zip(op.outputs, shapes, strict=False):
                y.set_shape(shape)
        except KeyError as error:
            raise ValueError(f"node {node.name} needs {error}, which is unknown") from None
        except (TypeError, ValueError, IndexError, AttributeError, DecodeError) as error:
            raise ValueError(f"node {node.name} is not valid here: {error}") from None
        found[stored] = op
        for index, y in enumerate(op.outputs):
            found[f"{stored}:{index}"] = y
    return found


def _decoded(node: Any, path: str, known: _Known) -> tuple[OpDef, list[TensorShape]]:
    """A node's definition, and the shapes that it stores for its outputs, if any."""
    kind, attr = node.op, node.attr
    key: tuple[Any, ...] = (kind,)
    if issubclass(REGISTRY[kind], _NAMED_BY_PATH):
        key += (path,)
    elif attr:
        key += tuple([(name, attr[name].SerializeToString()) for name in attr])
    if key not in known:
        stored = attr[_SHAPES].list.shape if _SHAPES in attr else ()
        shapes = list(map(attributes.decode_shape, stored))
        known[key] = _decode_definition(node, path, known), shapes
    return known[key]


def _decode_definition(node: Any, path: str, known: _Known) -> OpDef:
    kind, stored = REGISTRY[node.op], dict(node.attr.items())
    if kind is Const:
        return Const.from_array(attributes.decode_tensor(stored["value"].tensor))
    # An attribute that an older format lacks has a default.
    names = [
        x.name
        for x in dataclasses.fields(kind)
        if x.name in stored or x.default is dataclasses.MISSING
    ]
    messages = {name: stored[name] for name in names}
    values = {
        name: _decode_body(x.func, f"{path}/{name}/", known)
        if x.HasField("func")
        else attributes.decode_attribute(x)
        for name, x in messages.items()
    }
    for name, value in values.items():
        if not _matches_type_hint(value, _attribute_types(kind)[name]):
            raise TypeError(f"its {name} cannot be a {type(value).__name__}")
    if kind is VariableHandle:  # So that two imports do not share their variables.
        values["variable"] = path.removesuffix("/handle")
    return kind(**values)


_attribute_types: Any = functools.cache(typing.get_type_hints)


def _matches_type_hint(value: Any, hint: Any) -> bool:
    origin = typing.get_origin(hint) or hint
    if origin in (typing.Union, types.UnionType):
        return any(_matches_type_hint(value, each) for each in typing.get_args(hint))
    return origin is Any or isinstance(value, (int, float) if origin is float else origin)


def _decode_body(function: Any, scope: str, known: _Known) -> Subgraph:
    body = Subgraph()
    with body.as_default(), body.name_scope(scope):
        found = _add_nodes(body, GraphDef.FromString(function.attr["graph"].s), {}, known)
    body.arguments, captures, body.results = (
        [found[name.decode()] for name in function.attr[key].list.s]
        for key in ("arguments", "captures", "results")
    )
    body.captures = {inner: inner for inner in captures}  # Only building needs the outer ones.
    return body
