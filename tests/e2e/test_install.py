"""`cmake --install`, and what the packages are made with. scripts/fresh-root tries the packages."""

import json
import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import dockerfile
import libraries
from support.manual import dead_links

ROOT = Path(__file__).resolve().parents[2]

PROGRAM = """
#include <millrace.h>
#include <stdio.h>
int main(void) { return puts(millrace_version()) < 0; }
"""


def output(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


@pytest.fixture(scope="module")
def prefix(millrace, tmp_path_factory):
    """Moved after it was installed, as a tarball is."""
    if not millrace.with_name("millrace.pc").exists():
        pytest.skip(f"{millrace} is not in a build folder that can be installed")
    folder = tmp_path_factory.mktemp("install")
    output("cmake", "--install", millrace.parent, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def distribution():
    if not Path("/var/lib/dpkg/status").exists():
        pytest.skip("packages are made on Debian or Ubuntu")
    return libraries.Distribution(Path("/"), output("gcc", "-print-multiarch").strip())


def test_all_that_the_manual_lists_is_installed(prefix):
    section = (ROOT / "docs/install.md").read_text().split("## What is installed")[1].split("\n## ")[0]
    paths = re.findall(r"`((?:bin|include|lib|share)/[^`]+)`", section)
    assert len(paths) > 10
    assert [path for path in paths if not any(found.stat().st_size for found in prefix.glob(path))] == []
    assert [path.name for path in (prefix / "include").iterdir()] == ["millrace.h"]
    assert os.access(prefix / "lib/systemd/system-generators/millrace-generator", os.X_OK)


def test_the_installed_manual_has_all_that_it_links_to(prefix):
    assert dead_links(prefix / "share/doc/millrace") == []


def test_secrets_beside_the_compose_file_are_not_installed(millrace, prefix, tmp_path):
    """The build's own rules, on a copy of deploy/."""
    copy = shutil.copytree(ROOT / "deploy", tmp_path / "deploy")
    for name in (".env", "notes.txt"):
        (copy / name).write_text("HF_TOKEN=secret\n")
    rules = tmp_path / "rules.cmake"
    rules.write_text(
        millrace.with_name("cmake_install.cmake").read_text().replace(f'{ROOT}/deploy"', f'{copy}"')
    )
    output("cmake", f"-DCMAKE_INSTALL_PREFIX={tmp_path}/prefix", "-P", rules)
    installed = tmp_path / "prefix/share/doc/millrace/deploy"
    assert (installed / "notes.txt").exists() and not (installed / ".env").exists()


def test_the_installed_program_answers_a_job(prefix, tiny_model):
    job = '{"id": "a", "prompt": " abc", "max_tokens": 2}\n'
    result = json.loads(
        output(prefix / "bin/millrace", "batch", "-", "-m", tiny_model, input=job, cwd=prefix)
    )
    assert (result["id"], result["error"]) == ("a", None)


def pkg_config(prefix, *questions):
    environment = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    return output("pkg-config", *questions, "millrace", env=environment)


def build_program(prefix, path):
    """Returns where the linker found each library that libmillrace needs."""
    flags = [*pkg_config(prefix, "--cflags", "--libs").split(), f"-Wl,--verbose,-rpath,{prefix}/lib"]
    log = output("gcc", "-x", "c", "-", *flags, "-o", path, input=PROGRAM, env=os.environ | {"LC_ALL": "C"})
    return dict(re.findall(r"^found (\S+) at (.+)", log, re.M))


def test_a_c_program_builds_with_pkg_config(prefix, tmp_path):
    build_program(prefix, tmp_path / "hello")
    assert output(tmp_path / "hello") == pkg_config(prefix, "--modversion")


def test_the_deb_depends_on_the_package_of_each_library(prefix, distribution):
    packages = re.findall(r"(\S+) \(>= [^)]+\)", libraries.depends(prefix, distribution))
    assert {"libc6", "librdkafka1", "libjansson4"} <= set(packages)


def test_the_tarball_carries_each_library_with_its_licence(prefix, distribution, tmp_path):
    if platform.libc_ver()[1] not in ("2.35", "2.36"):
        pytest.skip("the tarball is made on Debian 12")
    output("cp", "--archive", f"{prefix}/.", tmp_path)
    libraries.carry(tmp_path, distribution)

    for file in ("bin/millrace", "lib/libmillrace.so"):
        loaded = dict(re.findall(r"(\S+) => (\S+)", output("ldd", tmp_path / file)))
        from_system = {name for name, path in loaded.items() if not path.startswith(str(tmp_path))}
        assert from_system <= {"libc.so.6", "libm.so.6", "libresolv.so.2", "libgcc_s.so.1", "libstdc++.so.6"}
    licences = tmp_path / "share/doc/millrace/licenses"
    rows = [line.split("\t") for line in (licences / "sources.tsv").read_text().splitlines()[1:]]
    carried = {path.name for path in (tmp_path / "lib/millrace").iterdir()}
    assert {name for name, _, _ in rows} == carried
    linked = build_program(tmp_path, tmp_path / "hello")
    assert "libnghttp2.so.14" in linked  # which only libcurl needs
    assert [path for name, path in linked.items() if name in carried and str(tmp_path) not in path] == []
    assert all((licences / package).stat().st_size for _, package, _ in rows)
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in (licences / "LGPL-3").read_text()


@pytest.mark.parametrize("version", ["GLIBC_2.35", "GLIBC_2.100", "GLIBC_ABI_DT_RELR", "GLIBCXX_3.4.30"])
def test_a_file_that_is_too_new_for_amazon_linux_is_refused(version, tmp_path):
    build = ["gcc", "-shared", "-fPIC", "-nostdlib", "-x", "c", "-", "-x", "none"]
    (tmp_path / "map").write_text("GLIBC_2.34 { old; }; " + version + " { new; };")
    options = ["-Wl,--version-script=map,-soname=libc.so.6", "-o", "fake.so"]
    output(*build, *options, input="int old, new;", cwd=tmp_path)
    for name in ("old", "new"):
        output(*build, "fake.so", "-o", name, input=f"extern int {name}; int *use = &{name};", cwd=tmp_path)

    libraries.check_versions([tmp_path / "old"])
    with pytest.raises(libraries.PackagingError, match=f"^new needs {version} of libc.so.6\n.*Debian 12"):
        libraries.check_versions([tmp_path / "old", tmp_path / "new"])


def test_the_image_is_given_each_folder_that_the_build_needs():
    folders = re.search(r"foreach\(folder ([^)]+)\)", (ROOT / "CMakeLists.txt").read_text())[1].split()
    assert {folder.split("/")[0] for folder in folders} <= set(dockerfile.context_paths())
