"""Compares `harnessdsl evolve` with its rivals, on the same base, model, splits and budget of calls.

Get the public sets with `harnessdsl data NAME` first. The policy is also every method's proposer, so a small one limits
GEPA and MIPROv2. It resumes: a result that is in --out is not made again, and the table covers all that is there.
"""

import argparse
import asyncio
import logging
from functools import partial
from pathlib import Path

from searching.memo import Memo
from searching.methods import METHODS
from searching.results import read_results
from searching.runner import Runner
from searching.suites import DBBENCH, GENERATED, PUBLIC, suite_named
from searching.table import table
from searching.with_gepa import with_gepa

from harnessdsl.errors import HarnessError, InputError
from harnessdsl.models.command import CommandModel
from harnessdsl.models.local import LocalModel


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    suites = (*PUBLIC, *GENERATED, DBBENCH)
    parser.add_argument("--suite", action="append", choices=suites, help="repeatable; the four small public sets")
    parser.add_argument("--method", action="append", choices=METHODS, help="repeatable; all by default")
    parser.add_argument("--seed", action="append", type=int, help="repeatable; 0 by default")
    parser.add_argument("--calls", type=int, default=1400, help="for each method, a paired test included")
    parser.add_argument("--gepa-iterations", type=int, help="stop GEPA there, although it has calls left")
    parser.add_argument("--gepa-proposer", type=CommandModel, metavar="PROGRAM", help="in place of the policy")
    parser.add_argument("--test", type=int, default=100, help="how many test tasks each method plays")
    parser.add_argument("--model", default="ibm-granite/granite-4.0-350m", help="a Hugging Face model")
    parser.add_argument("--dtype", default="int8")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks/search"))
    parser.add_argument("--summary", action="store_true", help="run nothing")
    return parser.parse_args()


async def compare(options: argparse.Namespace) -> None:
    suites = [suite_named(name) for name in options.suite or PUBLIC]
    known = METHODS | {"gepa": partial(with_gepa, iterations=options.gepa_iterations, proposer=options.gepa_proposer)}
    methods = {name: known[name] for name in options.method or METHODS}
    model = Memo(LocalModel(options.model, dtype=options.dtype), options.out / f"replies-{options.dtype}.sqlite")
    await Runner(model, options.calls, options.test, options.out).run_all(suites, methods, options.seed or [0])


def main() -> None:
    options = arguments()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("searching").setLevel(logging.INFO)
    try:
        if not options.summary:
            asyncio.run(compare(options))
        print(table(read_results(options.out), "evolve"))
    except HarnessError as error:
        logging.error("%s", error)
        raise SystemExit(2 if isinstance(error, InputError) else 1) from None


if __name__ == "__main__":
    main()
