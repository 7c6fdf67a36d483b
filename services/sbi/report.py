"""The model card that training writes."""

from pathlib import Path

import jinja2
import msgspec

from services.sbi.evaluation import Json
from services.sbi.trained import FILE
from services.sbi.training import Outcome


def in_words(stratum: Json) -> str:
    certificate, found = stratum["certificate"], stratum["held_out"]
    target = f"an NPV of {certificate['target_npv']:.0%}"
    if certificate["cut"] is not None:
        return (
            f"A cut of {certificate['cut']:.2%} is certified for {target}. Of {found['rows']:,} held-out admissions it "
            f"cleared {found['cleared']:,}, and missed {found['missed']} of {found['cases']:,} infections."
        )
    cap = f"with at most {certificate['miss_cap']:.0%} of infections missed"
    sentences = [f"No cut could be certified for {target} {cap}, so this model clears nobody."]
    if certificate["claimable_npv"]:
        sentences.append(
            f"The most promising cut could claim an NPV of {int(1000 * certificate['claimable_npv']) / 10}%."
        )
    more = stratum["more_patients_in_all"]
    sentences.append(
        f"It would take about {more:,} more patients."
        if more
        else "At this accuracy, more patients alone would not do it."
    )
    return " ".join(sentences)


def with_interval(found: Json, name: str, digits: int = 3) -> str:
    if found[name] is None:
        return "n/a"
    low, high = found[f"{name}_interval"]
    return f"{found[name]:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def write(outcome: Outcome, folder: Path) -> None:
    template = jinja2.Template(Path(__file__).with_name("report.html").read_text("utf-8"), autoescape=True)
    page = template.render(report=outcome.report, figures=outcome.figures, in_words=in_words, ci=with_interval)
    (folder / FILE).write_bytes(msgspec.json.encode(outcome.trained))
    (folder / "report.json").write_bytes(msgspec.json.format(msgspec.json.encode(outcome.report)))
    (folder / "report.html").write_text(page, "utf-8")
