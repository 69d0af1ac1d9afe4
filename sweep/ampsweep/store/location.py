"""A store's folder, on disk or at an fsspec URL. Entries are named by their path inside it."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import fsspec

from ampsolvers import InputError

#: The subgroup that holds the study's record, the lease and a rebuild in progress.
OURS = "_ampsweep"


class Location:
    def __init__(self, where: str) -> None:
        self.fs: Any = fsspec.filesystem("file", auto_mkdir=True)
        self.path = Path(os.path.expanduser(where)).resolve().as_posix()
        self.name = where

    @staticmethod
    def of(where: str | os.PathLike[str]) -> "Location":
        where = os.fspath(where).removeprefix("file://")
        return _Remote(where) if "://" in where else Location(where)

    def at(self, entry: str) -> str:
        return f"{self.path}/{entry}".rstrip("/")

    def for_zarr(self, entry: str) -> Path | str:
        return Path(self.at(entry))

    def read_json(self, entry: str) -> Any:
        """None if it is not there, or is not JSON."""
        try:
            return json.loads(self.fs.cat_file(self.at(entry)))
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
            return None

    def write_json(self, entry: str, data: Any) -> None:
        """All of it or none, even if the machine loses power."""
        draft = Path(self.at(f"{OURS}/draft"))
        with draft.open("w", encoding="utf-8") as file:
            json.dump(data, file, indent=1)
            file.flush()
            os.fsync(file.fileno())
        Path(self.at(entry)).parent.mkdir(exist_ok=True)
        draft.replace(self.at(entry))

    def children(self, entry: str = "") -> list[str]:
        try:
            paths = self.fs.ls(self.at(entry), detail=False)
        except (FileNotFoundError, NotADirectoryError):
            return []
        return sorted(
            path.rstrip("/").rpartition("/")[2] for path in paths if path != self.at(entry)
        )

    def files(self, entry: str) -> list[str]:
        """All the files under an entry, by their path from it."""
        root = self.at(entry)
        return [path.removeprefix(root).lstrip("/") for path in self.fs.find(root)]

    def copy(self, source: str, target: str) -> None:
        for file in self.files(source):
            self.fs.cp_file(self.at(f"{source}/{file}"), self.at(f"{target}/{file}"))

    def remove(self, entry: str) -> None:
        if (path := Path(self.at(entry))).is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

    def remove_if_empty(self, entry: str) -> None:
        with contextlib.suppress(OSError):
            Path(self.at(entry)).rmdir()

    def touch(self, entry: str) -> None:
        """Its folder must exist: one that was moved away is not made anew."""
        Path(self.at(entry)).touch()

    def make_folder(self, entry: str) -> None:
        Path(self.at(entry)).mkdir(parents=True, exist_ok=True)

    def check_writable(self, entries: Iterable[str]) -> None:
        """Refuse folders that may not be changed. The mode binds the superuser too."""
        for path in (Path(self.at(entry)) for entry in entries):
            if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
                raise InputError(f"cannot write {self.name}: {path} is write-protected")

    def is_fault(self, error: BaseException) -> bool:
        """Does the error come from the storage?"""
        return isinstance(error, OSError)

    @contextlib.contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self.is_fault(error):
                raise
            raise InputError(f"cannot reach {self.name}: {error}") from None


class _Remote(Location):
    """An object store has no folders, and writes each object whole."""

    def __init__(self, where: str) -> None:
        try:
            self.fs, path = fsspec.url_to_fs(where, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise InputError(f"{where}: {error}. For S3, install the extra `s3`") from None
        self.path, self.name = path.rstrip("/"), where
        if "/" not in self.path.strip("/") or any(mark in self.path for mark in "*?[#"):
            raise InputError(f"{where} must name a folder in a bucket, without * ? [ or #")

    def for_zarr(self, entry: str) -> Path | str:
        return str(self.fs.unstrip_protocol(self.at(entry)))

    def write_json(self, entry: str, data: Any) -> None:
        self.fs.pipe_file(self.at(entry), json.dumps(data, indent=1).encode())

    def copy(self, source: str, target: str) -> None:
        files = self.files(source)
        self.fs.copy(*([self.at(f"{top}/{file}") for file in files] for top in (source, target)))

    def remove(self, entry: str) -> None:
        if files := self.fs.find(self.at(entry)):
            self.fs.rm(files)

    def remove_if_empty(self, entry: str) -> None:
        pass

    def touch(self, entry: str) -> None:
        self.fs.pipe_file(self.at(entry), b"")

    def make_folder(self, entry: str) -> None:
        pass

    def check_writable(self, entries: Iterable[str]) -> None:
        pass

    def is_fault(self, error: BaseException) -> bool:
        """Each client library has errors of its own, and botocore's are no OSError."""
        return isinstance(error, OSError) or type(error).__module__.startswith(
            ("botocore", "aiobotocore", "aiohttp")
        )
