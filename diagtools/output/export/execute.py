"""Execute a notebook on this very interpreter, whatever kernels the user has registered."""

from __future__ import annotations

import atexit
import logging
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbformat import NotebookNode

from diagtools.ingest.read.stored_facts import RESULT_KEY
from diagtools.tasks.reproduce.reproduction import Reproduction
from diagtools.upstream.cache import cache_folder
from diagtools.util.interpreters import variables_that_find_us
from diagtools.util.scratch_folder import NO_ROOM, has_no_room


class NotebookError(Exception):
    """Raised when the kernel does not start or dies, or when a cell raises."""


class _ThisInterpreter(KernelSpecManager):
    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        launch = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        return KernelSpec(argv=[*launch, "--HistoryManager.enabled=False"], language="python")


def execute(notebook: NotebookNode, python: str | None = None) -> list[Reproduction]:
    """Run a notebook in place, and return the reproductions that its cells made."""
    with tempfile.TemporaryDirectory(prefix="diagtools-") as folder:
        # An empty IPYTHONDIR keeps the user's start-up scripts, and what they print, out of the notebook.
        variables = {**variables_that_find_us(), "IPYTHONDIR": folder, "DIAGTOOLS_CACHE": str(cache_folder())}
        if python:
            variables["DIAGTOOLS_PYTHON"] = python
        # A socket file opens no port, but its path has a length limit.
        sockets = {"transport": "ipc", "ip": f"{folder}/kernel"} if os.name == "posix" and len(folder) < 80 else {}
        manager = AsyncKernelManager(
            kernel_spec_manager=_ThisInterpreter(), connection_file=f"{folder}/kernel.json", **sockets
        )
        client = NotebookClient(
            notebook,
            km=manager,
            timeout=None,  # fetches and children have limits of their own
            record_timing=False,
            store_widget_state=False,
            shutdown_kernel="immediate",
            log=logging.Logger("diagtools.kernel", logging.CRITICAL),
        )
        try:
            _execute_interruptibly(client, manager, cwd=folder, env=variables, stderr=subprocess.DEVNULL)
        except CellExecutionError as error:
            raise NotebookError(f"a cell raised {error.ename}: {error.evalue}") from error
        except (DeadKernelError, RuntimeError, OSError) as error:
            if has_no_room(folder):
                raise NotebookError(NO_ROOM) from error
            raise NotebookError(f"its kernel failed: {error}") from error
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    for cell in notebook.cells:
        if "outputs" in cell:
            # A library's warning on stderr names folders of this machine.
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    documents = [output.get("metadata", {}).get(RESULT_KEY, {}) for output in outputs]
    return [Reproduction.from_dict(document) for document in documents if document.get("kind") == "reproduction"]


def _execute_interruptibly(client: NotebookClient, manager: AsyncKernelManager, **launch: Any) -> None:
    # On the main thread nbclient takes Ctrl-C over, and turns it into a traceback of its own.
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(client.execute, cleanup_kc=True, **launch)
        try:
            running.result()
        except KeyboardInterrupt:
            while not wait([running], timeout=0.1).done:
                if kernel := getattr(manager.provisioner, "process", None):
                    kernel.kill()
            raise
        finally:
            # After a kernel that died while starting, this hook of nbclient's fails loudly at exit.
            atexit.unregister(client._cleanup_kernel)  # noqa: SLF001  (nbclient has no public way)
