"""seeds.py TARGET FOLDER: writes the inputs that a fuzz target starts from."""

import gzip
import struct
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
        names = ["t.otf", "t.0.def", "t.1.events", "t.2.events", "", "", "t.1.side", "t.2.figures"]
        samples.append([texts.get(name, b"") for name in names])
    for choice in [*range(8), 0x25, 0x80, 0xC3]:
        yield from (bytes([choice, 2, 200]) + b"~".join(files) for files in samples)


def record(kind: int, *fields: int | bytes) -> bytes:
    payload = b"".join(it if isinstance(it, bytes) else bytes([1, it]) for it in fields)
    return bytes([kind, len(payload)]) + payload


def chunk(events: int, *records: bytes) -> bytes:
    return b"\3\x42" + struct.pack("<QQ", 1, events) + b"".join(records) + b"\2\1"


def archives() -> Iterator[bytes]:
    def at(tick: int) -> bytes:
        return b"\5" + struct.pack("<Q", tick)

    notes = (
        b'DCMT"ppamltracer writer id=1 pid=1 host=h label= call_ns=9"\nDCMT"ppamltracer stream id=1 writer=1 cpu=1"\n'
    )
    texts = [b"", b"a", b"b", b"ppamltracer.notes", notes, b"ppamltracer.wait", b"ppamltracer.continued"]
    definitions = [record(5, 100, 0, 200, 9), *(record(10, id, text + b"\0") for id, text in enumerate(texts))]
    definitions += [
        record(13, 0, 1, b"\1", 0),
        *(record(14, id, 1, b"\1", 9, id) for id in [0, 1]),
        record(34, 0, 1, 0, 0),
    ]
    definitions += [
        *(record(15, id, id + 1, 0, b"\1", 1, 3, 4) for id in [0, 1]),
        record(11, 0, 6, b"\x08"),
        record(23, 0, 5, b"\2"),
    ]
    definitions += [
        record(19, 0, 1, 0, b"\1\0\4\1", 0, 0),
        record(20, 0, b"\1", 0, b"\0"),
        record(21, 1, 0),
        record(29, 0, 3, 4),
    ]
    cycles = [record(31, 0, b"\1\4", count) for count in [5, 90]]
    events = [
        at(10),
        cycles[0],
        b"\x0c\0",
        record(6, 1, 0, b"\x08", 1),
        record(66, 0, 2),
        record(34, 0, 7),
        at(50),
        record(67, 0),
    ]
    events += [b"\x10\1\3", cycles[1], b"\x0d\0"]
    local = [
        record(5, b"\3", 2, b"\0", 1, 0),
        *(record(6, struct.pack("<Q", tick), tick, bytes(8)) for tick in [1, 99]),
    ]
    for creator in [b"ppamltracer", b"other"]:
        layout = struct.pack("<QQBBQQ", 1 << 18, 1 << 18, 1, 1, 2, len(definitions))
        anchor = b"\3\x42OTF2\0\3\2\3\0\2" + layout + b"\0" + creator + bytes(22)
        files = [anchor, chunk(0, *definitions), chunk(8, *events), chunk(0, *local), chunk(8, *events)]
        yield from (bytes([choice, 2]) + b"~".join(files) for choice in range(8))


CACHEGRIND = b"""desc: D1 cache: 32768 B, 64 B, 8-way associative
cmd: ./a
events: Ir Dr D1mr Dw D1mw
fl=./a/../b.c
fn=f::h0123456789abcdef
1 5 . 1
0 -2 3
summary: 3 3 1
"""
CALLGRIND = b"""# callgrind format
creator: callgrind-3.19.0
part: 1
desc: Trigger: Client Request: ppamltracer phase name=a%20b
positions: instr line
events: Ir Dr Dw D1mr D1mw D2mr D2mw
summary: 0
ob=(1) /bin/sh
fl=(0) /x/a.c
fn=(1) (below main)
0x4580 3 1 1
fi=(2) b.h
+4 -1 2 0 1 0 1
cob=(2) ???
cfi=(0)
cfn=(3) g'2
calls=1 0x10 +3
* * 9 9
jcnd=1/2 +3 *
* *
fe=(0)
totals: 3 1 1 0 1
"""


def profiles() -> Iterator[bytes]:
    for sample in [CACHEGRIND, CALLGRIND, CALLGRIND.replace(b"totals", b"#").replace(b"creator", b"#")]:
        yield from [sample, gzip.compress(sample), sample + b"~" + sample.replace(b"/x/", b"/y/")]


STAN_COMMENTS = b"""# stan_version_major = 2
# model = m_model
# start_datetime = 2026-01-31 19:39:16 UTC
# method = sample
# num_samples = 12
# num_warmup = 5
# data
# file = d.json
lp__,stepsize__,treedepth__,n_leapfrog__,divergent__,energy__,tau,b.1,b.2,twice
# Adaptation terminated
# Diagonal elements of inverse mass matrix:
# 1, 1, 1
"""
STAN_SOURCE = b"""parameters { real<lower=0> tau; vector[2] b; } // A comment.
model { profile("all") { b ~ normal(0, tau); target += exponential_lpdf(tau | 1); } }
generated quantities { real twice = 2 * tau; }
"""


def stan_fits() -> Iterator[bytes]:
    rows = b"".join(b"-%d,0.5,2,3,0,%d,1.%d,%d,-%d,2\n" % (n, n % 5, n, n % 3, n % 7) for n in range(12))
    times = b"#  Elapsed Time: 1 seconds (Warm-up)\n#  2 seconds (Sampling)\n"
    chains = [b"# id = %d\n" % number + STAN_COMMENTS + rows + times for number in [1, 2]]
    yield b"\0".join([*chains, STAN_SOURCE, b'{"x": [1, 2, 3, 4, 5], "X": [[1], [2], [3], [4], [5]]}'])


if __name__ == "__main__":
    seeds = {"trace": traces, "archive": archives, "profile": profiles, "stan": stan_fits}
    for number, seed in enumerate(seeds[sys.argv[1]]()):
        Path(sys.argv[2], f"seed-{number}").write_bytes(seed)
