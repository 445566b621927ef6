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
def test_the_packages_hold_the_libraries_of_all_platforms():
    listed = (
        run("jar", "--list", "--file", os.environ["JAR"]).stdout + run("tar", "-tf", os.environ["NPM_TARBALL"]).stdout
    )
    jar = ["linux-x86_64/lib", "linux-aarch64/lib", "macos-aarch64/lib", "windows-x86_64/ppamltracer_java.dll"]
    assert all(
        name in listed for name in [*jar, "linux-x64.node", "linux-arm64.node", "darwin-arm64.node", "win32-x64.node"]
    )


@pytest.mark.packages
def test_the_command_runs_on_glibc_2_17_and_on_aarch64(driver):
    driver("many_calls", 3)
    old, tarball = os.environ["OLD_GLIBC"], os.environ["C_TARBALL"]
    loaders = {
        "x86_64": [f"{old}/ld-linux-x86-64.so.2", "--library-path", old],
        "aarch64": ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"],
    }
    for processor, loader in loaders.items():
        shutil.unpack_archive(tarball.replace("x86_64", processor), processor)
        assert "3 calls" in run(*loader, *Path(processor).glob("*/bin/ppamltracer"), "summary", "t").stdout


def test_the_pom_for_maven_central():
    command = ["python", ROOT / "ci/pom.py", ROOT / "java/pom.xml"]
    assert "without url, scm/url, scm/connection" in run(*command, PROJECT_URL="").stderr
    done = run(*command, PROJECT_URL="https://example.invalid/p", MAVEN_GROUP_ID="invalid.example")
    assert (
        done.stderr == ""
        and "<groupId>invalid.example</groupId>" in done.stdout
        and "com.galois.ppaml<" not in done.stdout
    )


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
        pytest.param("system library", marks=pytest.mark.packages),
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
