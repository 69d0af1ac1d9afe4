"""Where a store lives, and how a new version of it takes the old one's place."""

import os
import shutil
from pathlib import Path
from typing import Any

import fsspec

from ampsolvers import InputError
from ampsweep.store import zarr_format
from ampsweep.store.results import Results

_ROOT = "zarr.json"


class Location:
    """A folder on disk. A new store is built beside it, so a crash leaves one of the two whole."""

    def __init__(self, where: str) -> None:
        self.fs: Any = fsspec.filesystem("file")
        self.path = Path(where).expanduser().resolve().as_posix()
        self.name = where

    @staticmethod
    def of(where: str | os.PathLike[str]) -> "Location":
        where = os.fspath(where).removeprefix("file://")
        return _Remote(where) if "://" in where else Location(where)

    def beside(self, suffix: str) -> str:
        folder, _, name = self.path.rpartition("/")
        return f"{folder}/.{name}.ampsweep-{suffix}"

    def _for_zarr(self, path: str) -> Path | str:
        return Path(path)

    def _is_store(self, path: str) -> bool:
        try:
            return zarr_format.is_complete(self.fs.cat_file(f"{path}/{_ROOT}"))
        except (FileNotFoundError, NotADirectoryError):
            return False

    def holds_store(self) -> bool:
        """False if the place is free. Refuses a place that holds anything else."""
        try:
            if self._is_store(self.path) or self.needs_repair():
                return True
            taken = self.fs.exists(self.path) and (
                self.fs.isfile(self.path) or self.fs.ls(self.path)
            )
        except Exception as error:  # each remote file system has its own errors
            raise InputError(f"cannot reach {self.name}: {error}") from None
        if taken:
            raise InputError(
                f"{self.name} exists and is not an ampsweep store; choose another path"
            )
        return False

    def needs_repair(self) -> bool:
        return self._is_store(self.beside("new"))

    def load(self, *, writable: bool = False) -> zarr_format.Store:
        """While a swap is under way, readers get the new store, which holds all of the old."""
        path = self.beside("new") if self.needs_repair() else self.path
        return zarr_format.load(self._for_zarr(path), writable=writable)

    def replace(self, results: Results) -> None:
        try:
            zarr_format.create(self._for_zarr(self.beside("new")), results)
        except OSError:
            self._remove(self.beside("new"))
            raise
        self.repair()

    def repair(self) -> None:
        """Finish a swap whose new store is complete, or drop one whose new store is not."""
        if self.needs_repair():
            self._swap()
        self._remove(self.beside("new"))
        if (old := Path(self.beside("old"))).exists():
            for entry in old.iterdir():  # figures or notes that the user put there
                ours = entry.name == _ROOT or entry.suffix == ".partial" or (entry / _ROOT).exists()
                if not ours and not Path(self.path, entry.name).exists():
                    entry.rename(Path(self.path, entry.name))
            self._remove(str(old))

    def _swap(self) -> None:
        if Path(self.path).exists():
            Path(self.path).rename(self.beside("old"))
        Path(self.beside("new")).rename(self.path)

    def _remove(self, path: str) -> None:
        if Path(path).exists():
            shutil.rmtree(path)


class _Remote(Location):
    """An fsspec URL. Object stores cannot rename, so the new store is copied into place."""

    def __init__(self, where: str) -> None:
        try:
            self.fs, path = fsspec.url_to_fs(where, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise InputError(f"{where}: {error}. For S3, install the extra `s3`") from None
        self.path, self.name = path.rstrip("/"), where
        if "/" not in self.path.strip("/") or any(mark in self.path for mark in "*?[#"):
            raise InputError(f"{where} must name a folder in a bucket, without * ? [ or #")

    def _for_zarr(self, path: str) -> Path | str:
        return str(self.fs.unstrip_protocol(path))

    def repair(self) -> None:
        new = self.beside("new")
        if self.needs_repair():
            if self.fs.exists(f"{self.path}/{_ROOT}"):
                self.fs.rm_file(f"{self.path}/{_ROOT}")
            # Only array folders are ours; anything else here is the user's.
            for root in self.fs.glob(f"{self.path}/*/{_ROOT}"):
                if chunks := [
                    file for file in self.fs.find(root.rpartition("/")[0]) if file != root
                ]:
                    self.fs.rm(chunks)
                self.fs.rm_file(root)
            files = [file for file in self.fs.find(new) if file != f"{new}/{_ROOT}"]
            for part in (files, [f"{new}/{_ROOT}"]):
                self.fs.copy(part, [self.path + file.removeprefix(new) for file in part])
            self.fs.rm_file(f"{new}/{_ROOT}")
        self._remove(new)

    def _remove(self, path: str) -> None:
        if files := self.fs.find(path):
            self.fs.rm(files)
