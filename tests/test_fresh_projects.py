"""A new project in each language installs its package, and runs the example with the sources gone."""

import os
import shutil
from pathlib import Path

import pytest
from support import ROOT, compile_java, run, snapshot_of_the_checkout, whole

BUILD_SECONDS = 900


def assert_samples(*command):
    assert "Posterior means" in run("ppamltracer", "run", "--", *command).stdout
    assert whole().calls["sampling"] == 4


def origin(kind, archive, tmp_path):
    if kind == "git":
        return snapshot_of_the_checkout(tmp_path / "source")
    (tmp_path / "source").mkdir()
    return shutil.copy(os.environ[archive], tmp_path / "source")


@pytest.mark.packages
def test_the_c_tarball():
    shutil.unpack_archive(os.environ["C_TARBALL"], "unpacked")
    (prefix,) = Path("unpacked").absolute().iterdir()
    flags = run(
        "pkg-config", "--cflags", "--libs", "ppamltracer", PKG_CONFIG_PATH=prefix / "lib/pkgconfig"
    ).stdout.split()
    run("cc", "-O2", "-pthread", *(ROOT / "examples/c" / name for name in ["threads.c", "hmc.c"]), *flags, "-lm")
    assert str(prefix) in run("ldd", "a.out").stdout
    assert "4 lanes" in run(prefix / "bin/ppamltracer", "run", "./a.out").stdout and whole().calls["sampling"] == 4


@pytest.mark.packages
def test_cargo_installs_the_command_and_takes_the_crate_from_a_git_url(tmp_path):
    address = f"file://{snapshot_of_the_checkout(tmp_path / 'source')}"
    shutil.copy(ROOT / "examples" / "rust" / "sampler.rs", ".")
    Path("Cargo.toml").write_text(
        '[package]\nname = "user"\nedition = "2024"\n[[bin]]\nname = "sampler"\npath = "sampler.rs"\n'
        f'[dependencies]\nfastrand = "2"\nppamltracer-core = {{ git = "{address}" }}\n'
    )
    for package in [["--git", address, "--locked", "ppamltracer-cli"], ["--path", "."]]:
        run("cargo", "install", "--root", "installed", *package, timeout=BUILD_SECONDS)
    shutil.rmtree(tmp_path / "source")
    assert "4 lanes" in run("installed/bin/ppamltracer", "run", "installed/bin/sampler").stdout
    assert whole().calls["sampling"] == 4


@pytest.mark.packages
def test_a_release_gathers_the_libraries_of_all_platforms():
    dist = Path(os.environ["JAR"]).parent
    jar, tarball = (Path(os.environ[name]).name for name in ["JAR", "NPM_TARBALL"])
    shutil.copytree(dist, "other")
    for library in [Path("native/other/library"), Path("package/native/other.node")]:
        library.parent.mkdir(parents=True)
        library.touch()
    run("jar", "--create", "--file", f"other/{jar}", "native")
    run("tar", "-czf", f"other/{tarball}", "package")
    run(ROOT / "ci" / "gather", "release", "other", dist)
    listed = run("jar", "--list", "--file", f"release/{jar}").stdout + run("tar", "-tf", f"release/{tarball}").stdout
    assert all(
        name in listed for name in ["other/library", "libppamltracer_java", "other.node", "native/linux-", "index.js"]
    )
    assert len(list(Path("release").glob("*.tar.gz"))) == 3


def test_the_jar_alone():
    assert_samples(*compile_java(Path().absolute(), ROOT / "examples" / "java" / "Sampler.java"), "Sampler")


def test_maven():
    version = run("ppamltracer", "--version").stdout.split()[1]
    shutil.copytree(ROOT / "examples" / "java", "src/main/java")
    Path("pom.xml").write_text(f"""<project>
        <modelVersion>4.0.0</modelVersion><groupId>user</groupId><artifactId>user</artifactId><version>1</version>
        <properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target></properties>
        <dependencies><dependency>
            <groupId>com.galois.ppaml</groupId><artifactId>ppamltracer</artifactId><version>{version}</version>
        </dependency></dependencies>
    </project>""")
    plugins = [
        "org.apache.maven.plugins:maven-compiler-plugin:3.16.0:compile",
        "org.codehaus.mojo:exec-maven-plugin:3.6.4:java",
    ]
    assert_samples("mvn", "--batch-mode", "--quiet", *plugins, "-Dexec.mainClass=Sampler")


@pytest.mark.parametrize("kind", ["archive", pytest.param("git", marks=pytest.mark.slow)])
def test_npm(kind, tmp_path, monkeypatch):
    monkeypatch.delenv("NODE_PATH", raising=False)
    monkeypatch.delenv("CARGO_TARGET_DIR", raising=False)
    source = origin(kind, "NPM_TARBALL", tmp_path)
    Path("package.json").write_text("{}")
    run("npm", "install", "--no-audit", f"git+file://{source}" if kind == "git" else source, timeout=BUILD_SECONDS)
    shutil.rmtree(tmp_path / "source")
    assert_samples("node", shutil.copy(ROOT / "examples" / "node" / "sampler.js", "."))


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param("archive", marks=pytest.mark.packages),
        pytest.param("git", marks=pytest.mark.slow),
        "system library",
    ],
)
def test_cabal(kind, tmp_path, monkeypatch):
    monkeypatch.delenv("GHC_ENVIRONMENT", raising=False)
    monkeypatch.setenv("CABAL_DIR", str(tmp_path))
    (tmp_path / "config").touch()
    source = origin(kind, "CABAL_SDIST", tmp_path)
    shutil.copy(ROOT / "examples" / "haskell" / "Sampler.hs", ".")
    Path("user.cabal").write_text(
        "cabal-version: 2.4\nname: user\nversion: 1\nexecutable sampler\n"
        "  main-is: Sampler.hs\n  default-language: Haskell2010\n  build-depends: base, deepseq, ppamltracer\n"
    )
    projects = {
        "archive": f"packages: . {source}\n",
        "git": f"packages: .\nsource-repository-package\n  type: git\n  location: file://{source}\n  subdir: haskell\n",
        "system library": f"packages: . {source}\nconstraints: ppamltracer +system-library\n",
    }
    Path("cabal.project").write_text(projects[kind])
    run("cabal", "build", "sampler", timeout=BUILD_SECONDS)
    program = shutil.copy(run("cabal", "list-bin", "sampler").stdout.splitlines()[-1], ".")
    shutil.rmtree(tmp_path / "source")
    shutil.rmtree("dist-newstyle")
    assert ("libppamltracer" in run("ldd", program).stdout) == (kind == "system library")
    assert_samples(program)
