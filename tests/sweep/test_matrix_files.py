import gzip
import hashlib
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

from ampsolvers import AWGN, GaussBernoulli
from ampsolvers.matrix import as_matrix
from ampsweep import InputError
from ampsweep.execution import instances
from ampsweep.execution.running import Sweep
from ampsweep.spec.matrix_file import File, digest, digests, load
from helpers import run, same_values, spec, write

PHI = np.random.default_rng(0).normal(size=(4, 5))
FRAME = pd.DataFrame(PHI)
NAMED = pd.DataFrame(PHI, ["r 1", "r,2", "r3", "r4"], ["a", "b; c", "d1", "e", "400nm"])
PLAIN = FRAME.to_csv(header=False, index=False)
OCTAVE = "# Created by Octave 9.2.0\n# name: A\n# type: matrix\n# rows: 4\n# columns: 5\n"
OCTAVE += PLAIN.replace(",", " ") + "\n\n"


def dense(path, variable=None):
    array = load(Path(path), variable)
    return array.toarray() if scipy.sparse.issparse(array) else array


def mostly_zeros(share):
    """Masking leaves −0 where an entry was negative."""
    rng = np.random.default_rng(2)  # leaves no column empty
    return rng.normal(size=(60, 100)) * (rng.random((60, 100)) >= share)


def of_file(path, solvers=("amp",), **keys):
    return spec(2, solvers, matrix="file", path=path, n=None, alpha=None, rho=0.05, **keys)


def test_a_matrix_file_in_any_format_gives_the_same_study():
    phi = np.random.default_rng(0).normal(size=(60, 100))
    np.save("a.npy", phi)
    np.savez("a.npz", phi=phi)
    scipy.io.savemat("a.mat", {"A": phi, "note": 3})
    scipy.io.mmwrite("a.mtx", phi)
    scipy.sparse.save_npz("sparse.npz", scipy.sparse.csr_array(phi))

    def of(path):
        return spec(
            solvers=["swamp"], matrix="file", path=path, n=None, alpha=None, rho=[0.1, 0.55]
        )

    assert (
        len(
            {
                Sweep(of(f"a.{end}")).study.digests["matrix file"]
                for end in ("npy", "npz", "mat", "mtx")
            }
        )
        == 1
    )
    dense = run(of("a.npy"))
    same_values(dense, run(of("a.npy"), "processes.zarr", workers=2))
    for ds in (dense, run(of("sparse.npz"), "sparse.zarr")):
        assert (ds["nmse"] < 1e-6).all("trial").values.tolist() == [[True, False]]
    np.save("a.npy", 2 * phi)
    with pytest.raises(InputError, match="matrix file have changed"):
        run(of("a.npy"))


def test_a_pickled_matrix_is_not_loaded():
    np.save("a.npy", np.array([[{}]]), allow_pickle=True)
    with pytest.raises(InputError, match="allow_pickle"):
        Sweep(spec(matrix="file", path="a.npy"))


