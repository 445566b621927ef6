"""Building instrumented programs, and running them under `--auto`."""

from pathlib import Path

from support import TESTS, compile_c, run

PROGRAMS = TESTS / "auto" / "programs"


def build(output, *arguments, compiler="cc"):
    compile_c(output, "-finstrument-functions", *arguments, compiler=compiler, with_library=False)


def build_text(source, text, *arguments, compiler="cc"):
    """Returns the program, which is named after the source."""
    Path(source).write_text(text)
    build(Path(source).stem, source, *arguments, compiler=compiler)
    return f"./{Path(source).stem}"


def auto(*command, options=(), **settings):
    return run("ppamltracer", "run", "--auto", "-q", *options, "--", *command, **settings)


def paths(nodes, above=()):
    for node in nodes:
        yield (*above, node["name"])
        yield from paths(node["children"], (*above, node["name"]))
