"""Packages fastpool for the torch that the user already has. building/ does the work."""

import json
import os
import shutil
import sys
import tarfile
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

sys.path.insert(0, str(Path(__file__).resolve().parent / "building"))

from changelog import version_of
from libraries import CMAKE_VARIABLES, ROOT, build_libraries
from nvcc import choose_cuda, nvcc_requirements
from users_torch import advice_without_torch, find_torch

# The command that rebuilds repeats these, so that it can reuse the core.
OPTIONS = ("FASTPOOL_CUDA", "TORCH_CUDA_ARCH_LIST", "CUDA_HOME", *CMAKE_VARIABLES)


class BuildWithCMake(build_ext):
    def run(self) -> None:
        assert TORCH is not None
        cuda = choose_cuda(TORCH)
        if cuda.why_not:
            print(f"fastpool: building for the CPU alone, because {cuda.why_not}")
        for reason in cuda.left_out:
            print(f"fastpool: {reason}")

        module = Path(self.get_ext_fullpath("fastpool._C"))
        module.parent.mkdir(parents=True, exist_ok=True)
        for built in build_libraries(TORCH, cuda):
            target = module if built.stem == "_C" else module.with_name(built.name)
            target.unlink(missing_ok=True)  # a running program may have the old file mapped
            shutil.copy(built, target)
        record = {
            "torch": TORCH.version,
            "architectures": cuda.architectures,
            "left_out": cuda.left_out,
            "no_cuda": cuda.why_not,
            "options": {name: os.environ[name] for name in OPTIONS if name in os.environ},
        }
        module.with_name("_build.json").write_text(json.dumps(record))
        if not self.editable_mode:
            self.pack_source(module.with_name("_source.tar.gz"))

    def pack_source(self, target: Path) -> None:
        """With this, the package can be rebuilt for another torch wherever it came from."""
        self.run_command("egg_info")
        with tarfile.open(target, "w:gz") as archive:
            for name in self.get_finalized_command("egg_info").filelist.files:
                if ".egg-info" not in name:
                    archive.add(name, f"fastpool/{name}")


TORCH = None if "sdist" in sys.argv else find_torch()
# egg_info is also the first step of making an sdist, which needs no torch.
if TORCH is None and not {"sdist", "egg_info"} & set(sys.argv):
    sys.exit(advice_without_torch())

version = version_of((ROOT / "CHANGELOG.md").read_text(encoding="utf-8"))
# Installers refuse a build whose version is not that of its sdist.
if TORCH and not (ROOT / "PKG-INFO").exists():
    version += f"+torch{TORCH.version.replace('+', '.')}"

setup(
    version=version,
    install_requires=[f"torch=={TORCH.package_version}" if TORCH else "torch>=2.11"],
    setup_requires=nvcc_requirements(TORCH) if TORCH else [],
    ext_modules=[Extension("fastpool._C", sources=[])],
    cmdclass={"build_ext": BuildWithCMake},
)
