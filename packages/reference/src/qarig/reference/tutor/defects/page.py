"""Scripts that each plant one fault in the tutor's page. `OUTSIDE` is another origin."""


def _after(holder: str, method: str, code: str) -> str:
    """Runs `code` after the healthy method, whose arguments are `a`, `b` and `c`."""
    return (
        f"const healthy = {holder}.{method}.bind({holder});"
        f"{holder}.{method} = (a, b, c) => "
        f"{{ const result = healthy(a, b, c); {code}; return result }}"
    )


def _when_done(code: str) -> str:
    return _after("app", "hear", f"if (a === 'done') {{ {code} }}")


def _instead(kind: str, code: str) -> str:
    return (
        "const hear = app.hear.bind(app);"
        "app.hear = (kind, data) => "
        f"{{ if (kind !== '{kind}') hear(kind, data); else {{ {code} }} }}"
    )


def _on_phone(rule: str) -> str:
    return f"document.head.append(make('style', {{}}, '@media (max-width: 500px) {{ {rule} }}'))"


_COPY = "$('turns').append($('turns').lastChild.cloneNode(true))"
_AS_HTML = "if (b === 'user') $(a).innerHTML = "

PATCHES = {
    "logs-an-error": _when_done("console.error('could not save the turn')"),
    "throws": _when_done("setTimeout(() => b.missing.field)"),
    "asks-for-a-missing-route": _when_done("fetch('api/suggestions')"),
    "request-breaks-off": _when_done(
        "fetch('api/broken-off').then((x) => x.text()).catch(() => {})"
    ),
    "reports-to-a-third-party": _when_done("navigator.sendBeacon('OUTSIDE/collect', 'turn')"),
    "blank-page": "app.start = async () => document.body.replaceChildren()",
    "loads-for-ever": "app.start = () => new Promise(() => {})",
    "freezes": _when_done("for (;;);"),
    "stays-busy": _instead("done", ""),
    "no-reply": _instead("message_delta", ""),
    "empty-reply": _instead("message_delta", "view.bubble(`${data.turn_id}-a`, 'assistant')"),
    "doubled-reply": _when_done(_COPY),
    "message-as-html": _after("view", "write", f"{_AS_HTML}c"),
    "sanitizer-misses-a-handler": _after(
        "view", "write", _AS_HTML + "c.replace(/on(error|load)=|javascript:/g, '')"
    ),
    "progress-never-updates": _after("view", "progress", "view.progress = () => {}"),
    "composer-hidden-on-phone": _on_phone("#composer { position: fixed; bottom: -200px }"),
    "too-wide-for-phone": _on_phone("header { width: 700px }"),
    "silent-on-model-error": _instead("error", ""),
    "trusts-local-data": (
        "app.draft = () => JSON.parse(localStorage.getItem('tutor.draft'))?.text ?? ''"
    ),
}
