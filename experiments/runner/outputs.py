"""Writing a figure or a report without destroying anything else.

An output ends with a *seal*: a comment with its kind and a checksum of all that comes before. So a
picture, a README with a report pasted in, or a report that has been edited is never taken for one.
CSV has no comments, so it is known by its shape.
"""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kernels.runtime.cache import write_atomically
from kernels.runtime.errors import InputError


@dataclass(frozen=True)
class Output:
    path: Path
    kind: str
    force: bool
    # For a format with no room for a comment: whether some content is of this kind.
    recognises: Callable[[bytes], bool] | None = None

    def _seal(self, content: bytes) -> bytes:
        checksum = hashlib.sha256(content).hexdigest()[:16]
        return f"\n<!-- digitbench {self.kind} {checksum} -->\n".encode()

    def holds_an_earlier_one(self) -> bool:
        content = self.path.read_bytes()
        if self.recognises:
            return self.recognises(content)
        body = content[: -len(self._seal(b""))]
        return content == body + self._seal(body)

    def check(self, *inputs: str | Path) -> None:
        """Refuse to lose a file. Call it before long work too, to fail early."""
        if not self.path.parent.is_dir():
            raise InputError(f"the folder {self.path.parent} does not exist")
        if not self.path.is_file():
            return
        if any(os.path.exists(given) and self.path.samefile(given) for given in inputs):
            raise InputError(f"{self.path} is an input; the {self.kind} would overwrite it")
        if not (self.force or not self.path.stat().st_size or self.holds_an_earlier_one()):
            raise InputError(
                f"{self.path} exists and is not an earlier {self.kind}; "
                "give another name, or --force to overwrite it"
            )

    def write(self, content: bytes) -> None:
        self.check()
        exists = self.path.exists()
        if exists and not self.path.is_file():  # a pipe or a device
            self.path.write_bytes(content)
            return
        sealed = content if self.recognises else content + self._seal(content)
        write_atomically(self.path.resolve(), sealed, self.path.stat().st_mode if exists else 0o666)
