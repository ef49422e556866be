"""Files of named arrays: NumPy's `.npz` and MATLAB's `.mat`. Nothing is unpickled."""

import math
import zipfile

import numpy as np

from experiments.data.dataset import Array, DataError
from experiments.data.files import ARCHIVE_FAULTS, Entry, blaming, check_size

type Roles = dict[tuple[str, str], Array]

_WORDS = {"images": ("x", "images", "data"), "labels": ("y", "labels", "target")}
_ROLES = {
    name: (part or "train", kind)
    for kind, words in _WORDS.items()
    for word in words
    for part in ("train", "test", "")
    for name in (part + word, word + part)
}


def _roles(names: list[str], path: str) -> dict[tuple[str, str], str]:
    plain = {name: name.lower().removesuffix(".npy").replace("_", "") for name in names}
    found = [(_ROLES[plain[name]], name) for name in names if plain[name] in _ROLES]
    if not found or len(dict(found)) < len(found):
        raise DataError(
            f"{path}: holds {', '.join(names[:8]) or 'nothing'}; it needs one each of x_train and "
            "y_train (or trainX and trainY), and may have x_test and y_test"
        )
    return dict(found)


def read_npz(entry: Entry) -> Roles:
    from tokenize import TokenError

    arrays = {}
    with (
        blaming(entry.path, *ARCHIVE_FAULTS, SyntaxError, TokenError, TypeError),
        entry.open() as file,
        zipfile.ZipFile(file) as archive,
    ):
        check_size(entry.path, sum(member.file_size for member in archive.infolist()))
        for role, name in _roles(archive.namelist(), entry.path).items():
            with archive.open(name) as member:
                first_version = np.lib.format.read_magic(member) == (1, 0)
                read_header = (
                    np.lib.format.read_array_header_1_0
                    if first_version
                    else np.lib.format.read_array_header_2_0
                )
                shape, _, dtype = read_header(member)
                if dtype.hasobject:
                    raise DataError(
                        f"{entry.path}: {name} holds pickled objects, which are never loaded"
                    )
                if math.prod(shape) * dtype.itemsize > archive.getinfo(name).file_size:
                    raise DataError(
                        f"{entry.path}: {name} is cut off; its header claims shape {shape}"
                    )
                member.seek(0)
                arrays[role] = np.lib.format.read_array(member, allow_pickle=False)
    return arrays


def read_mat(entry: Entry) -> Roles:
    from scipy import io

    # SciPy meets a damaged file with nearly any exception.
    with blaming(entry.path, Exception), entry.open() as file:
        if io.matlab.matfile_version(file)[0] == 2:
            raise DataError(f"{entry.path}: is a version 7.3 file; save it again with -v7")
        listed = {name: (shape, kind) for name, shape, kind in io.whosmat(file)}
        names = _roles(list(listed), entry.path)
        size = 0
        for name in names.values():
            shape, kind = listed[name]
            if not kind.startswith(("int", "uint", "single", "double", "logical")):
                raise DataError(f"{entry.path}: {name} is a {kind} array, not a plain numeric one")
            size += math.prod(shape) * np.dtype(kind.replace("logical", "bool")).itemsize
        check_size(entry.path, size)
        content = io.loadmat(file, variable_names=list(names.values()))
        return {role: content[name] for role, name in names.items()}
