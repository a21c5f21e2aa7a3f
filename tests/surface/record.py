"""Lists the public surface: names, arguments, flags, configuration keys, routes and metrics.

usage: python -m tests.surface.record > tests/surface/release-COMMIT.json

Add a file at each release. Never change one that is there.
"""

import argparse
import contextlib
import dataclasses
import enum
import importlib
import inspect
import json
import re
import types
from pathlib import Path
from unittest import mock

import onmt
import runtime
from onmt.config.schema import Config


def _default(value):
    is_plain = isinstance(value, bool | int | float | str | None)
    return repr(value) if is_plain and not isinstance(value, enum.Enum) else "..."


def _parameters(function):
    """Each as `name`, `name=default`, `*name` or `**name`. A `*` precedes keyword-only ones."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    listed = []
    for x in parameters:
        if x.kind is x.KEYWORD_ONLY and not any(y.startswith("*") for y in listed):
            listed.append("*")
        stars = {x.VAR_POSITIONAL: "*", x.VAR_KEYWORD: "**"}.get(x.kind, "")
        default = "" if x.default is x.empty else f"={_default(x.default)}"
        listed.append(f"{stars}{x.name}{default}")
    return listed


def _is_ours(kind):
    return str(kind.__module__).startswith(("onmt", "runtime"))


def _names(path, value):
    yield path, _parameters(value) if callable(value) else None
    if isinstance(value, types.ModuleType):
        for name in getattr(value, "__all__", ()):
            yield from _names(f"{path}.{name}", getattr(value, name))
    elif isinstance(value, type) and _is_ours(value):
        own = [x for x in value.__mro__ if _is_ours(x)]
        members = {name for x in own for name in (*vars(x), *vars(x).get("__annotations__", ()))}
        for name in members:
            if not name.startswith("_") or name == "__call__":
                member = getattr(value, name, None)
                yield f"{path}.{name}", _parameters(member) if inspect.isfunction(member) else None


class _Parsed(Exception):
    pass


def _flags():
    project = (Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8")
    for command, module in re.findall(r'^(onmt-\S+) = "(\S+):main"', project, re.MULTILINE):
        with (
            mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True) as parse,
            mock.patch.object(argparse.ArgumentParser, "parse_intermixed_args", parse),
            contextlib.suppress(_Parsed),
        ):
            parse.side_effect = _Parsed
            importlib.import_module(module).main([])
        for action in parse.call_args[0][0]._actions:
            facts = [f"nargs={action.nargs}", f"default={_default(action.default)}"]
            facts += [f"choice={x}" for x in action.choices or ()]
            facts += [] if action.required else ["optional"]
            for flag in action.option_strings or [action.dest]:
                yield f"{command} {flag}", facts


def _keys(prefix, section):
    for field in dataclasses.fields(section):
        yield f"{prefix}{field.name}", [f"default={_default(field.default)}"]
        for kind in (field.type, *getattr(field.type, "__args__", ())):
            if dataclasses.is_dataclass(kind):
                yield from _keys(f"{prefix}{field.name}.", kind)


def _routes():
    from onmt.serving import limits, metrics, rest, rpc

    models = mock.Mock(first=mock.Mock(limits=limits.Limits()))
    for route in rest.make_application(models).router.routes():
        yield f"{route.method} {route.resource.canonical}", []
    with mock.patch.object(rpc, "grpc") as grpc:
        rpc.make_server(models)
    for name, methods in (x[0] for x in grpc.method_handlers_generic_handler.call_args_list):
        yield from ((f"gRPC {name}/{method}", []) for method in methods)
    text = metrics.Metrics().text().decode()
    yield from ((f"metric {x}", []) for x in re.findall(r"^# TYPE (onmt\w+ \w+)", text, re.M))


def surface():
    return {
        "names": dict([*_names("onmt", onmt), *_names("runtime", runtime)]),
        "flags": dict(_flags()),
        "keys": dict(_keys("", Config)),
        "routes": dict(_routes()),
    }


if __name__ == "__main__":
    sections = (
        f' "{name}": {{\n'
        + ",\n".join(f"  {json.dumps(k)}: {json.dumps(x)}" for k, x in sorted(entries.items()))
        + "\n }"
        for name, entries in surface().items()
    )
    print("{\n" + ",\n".join(sections) + "\n}")
