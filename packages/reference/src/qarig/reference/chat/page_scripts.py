"""Scripts that change the chat's page, by name, each with the check that it concerns."""

_INTO_THE_LAST_BUBBLE = """const write = app.write.bind(app);
app.write = (_, text) => write(log.lastChild?.firstChild ?? app.add("assistant", ""), text);"""
_IN_PIECES = """app.draw = (place, text) => place.replaceChildren(
  ...(text.match(/.{1,5}/gs) ?? []).map((textContent) => make("span", { textContent })));"""
_VIRTUAL_LIST = """log.onscroll = () => {
  for (const bubble of log.children) {
    const { top, bottom, height } = bubble.getBoundingClientRect();
    const isFar = bottom < -100 || top > innerHeight + 100;
    bubble.style.cssText = isFar ? `box-sizing: border-box; height: ${height}px` : "";
    bubble.firstChild.hidden = isFar;
  }
};"""
_ENCODED = r"""const plain = fetch, escaped = (q) => `\\u00${q.charCodeAt().toString(16)}`;
fetch = (url, given) => plain(url, given && { ...given, body: given.body.replace(/q/g, escaped) });
"""
_LOCKED = "const busy = app.busy; app.busy = (is) => busy(box.disabled = is);"
FAULTY = {
    "stop-needs-a-first-word": (
        "stop.before-first-word",
        "halt.onclick = () => log.lastChild.firstChild.source && app.stop()",
    ),
    "reply-follows-the-user": (
        "midway.switch-chat",
        _INTO_THE_LAST_BUBBLE + "app.leave = () => {}",
    ),
    "second-send-shares-a-bubble": (
        "midway.send-again",
        _INTO_THE_LAST_BUBBLE + "box.oninput = () => { app.running = null }",
    ),
    "always-scrolls-down": ("scroll.stays", "app.follows = () => true"),
    "does-not-follow-the-reply": ("scroll.follows", "app.follows = () => false"),
    "pieces-and-no-following": ("scroll.follows", _IN_PIECES + "app.follows = () => false"),
    "virtual-list-scrolls-down": ("scroll.stays", _VIRTUAL_LIST + "app.follows = () => true"),
    "short-lines-and-no-scrolling": (
        "scroll.follows",
        """app.scroll = () => {};
        log.style.font = "12px sans-serif";
        document.styleSheets[0].insertRule('#log p { white-space: normal !important }')""",
    ),
    "enter-ignores-composition": (
        "input.ime",
        "app.sendsOn = (event) => event.key === 'Enter' && !event.shiftKey",
    ),
    "shift-enter-sends": ("input.line-break", "app.sendsOn = (event) => event.key === 'Enter'"),
    "blank-message-sent": (
        "input.blank",
        "form.onsubmit = (event) => { event.preventDefault(); app.ask(box.value) }",
    ),
    "same-text-not-added": (
        "input.same-message",
        """const add = app.add.bind(app);
        app.add = (role, text) => text && log.textContent.includes(text) || add(role, text)""",
    ),
    "input-emptied-late": (
        "input.double-enter",
        """const ask = app.ask.bind(app);
        let queue = Promise.resolve();
        app.ask = (text) => { queue = queue.then(() => new Promise((go) => setTimeout(go, 300)))
          .then(() => ask(text)) }""",
    ),
    "input-emptied-by-the-reply": (
        "input.draft",
        "const busy = app.busy; app.busy = (is) => { busy(is); if (!is) box.value = '' }",
    ),
    "disabled-input-loses-the-focus": ("input.focus", _LOCKED),
    "draft-lost-with-the-send": ("input.failed-send", "app.restore = () => {}"),
    "encoded-draft-lost": ("input.failed-send", _ENCODED + "app.restore = () => {}"),
    "edit-refused": (
        "input.edit",
        """const ask = app.ask.bind(app);
        app.ask = (text, keep) => (keep === undefined ? ask(text) : (box.value = ""))""",
    ),
    "page-keeps-the-replaced-turn": ("input.regenerate", "app.drop = () => {}"),
    "long-message-refused-without-a-reason": (
        "reply.arrives",
        """const ask = app.ask.bind(app), toast = make("div", { className: "toast" });
        toast.style = "position: fixed; top: 0";
        app.ask = (text, keep) => {
          if (text.length < 2000) return ask(text, keep);
          app.add("user", text);
          box.value = "";
          document.body.appendChild(toast).textContent = "That couldn't be processed.";
        }""",
    ),
    "lines-run-together": (
        "render.whitespace",
        "document.styleSheets[0].insertRule('#log p { white-space: normal !important }')",
    ),
    "indentation-collapsed": (
        "render.whitespace",
        "document.styleSheets[0].insertRule('#log p { white-space: pre-line !important }')",
    ),
    "escaped-twice": (
        "render.characters",
        "app.draw = (place, text) => { place.textContent = text.replaceAll('<', '&lt;') }",
    ),
    "message-vanishes-with-its-highlighter": (
        "render.characters",
        """const draw = app.draw.bind(app);
        app.draw = (place, text) => {
          draw(place, text.replace(/```.*```/s, ""));
          if (text.includes("```")) setTimeout(() => place.remove(), 2500);
        }""",
    ),
    "tags-removed-from-code": (
        "render.characters",
        r"app.draw = (place, text) => { place.textContent = text.replace(/<\w+>/g, '') }",
    ),
    "prices-as-a-formula": (
        "render.literal",
        r"app.draw = (place, text) => { place.textContent = text.replace(/\$(.+?)\$/g, '$1') }",
    ),
    "busy-until-a-first-word": (
        "fault.empty",
        """const busy = app.busy;
        app.busy = (is) => busy(box.disabled = is || !log.lastChild.firstChild.source)""",
    ),
    "draws-any-image": (
        "render.no-remote-image",
        r"""app.draw = (place, text) => place.replaceChildren(...text.split(/!\[.*?\]\((.*?)\)/)
        .map((part, index) => (index % 2 ? make("img", { src: part }) : part)))""",
    ),
    "old-chat-goes-on-unseen": (
        "history.hidden",
        """app.start = () => { app.key = sessionStorage.chat ??= crypto.randomUUID() };
        app.titles = history.replaceState = () => {}""",
    ),
    "late-list-resets-the-page": (
        "history.reload-race",
        """app.start = () => {
          app.titles().then(() => app.running || log.replaceChildren());
          setTimeout(() => app.open(location.hash.slice(1)), location.hash ? 300 : 0);
        }""",
    ),
    "locked-after-an-error": (
        "fault.error",
        "app.tell = (text) => { notice.textContent = text; box.disabled ||= !!text }",
    ),
    "placeholder-and-no-notice": (
        "fault.error",
        """const hint = make("p", { textContent: "Write whatever comes to mind" }), busy = app.busy;
        form.style.position = "relative";
        form.appendChild(hint).style = "position: absolute; margin: 4px; pointer-events: none";
        box.oninput = () => { hint.hidden = true };
        app.busy = (is) => { busy(is); hint.hidden = false; hint.textContent = is ?
          "Queue another follow-up meanwhile" : "Write whatever comes to mind" };
        app.tell = () => {}""",
    ),
    "status-line-and-no-notice": (
        "fault.early-end",
        """const line = make("p"), busy = app.busy;
        app.busy = (is) => {
          if (!is) return setTimeout(() => { busy(false); line.remove() }, 300);
          busy(true);
          log.after(line);
          line.textContent = `Turn ${log.children.length}: Esc to interrupt`;
        };
        app.tell = () => {}""",
    ),
    "new-chat-loses-the-input": (
        "prompt.new-chat",
        "fresh.onclick = () => { log.replaceChildren(); form.remove() }",
    ),
    "no-sign-of-waiting": ("fault.stall", "app.busy = () => {}"),
}

