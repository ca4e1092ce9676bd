"""Grade HumanEval solutions, each in its own namespaces. It needs `pip install human-eval tqdm`.

python examples/humaneval.py                          # the reference solutions
python examples/humaneval.py --samples samples.jsonl  # a model's: a task_id and a completion on each line
python examples/humaneval.py --body 'sys.exit(0)'     # a cheat, which passes none
"""

import argparse
import json
import sys
import textwrap
from collections import Counter
from pathlib import Path

from human_eval.data import read_problems
from tqdm import tqdm

import sandlot

Problem = dict[str, str]


def program(problem: Problem, completion: str) -> str:
    return f"{problem['prompt']}{completion}\n{problem['test']}\ncheck({problem['entry_point']})\n"


def verdict(result: sandlot.Result) -> str:
    """Return "passed", or why not."""
    # Exit status 0 is not enough: the solution may have exited before the tests ran.
    if result.ok and result.finished:
        return "passed"
    return result.error.type if result.error else "exited early"


def grade(samples: list[tuple[Problem, str]], timeout: float, concurrency: int | None) -> Counter[str]:
    programs = (program(problem, completion) for problem, completion in samples)
    results = sandlot.iter_results(
        programs, isolation="namespace", concurrency=concurrency, timeout=timeout, max_output_bytes=4096
    )
    return Counter(verdict(result) for _, result in tqdm(results, total=len(samples), unit="sample"))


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
    parser.add_argument("--concurrency", type=positive, help="the most samples at one time (default: 16)")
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
        verdicts = grade(samples[: options.limit], options.timeout, options.concurrency)
    except sandlot.SandlotError as error:
        sys.exit(f"Sandlot failed: {error}")
    total = verdicts.total()
    print(f"{verdicts.pop('passed', 0)} of {total} passed")
    for why, count in verdicts.most_common():
        print(f"{count:>5} {why}")


if __name__ == "__main__":
    main()
