"""On the PYTHONPATH of a trial's child processes, which Python runs before anything else.

A child may be an older Python, so this keeps to old syntax.
"""

import os
import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location

_HERE = os.path.dirname(os.path.abspath(__file__))


def _join_worker() -> None:
    spec = spec_from_file_location("_infobench_hooks", os.path.join(_HERE, "..", "hooks.py"))
    assert spec is not None and spec.loader is not None
    hooks = module_from_spec(spec)
    spec.loader.exec_module(hooks)
    hooks.join_worker()


def _run_the_module_that_this_hides() -> None:
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    own = sys.modules.pop(__name__)
    sys.modules[__name__] = import_module(__name__) if find_spec(__name__) else own


if __name__ == "sitecustomize" and _HERE in sys.path:
    if os.environ.get("INFOBENCH_PYTHON") == sys.version:  # another could not run the hooks
        _join_worker()
    _run_the_module_that_this_hides()
