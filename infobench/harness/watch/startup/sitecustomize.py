"""On the PYTHONPATH of a trial's child processes, which Python runs before anything else."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location

_HERE = os.path.dirname(os.path.abspath(__file__))

if os.environ.get("INFOBENCH_PYTHON") == sys.version:  # another Python could not run the hooks
    _spec = spec_from_file_location("_infobench_hooks", os.path.join(_HERE, "..", "hooks.py"))
    assert _spec is not None and _spec.loader is not None
    _hooks = module_from_spec(_spec)
    _spec.loader.exec_module(_hooks)
    _hooks.join_worker()

# The module that this one hides, if there is one, still runs.
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
_own = sys.modules.pop(__name__)
if find_spec(__name__):
    import_module(__name__)
else:
    sys.modules[__name__] = _own
