"""The inner loop of belief propagation on the edges of a sparse matrix."""

from ampsolvers.component import Array
from ampsolvers.kernels.compiling import kernel
from ampsolvers.kernels.formula import posterior

_CSC = "f8[::1], u4[::1], i8[::1]"


@kernel(f"void({_CSC}, f8[:, ::1], f8[:, ::1], i8[::1], intp, f8[::1], f8, f8, f8[:, ::1])")
def propagate(
    data: Array,
    indices: Array,
    starts: Array,
    rows: Array,
    messages: Array,
    order: Array,
    code: int,
    fields: Array,
    noise: float,
    widest: float,
    belief: Array,
) -> None:
    """Renew the messages of each coordinate in `order`.

    `messages[edge]` is (a, v) from the coordinate to the measurement, then (A, B) back.
    `rows[mu]` is y − Σ Φa and Σ Φ²v over all the messages that mu receives.
    """
    for i in order:
        precision, field = 0.0, 0.0
        for edge in range(starts[i], starts[i + 1]):
            weight, row, message = data[edge], rows[indices[edge]], messages[edge]
            row[0] += weight * message[0]
            row[1] -= weight * weight * message[1]
            inverse = weight / (noise + abs(row[1]))
            message[2], message[3] = inverse * weight, inverse * row[0]
            precision, field = precision + message[2], field + message[3]
        for edge in range(starts[i], starts[i + 1]):
            weight, row, message = data[edge], rows[indices[edge]], messages[edge]
            s = 1 / max(precision - message[2], 1 / widest)
            message[0], message[1] = posterior(code, fields, (field - message[3]) * s, s)
            row[0] -= weight * message[0]
            row[1] += weight * weight * message[1]
        s = 1 / max(precision, 1 / widest)
        belief[0, i], belief[1, i] = posterior(code, fields, field * s, s)
        belief[2, i], belief[3, i] = field * s, s
