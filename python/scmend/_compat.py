"""Uses of anndata's and dask's private API. Review this module when upgrading them."""

import sys
import threading
from typing import Any


def get_view_parent(view: Any) -> tuple[Any, Any, Any]:
    """Return the parent of an AnnData view, and the view's row and column indexers.

    anndata has no public accessor for them; see ``AnnData._init_as_view`` in
    https://github.com/scverse/anndata/blob/main/src/anndata/_core/anndata.py.
    """
    return view._adata_ref, view._oidx, view._vidx


def reset_dask_thread_pools() -> None:
    """Discard dask's cached thread pools, whose threads do not exist in a forked process.

    See https://github.com/dask/dask/blob/main/dask/threaded.py.
    """
    if threaded := sys.modules.get("dask.threaded"):
        vars(threaded).update(default_pool=None, pools_lock=threading.Lock())
        threaded.pools.clear()
