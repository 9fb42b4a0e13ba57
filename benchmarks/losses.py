"""Forward and backward of each loss in float32, against its peers."""

import itertools

from benchmarks import report, timing
from benchmarks.cases import Case, measure
from boxloss.autograd import LOSS_NAMES

if __name__ == "__main__":
    parser = timing.parser(__doc__)
    parser.add_argument("--losses", nargs="+", default=LOSS_NAMES, choices=LOSS_NAMES)
    parser.add_argument("--sizes", nargs="+", type=int, default=[256, 4096, 1 << 20])
    arguments = parser.parse_args()
    cases = itertools.starmap(Case, itertools.product(arguments.losses, arguments.sizes))
    rows = report.write(
        (row for case in cases for row in measure(case.name, case, arguments)), arguments
    )
    if arguments.out:
        report.plot(rows, arguments)