TEXTS = {
    "plain.csv": PLAIN,
    "excel.CSV": "\ufeff" + (PLAIN + ",,,,\n\n").replace("\n", "\r\n"),
    "mac.csv": PLAIN.replace("\n", "\r"),
    "semicolons.csv": PLAIN.replace(",", ";"),
    "spaces.csv": PLAIN.replace(",", " , "),
    "pandas.csv": FRAME.to_csv(),
    "names.csv": NAMED.to_csv(),
    "named-index.tsv": NAMED.to_csv(sep="\t", index_label="id"),
    "header.csv": NAMED.to_csv(index=False),
    "labels.csv": NAMED.to_csv(header=False),
    "quoted.csv": NAMED.to_csv(quoting=1),
    "numpy.txt": "# a b c d e\n" + PLAIN.replace(",", " ") + "# end\n",
    "r.txt": NAMED.set_axis([*"1234"]).to_csv(sep=" ", index_label=False, quoting=2),
    "matlab.dat": "".join(f"   {line.replace(',', '  ')}\n" for line in PLAIN.split()),
    "matlab-tabs.txt": PLAIN.replace(",", "\t ").replace("\n", "\t\n"),
    "octave.mat": OCTAVE,
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_as_programs_save_it(name):
    Path(name).write_bytes(TEXTS[name].encode())
    assert np.array_equal(dense(name), PHI)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NAMED.to_csv(index=False).replace("400nm", "400"), "line 1, column 2: 'b; c'"),
        (FRAME.to_csv(index=False), "line 1 counts 0, 1, 2, …, so it may be a header"),
        (FRAME.to_csv(header=False), "first column counts 0, 1, 2, …, so it may be an index"),
        (NAMED.reset_index(drop=True).to_csv(index_label="id"), "may be an index"),
        ("400,410,420,430\n.5,.1,.2,.3\n", "may be a header"),
        ("1,5;2,5\n3,5;4,5\n", "line 1, column 2: '2,5' is not a number; .* decimal points"),
        ("1,5 2,5\n3,5 4,5\n", "line 1, column 2: '5 2'"),
        ("5,2\n\n3,1.5D+02\n", r"line 3, column 2: '1.5D\+02' .* exponent with E"),
        ("5,2,7\n3,,4\n", "line 2, column 2: a cell is empty"),
        ("5,2,7\n3,4,\n", "line 2, column 3: a cell is empty"),
        (",2,7\n3,1,4\n", "line 1, column 1: a cell is empty"),
        ("5,2\n,\n3,4\n", "line 2: every cell is empty"),
        ("NA,NA\n3,4\n", "line 1, column 2: 'NA'"),
        ("5,2\n3,nan\n", "line 2, column 2: 'nan'"),
        ("5,2\n3,1e999\n", "'1e999'"),
        ("5,2\n3,1_0\n", "'1_0'"),
        ("5,2\n#N/A,4\n3,1\n", "line 2, column 1: '#N/A'"),
        ("x,2\n3,4\n", "line 1, column 1: 'x'"),
        ("male,2\nfemale,4\nmale,1\n", "'male'"),
        ("5,2,7\n3,1,4\n8,9\n", r"line 3 \(8 9\) has 2, and line 2 \(3 1 4\) has 3"),
        ("a,b\n5,2,7\n3,1,4\n", r"line 1 \(a b\) has 2"),
        (OCTAVE + OCTAVE, "Octave's text format.*-v7"),
        (OCTAVE.replace("matrix", "sparse matrix"), "Octave's text format.*-v7"),
        ("\n", "no numbers"),
    ],
)
def test_doubtful_text_is_refused_with_its_place(text, message):
    with pytest.raises(InputError, match=message):
        dense(write(text, "a.csv"))


def test_a_count_that_is_data_can_be_marked_so():
    assert dense(write("0.0,1,2\n1,5,3\n", "a.csv")).tolist() == [[0, 1, 2], [1, 5, 3]]


def test_utf_16_is_named():
    Path("a.txt").write_text(PLAIN, encoding="utf-16")
    with pytest.raises(InputError, match="save it as UTF-8"):
        dense("a.txt")


@pytest.mark.parametrize(
    ("kind", "entry", "message"),
    [
        ("coordinate real", "1 1 1.5D+02", r"line 4: '1.5D\+02' is not a number"),
        ("coordinate real", "1 1 1,5", "line 4: '1,5' is not a number"),
        ("coordinate real", "1 1 1.5-300", "line 4: '1.5-300' is not a number"),
        ("coordinate real", "1 1 1 500", "line 4: '1 1 1 500' has 4 values"),
        ("coordinate real", "1 1.5 2", "line 4: '1.5' must be a whole number"),
        ("coordinate integer", "1 1 1e3", "line 4: '1e3' must be a whole number"),
        ("coordinate pattern", "1 1 7", "line 4: '1 1 7' has 3 values"),
        ("coordinate complex", "1 1 1 2", "complex"),
        ("array real", "50%", "line 4: '50%' is not a number"),
    ],
)
def test_matrix_market_names_a_number_that_it_would_cut_short(kind, entry, message):
    size = "1 1" if "array" in kind else "1 1 1"
    write(f"%%MatrixMarket matrix {kind} general\n% note\n{size}\n{entry}\n", "a.mtx")
    with pytest.raises(InputError, match=message):
        dense("a.mtx")


