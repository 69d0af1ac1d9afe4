"""What a store says of itself: its study, and which of the folder's entries are ampsweep's.

The record is the attributes of a subgroup, because xarray rewrites those of the root when it adds a
variable. The root has a copy, for plain xarray.
"""

from dataclasses import dataclass, replace
from typing import Any

from ampsolvers import InputError
from ampsolvers.component import require
from ampsweep.spec.study import Study
from ampsweep.store import results, zarr_format
from ampsweep.store.location import OURS, Location
from ampsweep.store.zarr_format import METADATA

FORMAT = 2
RECORD = f"{OURS}/{METADATA}"
#: A rebuild writes its arrays under STAGE, and takes effect at the moment that JOURNAL appears.
STAGE, JOURNAL = f"{OURS}/next", f"{OURS}/journal.json"
ROOT_KEYS = "ampsweep_format", "versions", "spec"


@dataclass(frozen=True)
class Record:
    #: The values of `ROOT_KEYS`.
    attrs: dict[str, Any]
    #: The arrays that ampsweep wrote.
    owned: list[str]
    #: Differs after each rebuild.
    generation: str = ""
    #: Of a rebuild that is not yet in place: the arrays under `STAGE`, and those that it removes.
    staged: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()

    @property
    def study(self) -> Study:
        repeats = self.attrs["ampsweep_format"] == 1
        return replace(Study.from_attrs(self.attrs), fixed_options_repeat=repeats)

    def entry(self, name: str) -> str:
        """Where that array is now."""
        return f"{STAGE}/{name}" if name in self.staged else name


def find(location: Location) -> Record | None:
    """None if the place is free. Refuses a place that holds anything but a store."""
    with location.reaching():
        root = location.read_json(METADATA)
        attrs = root.get("attributes", {}) if zarr_format.kind_of(root) == "group" else {}
        _check_format(location, attrs)
        data = location.read_json(JOURNAL) or (location.read_json(RECORD) or {}).get("attributes")
        if data:
            _check_format(location, data["attrs"])
            lists = {key: tuple(data.get(key, ())) for key in ("staged", "removed")}
            return Record(**data | lists)
        if attrs.keys() >= set(ROOT_KEYS):  # format 1, or a copy that xarray made
            record = Record({key: attrs[key] for key in ROOT_KEYS}, owned=[])
            names = results.array_names(record.study, attrs["ampsweep_format"])
            return replace(record, owned=names)
        _check_free(location)
    return None


def _check_format(location: Location, attrs: dict[str, Any]) -> None:
    found = attrs.get("ampsweep_format", FORMAT)
    require(
        found <= FORMAT,
        f"{location.name} has store format {found}, and this release reads up "
        f"to {FORMAT}; upgrade ampsweep",
    )


def _check_free(location: Location) -> None:
    """A mount point has `lost+found`, and a study's own folder has its spec."""
    others = [
        name
        for name in location.children()
        if name not in (OURS, "lost+found") and not name.startswith(".")
        if not name.endswith(".toml")
    ]
    if others or location.fs.isfile(location.path):
        raise InputError(f"{location.name} exists and is not an ampsweep store")
    folder, _, name = location.path.rpartition("/")
    swapped = f"{folder}/.{name}.ampsweep-new"
    require(
        not location.fs.exists(f"{swapped}/{METADATA}"),
        f"release 0.1 was stopped while it wrote {location.name}, and left the store in {swapped}; "
        f"rename that to {name}",
    )


def publish(location: Location, record: Record) -> None:
    """Bring the root's attributes and consolidated metadata up to date; the user's stay."""
    old = location.read_json(METADATA)
    attrs = old.get("attributes", {}) if zarr_format.kind_of(old) else {}
    root = zarr_format.group(attrs | record.attrs, _members(location, ""))
    if root != old:
        location.write_json(METADATA, root)


def withdraw(location: Location) -> None:
    """List no members, so that plain xarray cannot mix the arrays of two grids."""
    old = location.read_json(METADATA)
    if zarr_format.kind_of(old):
        location.write_json(METADATA, zarr_format.group(old.get("attributes", {}), {}))


def _members(location: Location, group: str) -> dict[str, Any]:
    """By hand, since Zarr's own walk fails or warns on what else a user may keep here."""
    found = {}
    for name in location.children(group):
        path = f"{group}/{name}".lstrip("/")
        metadata: Any = None if path == OURS else location.read_json(f"{path}/{METADATA}")
        if (kind := zarr_format.kind_of(metadata)) == "array":
            found[path] = metadata
        elif kind == "group":
            found[path] = zarr_format.group(metadata.get("attributes", {}), {})
            found |= _members(location, path)
    return found
