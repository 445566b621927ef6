"""seeds.py TARGET FOLDER: writes the inputs that a fuzz target starts from."""

import sys
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parent.parent

FOREIGN_TRACE = [
    b"1:1,2\n2:3\n3:4\n",
    b'DTR3e8\nDEFPROCESS 1 NAME "p" PARENT 2\nDF1G0NM"a"X1\nDF0G0NM"z"\nDS1F1LN2\nDSF1NM"f"\nDK1Y7NM"n"T""\n'
    b'DCNT1G0NM"c"P125U""\n',
    b"10000\n*1\nE1\nE2\n10008\n*2\nK1Y7V3\nE0\nCNT1V4000000000000000\n10010\n*1\nL1\nK2YbV6162L2\nL\n10020\n*2\nL\n",
    b"5\r\n*3\r\nKEY 1 TYPE a VALUE 3ff8000000000000\r\nENTER 1 SCL 1\r\n9\r\nLEAVE \r\nNOOP \r\nPB\r\n",
    b'DF2G0NM"local"\n',
    zlib.compress(b"1\n*4\n" + b"E1\nL1\n" * 20)[:-4],
]


def traces() -> Iterator[bytes]:
    samples = [FOREIGN_TRACE]
    for fixture in (ROOT / "tests" / "fixtures").glob("format-*"):
        with tarfile.open(fixture) as archive:
            files = {Path(member.name).name: archive.extractfile(member) for member in archive}
            texts = {name: file.read(3000) for name, file in files.items() if file}
        samples.append(
            [texts.get(name, b"") for name in ["t.otf", "t.0.def", "t.1.events", "t.2.events", "", "", "t.1.side"]]
        )
    for choice in [*range(8), 0x25, 0x80, 0xC3]:
        yield from (bytes([choice, 2, 200]) + b"~".join(files) for files in samples)


if __name__ == "__main__":
    for number, seed in enumerate({"trace": traces}[sys.argv[1]]()):
        Path(sys.argv[2], f"seed-{number}").write_bytes(seed)