def test_matrix_market_from_windows():
    text = "%%MatrixMarket matrix coordinate real symmetric\n% é\n\n2 2 2\n1 1 1.5E+02\n 2\t1 -.5 "
    Path("a.mtx").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert dense("a.mtx").tolist() == [[150, -0.5], [-0.5, 0]]


def test_any_file_may_be_gzipped():
    np.save("a.npy", PHI)
    np.savez("a.npz", PHI)
    scipy.io.mmwrite("a.mtx", PHI)
    for name in ("a.npy", "a.npz", "a.mtx", write(PLAIN, "a.csv")):
        Path(f"{name}.gz").write_bytes(gzip.compress(Path(name).read_bytes()))
        assert np.array_equal(dense(f"{name}.gz"), PHI)


def save_v73(name, variables):
    with h5py.File(name, "w", userblock_size=512) as file:
        put_v73(file, variables)
    with Path(name).open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def put_v73(group, variables):
    for key, value in variables.items():
        kind = "double"
        if isinstance(value, dict):
            put_v73(group.create_group(key), value)
            kind = "struct"
        elif scipy.sparse.issparse(value):
            node = group.create_group(key)
            node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
            node["data"] = value.data
            node["ir"], node["jc"] = value.indices.astype("u8"), value.indptr.astype("u8")
        elif value.dtype.kind == "b":
            group[key], kind = value.T.astype("u1"), "logical"
        elif value.dtype.kind == "U":
            group[key], kind = value.view("u4").T.astype("u2"), "char"
        elif value.dtype.kind == "c":
            group[key] = np.rec.fromarrays([value.real.T, value.imag.T], names="real,imag")
        else:
            group[key] = value.T
        group[key].attrs["MATLAB_class"] = np.bytes_(kind)


@pytest.mark.parametrize("save", [scipy.io.savemat, save_v73])
def test_matlab_variables_and_structs(save):
    beside = {"b": PHI[:, :1], "notes": np.array([[*"ab"], [*"cd"]])}
    save("one.mat", {"Problem": {"A": scipy.sparse.csc_array(PHI), **beside}})
    assert np.array_equal(dense("one.mat"), PHI)
    save("settings.mat", {"A": PHI, "options": {"grid": np.eye(2)}})
    assert np.array_equal(dense("settings.mat"), PHI)
    save("many.mat", {"A": PHI, "Z": PHI * 1j, "s": {"inner": {"mask": PHI > 0}}})
    assert np.array_equal(dense("many.mat", "A"), PHI)
    assert np.array_equal(dense("many.mat", "s.inner.mask"), PHI > 0)
    for variable, message in [
        (None, r'A \(4 × 5\), Z \(4 × 5\), s.inner.mask \(4 × 5\); .* variable = "A"'),
        ("s", "'s' is no matrix in it; .*s.inner.mask"),
        ("Z", "complex"),
    ]:
        with pytest.raises(InputError, match=message):
            dense("many.mat", variable)


def test_a_file_saved_by_matlab_as_hdf5():
    path = Path(scipy.io.matlab.__file__).parent / "tests/data/testhdf5_7.4_GLNX86.mat"
    if not path.exists():
        pytest.skip("this SciPy comes without its test data")
    assert dense(path, "testdouble") == pytest.approx(np.arange(9)[None] * np.pi / 4)


