"""The inner loop of belief propagation on the edges of a sparse matrix."""

from ampsolvers.component import Array
from ampsolvers.kernels.compiling import kernel
from ampsolvers.kernels.formula import MEAN, SEATS, VARIANCE, R, S, seat, serve

_CSC = "f8[::1], u4[::1], i8[::1]"


@kernel(
    f"void({_CSC}, f8[:, ::1], f8[:, ::1], i8[::1], intp, f8[::1], f8, f8, f8[:, ::1], f8[:, ::1])"
)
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
    desk: Array,
) -> None:
    """Renew the messages of each coordinate in `order`.

    `messages[edge]` is (a, v) from the coordinate to the measurement, then (A, B) back.
    `rows[mu]` is y − Σ Φa and Σ Φ²v over all the messages that mu receives.
    """
    seat(desk, 0, SEATS, fields)
    for i in order:
        precision, field = 0.0, 0.0
        for edge in range(starts[i], starts[i + 1]):
            weight, row, message = data[edge], rows[indices[edge]], messages[edge]
            row[0] += weight * message[0]
            row[1] -= weight * weight * message[1]
            inverse = weight / (noise + abs(row[1]))
            message[2], message[3] = inverse * weight, inverse * row[0]
            precision, field = precision + message[2], field + message[3]
        # One evaluation for each edge, without its own message, and a last one with all.
        end = starts[i + 1]
        for first in range(starts[i], end + 1, SEATS):
            count = min(SEATS, end + 1 - first)
            for edge in range(first, first + count):
                own = (messages[edge, 2], messages[edge, 3]) if edge < end else (0.0, 0.0)
                desk[S, edge - first] = s = 1 / max(precision - own[0], 1 / widest)
                desk[R, edge - first] = (field - own[1]) * s
            serve(code, desk, count)
            for edge in range(first, min(first + count, end)):
                weight, row, message = data[edge], rows[indices[edge]], messages[edge]
                message[0], message[1] = desk[MEAN, edge - first], desk[VARIANCE, edge - first]
                row[0] -= weight * message[0]
                row[1] += weight * weight * message[1]
        for part in range(4):
            belief[part, i] = desk[part, count - 1]
