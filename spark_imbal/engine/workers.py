"""Two costs that PySpark pays for every task, and that are most of the time of a short one."""

import gc
import sys
from zipimport import zipimporter

_modules_seen = 0


def lighten_worker() -> None:
    """Call it in a Python worker, which Spark keeps for later tasks. It acts only after something has been imported."""
    global _modules_seen
    if len(sys.modules) == _modules_seen:
        return
    _modules_seen = len(sys.modules)
    # A full collection follows each task. It would visit every object of every library that is loaded.
    gc.unfreeze()
    gc.collect()
    gc.freeze()
    # Before each task, PySpark 3.5 has each of these read its archive again. An import makes the one that it needs.
    for path, finder in list(sys.path_importer_cache.items()):
        if isinstance(finder, zipimporter):
            del sys.path_importer_cache[path]
