import os
import subprocess
import sys

import pytest

from tests.conftest import ROOT


def test_the_descriptor_set_is_that_of_the_proto_files(tmp_path):
    pytest.importorskip("grpc_tools")
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    command = [ROOT / "scripts/compile-protos", tmp_path / "fresh"]
    subprocess.run(command, check=True, env={**os.environ, "PATH": path})
    assert (tmp_path / "fresh").read_bytes() == (
        ROOT / "runtime/protos/descriptors.binpb"
    ).read_bytes()
