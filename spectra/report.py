"""The page that goes to the pathologist."""

import base64
from collections.abc import Sequence
from pathlib import Path

import jinja2

from .charts import map_chart, sample_chart
from .grader import Assessment, Grader
from .verdict import Verdict

_MOST_PICTURED = 24  # Samples. The table lists all.


def verdict_page(grader: Grader, assessment: Assessment, verdicts: Sequence[Verdict]) -> bytes:
    """Return self-contained HTML. One sample's prints on one sheet."""
    pictures = [
        {
            "Grades by place": map_chart(grader, assessment, verdict),
            "Which wavenumbers spoke for the grade": verdict.grade
            and sample_chart(grader, assessment, verdict),
        }
        for verdict in verdicts[:_MOST_PICTURED]
    ]
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.globals |= {"base64": base64.b64encode}
    template = environment.from_string(Path(__file__).with_name("report.html").read_text("utf-8"))
    return template.render(model=grader, card=grader.card, verdicts=verdicts, pictures=pictures).encode()
