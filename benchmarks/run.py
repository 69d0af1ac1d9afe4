"""Print the tables of docs/speed.md: `python benchmarks/run.py [GROUP ...]`, on an idle machine."""

import sys

from threadpoolctl import threadpool_limits

import bench_analysis
import bench_savings
import bench_solvers
import bench_store
import bench_sweeps
from timing import HEADER

GROUPS = {
    group.__name__: group
    for group in (
        bench_sweeps.standard_grids,
        bench_sweeps.other_grids,
        bench_sweeps.clusters,
        bench_savings.early_stop,
        bench_savings.search,
        bench_solvers.swamp,
        bench_solvers.peers,
        bench_solvers.limit,
        bench_solvers.matrices,
        bench_analysis.theory_lines,
        bench_analysis.analysis,
        bench_analysis.start_up,
        bench_analysis.many_cells,
        bench_store.merging,
        bench_store.ten_million_cells,
    )
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - GROUPS.keys():
        sys.exit(f"unknown group {min(unknown)}; choose from {', '.join(GROUPS)}")
    with threadpool_limits(1):
        for name in sys.argv[1:] or GROUPS:
            print(f"\n### {name}\n\n{HEADER}")
            for row in GROUPS[name]():
                print(row, flush=True)
