"""Grade HumanEval solutions, each in a fresh sandbox. It needs `pip install human-eval tqdm`.

python examples/humaneval.py                          # the reference solutions
python examples/humaneval.py --samples samples.jsonl  # a model's: a task_id and a completion on each line
python examples/humaneval.py --body 'sys.exit(0)'     # a cheat, which passes none
"""

import argparse
import asyncio
import json
import sys
import textwrap
from collections import Counter
from pathlib import Path

from human_eval.data import read_problems
from tqdm.asyncio import tqdm

from sandlot import AsyncSandbox, SandlotError

Problem = dict[str, str]


async def grade(problem: Problem, completion: str, timeout: float, turns: asyncio.Semaphore) -> str:
    """Return "passed", or why not."""
    # The last line keeps a solution's own `result` variable from being sent back.
    program = f"{problem['prompt']}{completion}\n{problem['test']}\ncheck({problem['entry_point']})\nresult = None\n"
    async with turns, AsyncSandbox.create(ttl_seconds=int(timeout) + 300) as box:
        result = await box.python(program, timeout=timeout, max_output_bytes=4096)
    # Exit status 0 is not enough: the solution may have exited before the tests ran.
    if result.ok and result.finished:
        return "passed"
    return result.error.type if result.error else "exited early"


async def grade_all(samples: list[tuple[Problem, str]], timeout: float, concurrency: int) -> list[str]:
    turns = asyncio.Semaphore(concurrency)
    return await tqdm.gather(*(grade(*sample, timeout, turns) for sample in samples), unit="sample")


def read_samples(path: Path, problems: dict[str, Problem]) -> list[tuple[Problem, str]]:
    try:
        data = path.read_bytes()
        lines = data.decode(json.detect_encoding(data)).split("\n")
    except (OSError, UnicodeError) as error:
        sys.exit(f"Cannot read {path}: {error}")
    samples = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            sample = json.loads(line)
        except ValueError as error:
            sys.exit(f"{path}, line {number}: not JSON: {error}")
        match sample:
            case {"task_id": str(task), "completion": str(completion)} if task in problems:
                samples.append((problems[task], completion))
            case _:
                sys.exit(f'{path}, line {number}: expected a "task_id" such as "HumanEval/0", and a "completion".')
    return samples


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--samples", type=Path, metavar="FILE.jsonl", help="the completions to grade")
    source.add_argument("--body", help="use this as every function's body, with os and sys imported")
    parser.add_argument("--limit", type=positive, help="grade only the first LIMIT")
    parser.add_argument("--concurrency", type=positive, default=4, help="sandboxes at one time (default: 4)")
    parser.add_argument("--timeout", type=float, default=30, help="seconds for each sample (default: 30)")
    options = parser.parse_args()

    problems = read_problems()
    if options.samples:
        samples = read_samples(options.samples, problems)
    elif options.body is not None:
        body = textwrap.indent(f"import os, sys\n{options.body}\n", "    ")
        samples = [(problem, body) for problem in problems.values()]
    else:
        samples = [(problem, problem["canonical_solution"]) for problem in problems.values()]

    try:
        verdicts = Counter(asyncio.run(grade_all(samples[: options.limit], options.timeout, options.concurrency)))
    except SandlotError as error:
        sys.exit(f"Sandlot failed: {error}")
    total = verdicts.total()
    print(f"{verdicts.pop('passed', 0)} of {total} passed")
    for verdict, count in verdicts.most_common():
        print(f"{count:>5} {verdict}")


if __name__ == "__main__":
    main()