def test_no_other_file_is_read_through_hdf5():
    save_v73("other.mat", {"A": PHI})
    PHI.tofile("raw")
    with h5py.File("a.mat", "w") as file:
        file["linked"] = h5py.ExternalLink("other.mat", "A")
        file.create_dataset("outside", (5, 4), float, external="raw")
    for variable, message in [("linked", "no matrix in it"), ("outside", "in another file")]:
        with pytest.raises(InputError, match=message):
            dense("a.mat", variable)


def test_a_damaged_sparse_index_is_refused():
    damaged = scipy.sparse.csc_array(PHI)
    damaged.indices[0] = 4
    save_v73("a.mat", {"A": damaged})
    with pytest.raises(InputError, match="must be < 4"):
        dense("a.mat")


def test_variable_chooses_in_an_archive_and_is_recorded():
    np.savez("a.npz", A=PHI, B=mostly_zeros(0), settings=np.array([[{}] * 2] * 2))
    ds = run(of_file("a.npz", variable="B"))
    assert (ds["n"].item(), ds["variable"].item()) == (100, "B")
    with pytest.raises(InputError, match="no matrix in it"):
        dense("a.npz", "settings")
    with pytest.raises(InputError, match="leave variable out"):
        Sweep(of_file(write(PLAIN, "a.csv"), variable="A"))


def test_a_study_without_variable_has_the_keys_of_format_1():
    np.save("a.npy", mostly_zeros(0))
    study = Sweep(of_file("a.npy")).study
    assert study.keys["matrix"] == ["path"]
    assert "variable" not in study.problem


@pytest.mark.parametrize("share", [0.9, 0.75])
def test_belief_propagation_takes_a_sparse_matrix_stored_dense(share):
    np.save("a.npy", mostly_zeros(share))
    scipy.sparse.save_npz("a.npz", scipy.sparse.csc_array(mostly_zeros(share)))
    one, other = (
        run(of_file(name, ["belief-propagation"]), f"{name}.zarr") for name in ("a.npy", "a.npz")
    )
    assert one["nmse"].max() < 1e-4
    assert np.array_equal(one["nmse"], other["nmse"])


def storages(phi):
    """The same numbers: dense, in single precision, sparse, and sparse with every zero stored."""
    every_entry = phi.ravel(), np.indices(phi.shape).reshape(2, -1)
    np.save("double.npy", np.asfortranarray(phi, dtype=float))
    np.save("single.npy", phi)
    scipy.sparse.save_npz("sparse.npz", scipy.sparse.csc_array(phi))
    scipy.sparse.save_npz("zeros.npz", scipy.sparse.coo_array(every_entry))
    return [load(Path(name)) for name in ("double.npy", "single.npy", "sparse.npz", "zeros.npz")]


@pytest.mark.parametrize("share", [0.9, 0.2])
def test_the_digest_is_of_the_numbers_alone(share):
    phi = mostly_zeros(share).astype(np.float32)
    (only,) = set(map(digest, storages(phi)))
    phi[-1, -1] += 1
    assert all(only not in digests(array) for array in storages(phi))


@pytest.mark.parametrize("share", [0.9, 0.2])
def test_digests_and_instances_of_format_1_hold(share):
    phi = mostly_zeros(share).astype(np.float32)
    rows = scipy.sparse.csr_array(phi, dtype=float)
    recorded = [
        [phi.astype(float)],
        [phi],
        [rows.data, rows.indices.astype("<i8"), rows.indptr.astype("<i8")],
        [phi.astype(float), np.tile(np.arange(100), 60), np.arange(0, 6001, 100)],
    ]
    for array, parts in zip(storages(phi), recorded, strict=True):
        stream = b"(60, 100)" + b"".join(part.tobytes() for part in parts)
        assert hashlib.sha256(stream).hexdigest() in digests(array)
        (x_then, y_then), (x, y) = (
            instances.signals(0, 0, as_matrix(matrix), [(GaussBernoulli(0.3), AWGN(1e-8))])
            for matrix in (array, File.holding(array)("a").draw(60, 100, None))
        )
        assert np.array_equal(x, x_then)
        assert y == pytest.approx(y_then, rel=0, abs=1e-14)
