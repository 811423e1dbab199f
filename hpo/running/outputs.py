"""The files that are derived from stored results."""

from hpo.results import Results


def write_outputs(results: Results, official: bool, paper: bool = False) -> None:
    from hpo.analysis import outputs

    outputs.write(results, paper=paper)
    if official:
        from hpo.benchmarks.protocol import write_official  # brings numba

        write_official(results, results.folder / "official")
