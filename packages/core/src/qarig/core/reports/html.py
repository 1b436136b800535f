"""`report.html`: one file that opens offline."""

from qarig.core.reports.model import Report


def render_html(report: Report) -> str:
    from jinja2 import Environment, PackageLoader

    environment = Environment(loader=PackageLoader("qarig.core.reports"), autoescape=True)
    return environment.get_template("report.html").render(report=report)
