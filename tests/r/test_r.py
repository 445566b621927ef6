"""The installed R package, and `run --auto` on R itself."""

import os
import tarfile
import textwrap
from pathlib import Path

import pytest
from support import ROOT, run, snapshot_of_the_checkout, summary

AUTO = ["ppamltracer", "run", "--auto", "-q", "--"]


@pytest.fixture(autouse=True)
def with_r(monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{Path(os.environ['RSCRIPT']).parent}")


def script(source):
    Path("model.R").write_text(textwrap.dedent(source).lstrip("\n"))
    return [os.environ["RSCRIPT"], "model.R"]


def test_the_package_passes_r_cmd_check_with_its_tests():
    prefix = run("pkg-config", "--variable=prefix", "ppamltracer").stdout.strip()
    # Otherwise R would ask CRAN and Bioconductor about the packages that this one needs.
    Path("repository/src/contrib").mkdir(parents=True)
    Path("repository/src/contrib/PACKAGES").touch()
    names = ["CRAN", "BioCsoft", "BioCann", "BioCexp"]
    repositories = ", ".join(f'{name} = "file://{Path.cwd()}/repository"' for name in names)
    Path("profile.R").write_text(f"options(repos = c({repositories}))\n")
    offline = {"R_PROFILE_USER": Path("profile.R").absolute()}
    offline |= {"_R_CHECK_CRAN_INCOMING_": "false", "_R_CHECK_SYSTEM_CLOCK_": "false"}
    command = [Path(os.environ["RSCRIPT"]).with_name("R"), "CMD", "check", "--as-cran", "--no-manual"]
    checked = run(*command, os.environ["R_TARBALL"], prefix=prefix, timeout=600, **offline).stdout
    print(checked)
    assert "WARNING" not in checked and "checking tests" in checked


def test_the_archive_has_all_of_the_crates_sources():
    """`R CMD build` silently drops some folders, such as any whose name ends in "old"."""
    crates = [path.name for path in (ROOT / "r" / "src" / "rust").iterdir() if path.is_dir()]
    sources = {str(file.relative_to(ROOT)) for crate in crates for file in (ROOT / crate / "src").rglob("*.rs")}
    with tarfile.open(os.environ["R_TARBALL"]) as archive:
        packed = {name.removeprefix("ppamltracer/src/rust/") for name in archive.getnames()}
    assert sources and sources - packed == set()


def test_a_traced_script_sees_and_prints_the_same():
    Path(".Rprofile").write_text('cat("mine\\n"); options(digits = 3)\n')
    command = script("""
        library(splines)
        cat(search(), loadedNamespaces(), ls(all.names = TRUE), pi, "\\n")
        print(tryCatch(library(absent), error = conditionCall))
        library(tools)
        quit(status = 3)
    """)
    plain, traced = run(*command, code=3), run(*AUTO, *command, code=3)
    assert (sorted(traced.stdout.split()), traced.stderr) == (sorted(plain.stdout.split()), plain.stderr)
    assert plain.stdout.startswith("mine\n") and summary().calls["imports"] >= 3 and not summary().warnings("auto")


def test_marked_phases_join_the_automatic_ones():
    command = script("""
        ppamltracer::with_tracer(function(tracer) {
          step <- ppamltracer::phase(tracer, "step")
          for (i in 1:5) ppamltracer::with_phase(step, sqrt(i), i = i)
        })
    """)
    run(*AUTO, *command)
    assert summary().calls["step"] == 5 and "imports" in summary().calls and summary()["complete"]


@pytest.mark.slow
def test_it_installs_from_a_clone_with_cargo(tmp_path):
    run("git", "clone", "-q", snapshot_of_the_checkout(tmp_path / "origin"), "clone")
    os.mkdir("library")
    r = Path(os.environ["RSCRIPT"]).with_name("R")
    # This is what `remotes::install_git` does with a clone.
    run(r, "CMD", "build", "clone/r", timeout=600)
    [tarball] = Path().glob("ppamltracer_*.tar.gz")
    run(r, "CMD", "INSTALL", "--library=library", tarball, timeout=1800)
    shown = run(os.environ["RSCRIPT"], "-e", "ppamltracer::auto(library(splines))", R_LIBS="library").stdout
    assert "imports" in shown
