"""What our code asks of the Python worker in which it runs."""

import gc
import sys
from zipimport import zipimporter

from pyspark import TaskContext

_modules_seen = 0


def get_partition() -> int:
    """The number of the partition that this worker is computing. On the driver, a held table has only one."""
    context = TaskContext.get()
    return context.partitionId() if context else 0


def lighten_worker() -> None:
    """Spare the worker two costs that PySpark pays for every task, and that are most of the time of a short one.

    Spark keeps a worker for later tasks, so this acts only after something has been imported.
    """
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
