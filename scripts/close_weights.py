"""Exits with 1 unless two checkpoints' items agree: floats within a tolerance, and all else in every bit.

Usage: close_weights.py EXPECTED ACTUAL TOLERANCE ITEM...
"""

import array
import json
import sys
from pathlib import Path
from typing import Any


def bytes_in(path: Path, name: str) -> bytes:
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])

    stored_as = header.get("__metadata__", {}).get(f"tandem.alias.{name}", name)
    first, end = header[stored_as]["data_offsets"]
    return data[start + first : start + end]


def tensors_of(checkpoint: Path, item: str) -> dict[str, tuple[Any, bytes]]:
    """Each tensor's dtype and shape, and its bytes."""
    tensors = json.loads((checkpoint / "manifest.json").read_text())["items"][item]["tensors"]
    return {
        name: (
            (entry["dtype"], entry["shape"]),
            b"".join(bytes_in(checkpoint / f, name) for f in entry["files"]),
        )
        for name, entry in tensors.items()
    }


def are_close(expected: tuple[Any, bytes], actual: tuple[Any, bytes], tolerance: float) -> bool:
    if expected[0] != actual[0] or expected[0][0] != "F32":
        return expected == actual

    pairs = zip(array.array("f", expected[1]), array.array("f", actual[1]), strict=True)
    return all(abs(a - b) <= tolerance for a, b in pairs)


def main() -> None:
    first, second, tolerance, *items = sys.argv[1:]

    for item in items:
        expected, actual = tensors_of(Path(first), item), tensors_of(Path(second), item)

        for name in expected | actual:
            if name not in expected or name not in actual:
                sys.exit(f"{item}: '{name}' is in only one of {first} and {second}")
            if not are_close(expected[name], actual[name], float(tolerance)):
                sys.exit(f"{item}: '{name}' differs by more than {tolerance} between {first} and {second}")


if __name__ == "__main__":
    main()
