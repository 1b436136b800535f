"""The faults that real chat apps have shipped: a subclass for the server, a script for the page."""

import asyncio
import contextlib
import html
from collections.abc import AsyncIterator

from qarig.core import Defects
from qarig.reference.chat.app import Chat, Chats, Message
from qarig.reference.tutor.model import ModelError

defects = Defects()
defects.add("chat", Chats)
defects.add("chat-monkey", Chats, journey="monkey", sequences=2)


@defects.caught_by("prompt.history", name="prompt-without-replies")
class _OnlyQuestions(Chats):
    def prompt(self, chat: Chat) -> list[Message]:
        return [message for message in chat.messages if message["role"] == "user"]


@defects.caught_by("prompt.history", name="question-sent-twice")
class _QuestionTwice(Chats):
    def prompt(self, chat: Chat) -> list[Message]:
        return [*super().prompt(chat), chat.messages[-1]]


@defects.caught_by("prompt.history", name="history-newest-first")
class _NewestFirst(Chats):
    def prompt(self, chat: Chat) -> list[Message]:
        return [*reversed(chat.messages[:-1]), chat.messages[-1]]


@defects.caught_by("prompt.history", name="trims-the-newest-turns")
class _KeepsTheOldest(Chats):
    def prompt(self, chat: Chat) -> list[Message]:
        return [*chat.messages[:-1][:8], chat.messages[-1]]


@defects.caught_by("prompt.new-chat", name="history-by-user-and-not-by-chat")
class _OneHistory(Chats):
    def prompt(self, chat: Chat) -> list[Message]:
        others = [c for c in self.of(chat.owner).values() if c is not chat]
        return [message for each in (*others, chat) for message in each.messages]


@defects.caught_by("prompt.verbatim", name="question-escaped-for-the-model")
class _Escapes(Chats):
    def prompt(self, chat: Chat) -> list[Message]:
        return [m | {"content": html.escape(m["content"])} for m in super().prompt(chat)]


@defects.caught_by("stop.hangs-up", name="model-call-outlives-the-request")
class _Detached(Chats):
    async def words(self, prompt: list[Message]) -> AsyncIterator[str]:
        queue: asyncio.Queue[str | None] = asyncio.Queue()

        async def produce() -> None:
            async for text in self.model.stream(prompt):
                queue.put_nowait(text)
            queue.put_nowait(None)

        self.producer = asyncio.create_task(produce())
        while (text := await queue.get()) is not None:
            yield text


@defects.caught_by("midway.reload", name="turn-saved-only-at-its-end")
class _SavesLate(Chats):
    async def reply(self, chat: Chat) -> AsyncIterator[Message]:
        draft = Chat(chat.owner, chat.messages)
        chat.messages = chat.messages[:-1]
        async for event in super().reply(draft):
            yield event
        chat.messages = draft.messages


@defects.caught_by("input.regenerate", "input.edit", name="server-keeps-the-replaced-turn")
class _Appends(Chats):
    def add_question(self, chat: Chat, text: str, keep: int | None) -> None:
        super().add_question(chat, text, None)


defects.add(
    "monkey-meets-a-kept-turn", _Appends, "journey.actions", journey="monkey", sequence_length=8
)


@defects.caught_by("history.reload", name="last-reply-not-stored")
class _OffByOne(Chats):
    def read(self, user: str, key: str) -> list[Message]:
        return super().read(user, key)[:-1]


defects.add(
    "old-chat-goes-on-unseen",
    """app.start = () => { app.key = sessionStorage.chat ??= crypto.randomUUID() };
    app.titles = history.replaceState = () => {}""",
    "history.hidden",
)


@defects.caught_by("privacy.profiles", name="list-shows-everyones-chats")
class _NoOwner(Chats):
    def of(self, user: str) -> dict[str, Chat]:
        return self.chats


@defects.caught_by("privacy.profiles", name="chat-read-without-its-owner")
class _ReadsAny(Chats):
    def read(self, user: str, key: str) -> list[Message]:
        return self.chats[key].messages if key in self.chats else []


@defects.caught_by("fault.error", "fault.drop", "fault.early-end", name="model-errors-swallowed")
class _Swallows(Chats):
    async def words(self, prompt: list[Message]) -> AsyncIterator[str]:
        with contextlib.suppress(ModelError):
            async for text in super().words(prompt):
                yield text


class _AsksForTheRest(Chats):
    async def words(self, prompt: list[Message]) -> AsyncIterator[str]:
        said = {"role": "assistant", "content": ""}
        try:
            async for text in super().words(prompt):
                said["content"] += text
                yield text
        except ModelError:
            async for text in super().words([*prompt, said]):
                yield text


class _KeepsTrying(Chats):
    async def reply(self, chat: Chat) -> AsyncIterator[Message]:
        while "error" in (events := [event async for event in super().reply(chat)])[-1]:
            chat.messages.pop()
            await asyncio.sleep(1)  # the app's own back-off
        for event in events:
            yield event


defects.add("asks-for-the-rest", _AsksForTheRest, only=["fault.drop", "fault.early-end"])
defects.add("keeps-trying", _KeepsTrying, only=["fault.error"])


@defects.caught_by("fault.stall", name="locked-until-the-model-ends")
class _NeverUnlocks(Chats):
    """The lock is given back at the end of a reply, and not when the user leaves."""

    answering: tuple[Chat, ...] = ()

    async def reply(self, chat: Chat) -> AsyncIterator[Message]:
        if any(other is chat for other in self.answering):
            yield {"error": "A reply is still being written."}
            return
        self.answering += (chat,)
        async for event in super().reply(chat):
            yield event
        self.answering = tuple(other for other in self.answering if other is not chat)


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
_PAGE = {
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
    "draws-any-image": (
        "render.no-remote-image",
        r"""app.draw = (place, text) => place.replaceChildren(...text.split(/!\[.*?\]\((.*?)\)/)
        .map((part, index) => (index % 2 ? make("img", { src: part }) : part)))""",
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
for _name, (_check, _script) in _PAGE.items():
    defects.add(_name, _script, _check)

_HEALTHY_PAGE = {
    "reply-in-pieces": ("scroll.*", _IN_PIECES),
    "virtual-list": ("scroll.*", _VIRTUAL_LIST),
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
for _name, (_check, _script) in _HEALTHY_PAGE.items():
    defects.add(_name, _script, only=[_check])
