"""`junit.xml`, which fails exactly when the exit status does."""

import json
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from qarig.core.reports.model import Report, Result
from qarig.core.reports.text import printable


def _details(result: Result) -> str:
    evidence = json.dumps(result.evidence, indent=2, ensure_ascii=False) if result.evidence else ""
    commands = (result.curl, result.reproduce)
    return "\n\n".join(filter(None, [result.summary, result.doc, evidence, *commands]))


def _tags(report: Report) -> list[str | None]:
    decisive = {id(result): "error" for result in report.unjudged}
    decisive |= {id(result): "failure" for result in report.failures}
    harmless = {"pass": None, "warn": "system-out"}
    return [
        decisive.get(id(r)) or ("skipped" if r.excused else harmless.get(r.outcome, "skipped"))
        for r in report.results
    ]


def render_junit(report: Report) -> str:
    root = Element("testsuites", name="qarig")
    suite = SubElement(root, "testsuite", name=printable(f"qa {report.run.suite}"))
    for result, tag in zip(report.results, _tags(report), strict=True):
        case = SubElement(
            suite,
            "testcase",
            classname=printable(" ".join(filter(None, [result.suite, result.target])))
            or printable(report.run.suite),
            name=printable(result.id),
            time=f"{result.duration_ms / 1000:.3f}",
        )
        if tag:
            child = SubElement(case, tag)
            child.text = printable(_details(result))
            if tag != "system-out":
                known = "known " if result.excused else ""
                child.set("message", printable(f"{known}{result.outcome}: {result.summary}"))
    if problem := report.run_problem:
        case = SubElement(suite, "testcase", classname=printable(report.run.suite), name="run")
        SubElement(case, "error", message=printable(problem))
    for element in (root, suite):
        element.set("tests", str(len(suite)))
        for name, tag in (("failures", "failure"), ("errors", "error")):
            element.set(name, str(len(suite.findall(f"testcase/{tag}"))))
        element.set("time", f"{report.run.duration_ms / 1000:.3f}")
    # Jenkins's schema allows this on a suite, and not on the root.
    suite.set("skipped", str(len(suite.findall("testcase/skipped"))))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n'
