"""The results, as text."""

from benchmarks.api import Json


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}" if abs(value) >= 10 else f"{value:.2f}"


def heading(document: Json) -> str:
    machine = document["machine"]
    lines = [
        f"{machine['cores']} cores ({machine['processor']}), {machine['memoryGiB']} GiB",
        ", ".join(f"{name} {version}" for name, version in document["versions"].items()),
    ]
    if document["short"]:
        lines.append("This is the short form. It checks answers; its rows overlap, and its times mean nothing.")
    return "\n".join(lines)


def of_row(name: str, row: Json, *, judge: bool) -> str:
    lines = [f"[{name}] {row['answersChecked']} answers checked, in {row['seconds']:.0f} s"]
    if row["noisyTurns"]:
        lines.append(f"  The machine was busy before {row['noisyTurns']} of its turns.")
    for figure in row["figures"]:
        lines.append(f"  {figure['title']} ({figure['unit']})")
        lines.append(f"    {'':<32}{'median':>9}{'p95':>9}{'samples':>9}")
        for contestant, found in figure["contestants"].items():
            lines.append(
                f"    {contestant:<32}{number(found['median']):>9}{number(found['p95']):>9}{len(found['samples']):>9}"
            )
        lines += [f"    {_comparison(each, judge)}" for each in figure["comparisons"]]
    return "\n".join(lines)


def summary(rows: Json) -> str:
    judged = [
        (figure["title"], each)
        for row in rows.values()
        for figure in row["figures"]
        for each in figure["comparisons"]
        if each["target"] is not None
    ]
    lines = [f"{sum(each['met'] for _, each in judged)} of {len(judged)} targets met"] if judged else []
    return "\n".join(lines + [f"  {title}: {_comparison(each, True)}" for title, each in judged if not each["met"]])


def _comparison(comparison: Json, judge: bool) -> str:
    text = f"{number(comparison['value'])}{comparison['unit']} {comparison['what']}"
    if comparison["target"] is None:
        return text
    text += f"; target {comparison['bound']} {comparison['target']:g}{comparison['unit']}"
    return f"{text}: {'met' if comparison['met'] else 'MISSED'}" if judge else text
