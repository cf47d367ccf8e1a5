"""slurmd's unit, and how a gres.conf of ours is known."""

import hashlib

from ...base.layout import MANAGED_MARK

UNIT = "slurmd.service"
RESTART_DUE = "/run/gpunode/slurmd-restart-due"
# From this release on, `scontrol reconfigure` starts slurmd anew. Older ones read gres.conf again, and leave no sign.
FIRST_TO_EXEC = "23.11"
# The keys that we write and older releases lack -> the first that has them. slurmd dies of an unknown key.
FIRST_WITH_KEY = {"Flags": "20.02", "MultipleFiles": "20.11"}

# Whose a gres.conf is.
ABSENT, OURS, EDITED, THEIRS = "absent", "ours", "edited", "theirs"


def signed(body: str) -> str:
    """The file with a checksum, which tells a later run whether anybody has edited it."""
    return f"{MANAGED_MARK}, checksum {hashlib.sha256(body.encode()).hexdigest()[:16]}\n{body}"


def ownership(text: str) -> str:
    if not text.strip():
        return ABSENT
    if not text.startswith(MANAGED_MARK):
        return THEIRS
    plain = text.replace("\r\n", "\n")
    return OURS if plain == signed(plain.partition("\n")[2]) else EDITED
