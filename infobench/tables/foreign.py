"""Containers that are not read, each with the command that converts it."""

import shlex
from pathlib import Path

_HDF5 = b"\x89HDF\r\n\x1a\n"
_TO_CSV = 'python -c "import sys, %s; %s(sys.argv[1]).to_df().to_csv(sys.argv[2])" {} {}'
# By suffix: what the file is, the command, and the suffix of its result.
_CONVERSIONS = {
    ".biom": ("BIOM 2, an HDF5 file", "biom convert -i {} -o {} --to-tsv", ".tsv"),
    ".h5ad": ("AnnData's HDF5 file", _TO_CSV % ("anndata", "anndata.read_h5ad"), ".csv"),
    ".h5": (
        "an HDF5 file, perhaps Cell Ranger's (whose folder of the same name can be read)",
        _TO_CSV % ("scanpy", "scanpy.read_10x_h5"),
        ".csv",
    ),
    ".qza": ("a QIIME 2 archive", "qiime tools export --input-path {} --output-path {}", ""),
}


def refuse_foreign(path: Path, content: bytes) -> None:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if not content.startswith(b"PK" if suffix == ".qza" else _HDF5):
        return
    unknown = ("an HDF5 file, perhaps BIOM 2", *_CONVERSIONS[".biom"][1:])
    kind, command, result = _CONVERSIONS.get(suffix, unknown)
    names = (shlex.quote(str(p)) for p in (path, path.with_name(f"{path.stem}-converted{result}")))
    raise ValueError(f"it is {kind}; convert it first, with: {command.format(*names)}")
