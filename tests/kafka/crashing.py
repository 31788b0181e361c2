"""`python -m tests.kafka.crashing STEP consume ...` dies at that step of its first checkpoint."""

import os
import sys

from consumers.cli import main
from consumers.state.blobs import BlobWriter
from consumers.state.store import SNAPSHOT, WAITING, WritableStore
from consumers.worker.loop import Worker

CRASHED = 77
BETWEEN = {
    "before the outputs are flushed": (Worker, "_checkpoint"),
    "before anything is stored": (WritableStore, "save"),
    "before the deletions": (WritableStore, "prune"),
}
# The kind of blob, whether it is being deleted, and how much of it gets through.
WITHIN = {
    "amid the waiting samples": (WAITING, False, 0.5),
    "before the snapshot": (SNAPSHOT, False, 0),
    "amid the snapshot": (SNAPSHOT, False, 0.5),
    "amid the deletions": (SNAPSHOT, True, 0.5),
}
STEPS = [*BETWEEN, *WITHIN, "before the commit"]


def crash_before(owner, name, is_due):
    original = getattr(owner, name)

    def method(self, *arguments):
        if is_due(self, *arguments):
            if isinstance(self, BlobWriter):
                self.flush()
            os._exit(CRASHED)
        return original(self, *arguments)

    setattr(owner, name, method)


def arm(step):
    if step in BETWEEN:
        crash_before(*BETWEEN[step], lambda *_: True)
    elif step in WITHIN:
        kind, deleting, share = WITHIN[step]

        def is_due(_, to, blob, chunk, data):
            return (blob.kind, data is None) == (kind, deleting) and chunk >= share * blob.chunks

        crash_before(BlobWriter, "_send", is_due)
    else:
        crash_before(Worker, "_commit", lambda worker: worker._status._records > 0)


if __name__ == "__main__":
    arm(sys.argv.pop(1))
    main()
