"""`junit.xml`, which fails exactly when the exit status does."""

import json
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from qarig.core.reports.model import Report, Result
from qarig.core.reports.text import printable


def _details(result: Result) -> str:
    evidence = json.dumps(result.evidence, indent=2, ensure_ascii=False) if result.evidence else ""
    return "\n\n".join(filter(None, [result.summary, result.doc, evidence, result.reproduce]))


def _tag(result: Result, strict: bool) -> str | None:
    if result.excused or result.outcome in ("skip", "inconclusive"):
        return "skipped"
    if result.outcome == "warn":
        return "failure" if strict else "system-out"
    return {"fail": "failure", "error": "error"}.get(result.outcome)


def render_junit(report: Report) -> str:
    root = Element("testsuites", name="qarig")
    suite = SubElement(root, "testsuite", name=printable(f"qa {report.run.suite}"))
    for result in report.results:
        case = SubElement(
            suite,
            "testcase",
            classname=printable(" ".join(filter(None, [result.suite, result.target])))
            or printable(report.run.suite),
            name=printable(result.id),
            time=f"{result.duration_ms / 1000:.3f}",
        )
        if tag := _tag(result, report.run.strict):
            child = SubElement(case, tag)
            child.text = printable(_details(result))
            if tag != "system-out":
                known = "known " if result.excused else ""
                child.set("message", printable(f"{known}{result.outcome}: {result.summary}"))
    if report.run.error or not report.checked:
        case = SubElement(suite, "testcase", classname=printable(report.run.suite), name="run")
        SubElement(case, "error", message=printable(report.run.error or "nothing was checked"))
    for element in (root, suite):
        element.set("tests", str(len(suite)))
        for name, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            element.set(name, str(len(suite.findall(f"testcase/{tag}"))))
        element.set("time", f"{report.run.duration_ms / 1000:.3f}")
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n'
