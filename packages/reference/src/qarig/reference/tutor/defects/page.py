"""Scripts that each plant one fault in the tutor's page. `OUTSIDE` is another origin."""

from qarig.reference.tutor.defects import defects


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

defects.add(
    "logs-an-error",
    _when_done("console.error('could not save the turn')"),
    "console.errors",
    journey="tutor",
)
defects.add(
    "throws", _when_done("setTimeout(() => b.missing.field)"), "console.exceptions", journey="tutor"
)
defects.add(
    "asks-for-a-missing-route",
    _when_done("fetch('api/read-receipts', { method: 'POST' })"),
    "http.client-errors",
    journey="tutor",
)
defects.add(
    "links-a-missing-stylesheet",
    "document.head.append(make('link', { rel: 'stylesheet', href: 'dark.css' }))",
    "http.unnoticed-errors",
    probe_only=True,
)
defects.add(
    "request-breaks-off",
    _when_done("fetch('api/broken-off').then((x) => x.text()).catch(() => {})"),
    "http.failed-requests",
    journey="tutor",
)
defects.add(
    "reports-to-a-third-party",
    _when_done("navigator.sendBeacon('OUTSIDE/collect', 'turn')"),
    "http.blocked-requests",
    journey="tutor",
)
defects.add(
    "blank-page",
    "app.start = async () => document.body.replaceChildren()",
    "page.not-empty",
    step_timeout=3,
)
defects.add(
    "loads-for-ever", "app.start = () => new Promise(() => {})", "page.not-stuck", step_timeout=3
)
defects.add("freezes", _when_done("for (;;);"), "page.not-stuck", step_timeout=10)
defects.add(
    "stays-busy", _instead("done", ""), "page.not-stuck", questions=["concept"], reply_timeout=5
)
defects.add(
    "no-reply",
    _instead("message_delta", ""),
    "reply.arrives",
    questions=["concept"],
    reply_timeout=5,
)
defects.add(
    "empty-reply",
    _instead("message_delta", "view.bubble(`${data.turn_id}-a`, 'assistant')"),
    "reply.not-empty",
    questions=["concept"],
    reply_timeout=5,
)
defects.add("doubled-reply", _when_done(_COPY), "reply.once", questions=["concept"])
defects.add(
    "stream-races-the-snapshot",
    """const refresh = app.refresh.bind(app), follow = app.follow.bind(app);
    app.refresh = async () => {
      if (app.events) return refresh();
      follow(0);
      app.follow = () => { app.follow = follow; };
      await new Promise((done) => setTimeout(done, 100));
      return refresh();
    }""",
    "reply.once",
    journey="tutor",
)
defects.add(
    "message-as-html",
    _after("view", "write", f"{_AS_HTML}c"),
    "markup.no-script",
    questions=["markup"],
)
defects.add(
    "sanitizer-misses-a-handler",
    _after("view", "write", _AS_HTML + "c.replace(/on(error|load)=|javascript:/g, '')"),
    "markup.no-handler",
    questions=["markup"],
)
defects.add(
    "progress-never-updates",
    _after("view", "progress", "view.progress = () => {}"),
    "page.agrees-with-api",
    journey="tutor",
)
defects.add(
    "composer-hidden-on-phone",
    _on_phone("#composer { position: fixed; bottom: -200px }"),
    "phone.input-in-reach",
    probe_only=True,
)
defects.add(
    "too-wide-for-phone", _on_phone("header { width: 700px }"), "phone.no-overflow", probe_only=True
)
defects.add(
    "silent-on-model-error",
    _instead("error", ""),
    "matrix.controlled-errors",
    "matrix.closes",
    scenario="model=unavailable",
    reply_timeout=5,
)
defects.add(
    "trusts-local-data",
    "app.draft = () => JSON.parse(localStorage.getItem('tutor.draft'))?.text ?? ''",
    "page.not-stuck",
    scenario="data=malformed",
    step_timeout=8,
)
