"""Compiles translate.cpp against the Python that runs this, which must have onmt installed.

usage: python build.py OUTPUT
"""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

setting = sysconfig.get_config_var
command = [
    os.environ.get("CXX", "c++"),
    *("-std=c++14", "-O2", "-Wall", "-o", sys.argv[1], Path(__file__).with_name("translate.cpp")),
    *(f"-DPYTHON={json.dumps(sys.executable)}", f"-I{sysconfig.get_path('include')}"),
    *(f"-L{setting('LIBDIR')}", f"-L{setting('LIBPL')}", f"-Wl,-rpath,{setting('LIBDIR')}"),
    f"-lpython{setting('LDVERSION')}",
    *f"{setting('LIBS')} {setting('SYSLIBS')} {setting('LINKFORSHARED')}".split(),
]
sys.exit(subprocess.run(command).returncode)
