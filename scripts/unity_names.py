"""Fails if two files of one unity build have private functions of the same name.

They would overload each other there, and a call could pick the other file's without a word.
Usage: unity_names.py BUILD_DIR
"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

PRIVATE_PART = re.compile(r"^namespace \{\n(.*?)^\}  // namespace$", re.DOTALL | re.MULTILINE)
FUNCTION = re.compile(r"^(?!using|static_assert)[\w\[][^=\n(]*?[ &*]([a-z]\w*)\(", re.MULTILINE)


def clashes_in(unit: Path) -> list[str]:
    files = defaultdict(set)

    for file in re.findall(r'^#include "(/.*\.(?:cpp|cu))"', unit.read_text(), re.MULTILINE):
        for part in PRIVATE_PART.findall(Path(file).read_text()):
            for name in FUNCTION.findall(part):
                files[name].add(file)

    return [f"{name} is in {' and '.join(sorted(where))}" for name, where in files.items() if len(where) > 1]


if __name__ == "__main__":
    commands = json.loads(Path(sys.argv[1], "compile_commands.json").read_text())
    clashes = [clash for command in commands for clash in clashes_in(Path(command["file"]))]
    sys.exit("\n".join(clashes) or 0)