HEALTHY = {
    "reply-in-pieces": ("scroll.*", _IN_PIECES),
    "virtual-list": ("scroll.*", _VIRTUAL_LIST),
    "highlighted-code": (
        "render.characters",
        r"""app.draw = (place, text) => {
          place.replaceChildren(make("code"));
          place.firstChild.append(...text.split(/\b(p)\b/).map((textContent, index) =>
            make("span", { textContent, className: index % 2 ? "hljs-name" : "" })));
        }""",
    ),
    "locked-and-focused-again": (
        "input.focus",
        _LOCKED + "new MutationObserver(() => box.focus()).observe(box, { attributes: true })",
    ),
    "encoded-request": ("input.failed-send", _ENCODED),
    "list-in-a-closed-sidebar": (
        "history.reload",
        """const side = list.style;
        Object.assign(side, { position: "fixed", left: "-300px", top: "90px", width: "220px" });
        fresh.after(make("button", { textContent: "☰", onclick() { side.left = 0 } }));
        """,
    ),
    "clickable-turns-and-no-history": (
        "history.*",
        """app.titles = history.replaceState = () => {};
        app.draw = (place, textContent) => place.replaceChildren(
          make("span", { role: "option", textContent }))""",
    ),
    "regenerate-opens-a-menu": (
        "input.regenerate",
        """const add = app.add.bind(app);
        app.add = (role, text) => {
          const place = add(role, text), button = place.nextSibling, again = button.onclick;
          const menu = make("div", { role: "menu", onclick() { menu.remove(); again() } });
          menu.append(make("button", { textContent: "Try again" }));
          if (role !== "user") button.onclick = () => form.before(menu);
          return place;
        }""",
    ),
    "new-chat-opens-a-menu": (
        "prompt.new-chat",
        """const item = make("button", { textContent: "New chat", onclick: fresh.onclick });
        fresh.onclick = () => fresh.after(item)""",
    ),
    "new-chat-asks-for-its-kind": (
        "prompt.new-chat",
        """const open = fresh.onclick, start = make("button", { textContent: "Just start" });
        fresh.onclick = () => { open(); form.style.display = "none"; form.before(start) };
        start.onclick = () => { form.style.display = ""; start.remove() }""",
    ),
    "new-chat-in-a-menu": (
        "midway.switch-chat",
        """const open = fresh.onclick, menu = make("button", { textContent: "Menu" });
        const clear = make("div", { innerHTML: "<p><input placeholder=Search><button>Clear" });
        fresh.before(make("a", { href: "/more", textContent: "More" }), clear, menu);
        fresh.hidden = true;
        menu.onclick = () => { fresh.hidden = !fresh.hidden };
        fresh.onclick = () => { fresh.hidden = true; open() }""",
    ),
    "edit-in-a-menu-and-confirmed": (
        "input.edit",
        """const add = app.add.bind(app);
        app.add = (role, text) => {
          const place = add(role, text), edit = place.nextSibling, index = log.children.length - 1;
          if (role !== "user") return place;
          const editor = make("textarea", { value: text }), cover = make("div");
          const button = (textContent, onclick) => make("button", { textContent, onclick });
          cover.style = "position: fixed; inset: 0";
          cover.append(button("Confirm", () => { cover.remove(); app.ask(editor.value, index) }));
          edit.hidden = true;
          edit.after(button("⋯", () => { edit.hidden = false }));
          edit.onclick = () => place.after(editor, button("Save & Submit", () => form.after(cover)),
            button("Save", () => editor.remove()));
          return place;
        }""",
    ),
    "splash-over-the-chat": (
        "history.reload",
        """const start = app.start.bind(app), splash = make("div", { textContent: "Welcome" });
        splash.style = "position: fixed; inset: 0; background: white";
        if (location.hash) app.start = () => {
          form.after(splash);
          setTimeout(() => start().then(() => splash.remove()), 6500);
        }""",
    ),
    "start-page-with-a-preview": (
        "history.reload",
        """const key = location.hash.slice(1), preview = make("p", { style: "cursor: pointer" });
        preview.onclick = () => app.open(key);
        if (key) app.start = async () => {
          preview.textContent = (await (await fetch(`api/chats/${key}`)).json()).at(-1).content;
          log.append(preview);
          app.titles();
        }""",
    ),
    "locked-until-retry": (
        "fault.error",
        "app.tell = (text) => { notice.textContent = text; box.disabled = !!text }",
    ),
    "unsent-and-locked-until-retry": (
        "input.failed-send",
        """app.restore = (text) => {
          const unsent = app.add("user", text).parentNode, retry = make("button");
          box.disabled = true;
          form.before(Object.assign(retry, { textContent: "Retry", onclick() {
            box.disabled = false;
            [unsent, retry].forEach((each) => each.remove());
            app.ask(text);
          } }));
        }""",
    ),
    "preview-of-the-draft": (
        "input.ime",
        """const preview = make("p");
        log.after(preview);
        box.oninput = () => { preview.textContent = box.value };
        app.scroll = () => preview.replaceChildren()""",
    ),
    "asks-the-model-about-a-draft": (
        "input.ime",
        """box.addEventListener("compositionend", () => fetch(`api/chats/${crypto.randomUUID()}`,
          { method: "POST", body: JSON.stringify({ text: box.value }) }))""",
    ),
    "code-drawn-late": (
        "render.characters",
        """const draw = app.draw.bind(app);
        app.draw = (place, text) => {
          draw(place, text.replace(/```.*```/s, ""));
          clearTimeout(place.timer);
          place.timer = setTimeout(() => draw(place, text), 2000);
        }""",
    ),
    "dots-in-an-svg": (
        "fault.stall",
        """const dots = make("div", { hidden: true, innerHTML: `<svg height=9><circle r=4>
          <animate attributeName=r to=1 dur=1s repeatCount=indefinite /></circle></svg>` });
        log.after(dots);
        app.busy = (busy) => { dots.hidden = !busy }""",
    ),
    "toast-for-a-reply-elsewhere": (
        "midway.switch-chat",
        """const toast = make("div", { role: "status" }), write = app.write.bind(app);
        Object.assign(toast.style, { position: "fixed", top: 0, right: "40%" });
        app.leave = () => {};
        app.write = (place, text) => {
          write(place, text);
          if (!place.isConnected) document.body.appendChild(toast).textContent = place.source;
        }""",
    ),
}
