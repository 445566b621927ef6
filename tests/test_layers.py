"""The check that modules import only downward."""

import shutil
import sys
from pathlib import Path

import pytest
from support import ROOT, run


@pytest.mark.parametrize(
    ("file", "addition", "words"),
    [
        ("core/src/calls/call.rs", "use super::lanes::Lanes;", "calls::call imports calls::lanes"),
        ("core/src/time/clock.rs", "fn f() { crate::settings::g() }", "time::clock imports settings, a higher layer"),
        ("analysis/src/otf/lines.rs", "use crate::{name::Name, summary::{Detail}};", "otf imports summary"),
        ("cli/src/output.rs", "use std::os::unix::fs::FileExt;", "output names the operating system"),
        ("python/ppamltracer/_text.py", "def f():\n    from ._phase import Phase", "_text imports _phase"),
    ],
)
def test_a_circle_or_a_stray_system_call_fails_it(file, addition, words):
    for source in [Path(file).parts[0] + "/src", "python/ppamltracer"]:
        shutil.copytree(ROOT / source, source)
    run("git", "init", "--quiet")
    check = [sys.executable, ROOT / "ci" / "layers.py", "."]
    run(*check)
    Path(file).write_text(addition + "\n" + Path(file).read_text().replace("from __future__", "from typing"))
    assert words in run(*check, code=1).stderr
