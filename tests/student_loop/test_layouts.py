"""How replies and controls are found in many layouts, in a real browser."""

import random

import pytest

from qarig.student_loop.browser.snapshot import Line, PageSnapshot
from qarig.student_loop.chat.reply_text import Shown, counters, is_doubled, read_reply

FORM = "<form><textarea placeholder=Message></textarea><button>Send</button></form>"
CLASSES = [
    ("", ""),
    ("u", "a"),
    ("user", "assistant"),
    ("msg me", "msg them"),
    ("x p-2", "y p-2"),
]
LABELS = [
    ("", ""),
    ("<b>User: </b>", "<b>AI: </b>"),
    ("<div>You</div>", "<div>Assistant</div>"),
    ("<div class=name>Kim</div>", "<div class=name>Robo</div>"),
    ("<div>#NUMBER</div>", "<div>#NUMBER</div>"),
    ("<small>10:NUMBER</small><br>", "<small>10:NUMBER</small><br>"),
]
BODIES = [
    lambda lines: "".join(f"<p>{line}</p>" for line in lines),
    lambda lines: f"<p>{lines[0]}</p><ul>{''.join(f'<li>{x}</li>' for x in lines[1:])}</ul>",
    lambda lines: f"<h3>{lines[0]}</h3><blockquote><p>{'<br>'.join(lines[1:])}</p></blockquote>",
    lambda lines: "<span style='white-space: pre-wrap'>" + "\n\n".join(lines) + "</span>",
]
FRAMES = [
    "<main><h1>Helper</h1><i id=end></i>FORM</main>",
    "<i id=end></i>FORM",
    "<main><div><i id=end></i></div>FORM</main>",
    "<div><section><p>Ask me anything.</p><i id=end></i></section></div><footer>FORM</footer>",
    "<div style='display: flex'><div id=titles style='width: 200px'>Chats</div>"
    "<div style='flex: 1'><i id=end></i>FORM</div></div>",
]
ADD = """([html, title, redraw]) => {
  end.insertAdjacentHTML("beforebegin", html);
  self.titles?.insertAdjacentHTML("beforeend", `<div>${title}</div>`);
  if (redraw) document.body.innerHTML += "";
}"""


def turns(rng):
    classes, labels, body = rng.choice(CLASSES), rng.choice(LABELS), rng.choice(BODIES)
    depth, buttons = rng.randrange(3), rng.choice(["", "<button>Copy</button>"])
    paired = rng.random() < 0.25

    def bubble(who, content, number):
        inner = "<div>" * depth + content + "</div>" * depth
        label = labels[who].replace("NUMBER", str(number))
        return f"<div class='{classes[who]}'>{label}{inner}{buttons}</div>"

    for number in range(10, 16, 2):
        question = f"[q1000{number}] What is a list, and what is it for?"
        lines = [
            f"On q1000{number}: it holds values.",
            "Quite so.",
            f"Bye q1000{number}.",
        ]
        lines = lines[rng.randrange(2) :]
        html = bubble(0, question, number) + bubble(1, body(lines), number + 1)
        yield question, lines, f"<div>{html}</div>" if paired else html


def test_the_reply_is_read_whole_and_alone_in_any_layout(serve, play):
    misread = []

    async def journey(student):
        await student.open()
        tab = student._tab
        for seed in range(40):
            rng, earlier = random.Random(seed), []
            frame, redraw = rng.choice(FRAMES).replace("FORM", FORM), rng.random() < 0.3
            await student.page.evaluate("html => { document.body.innerHTML = html }", frame)
            before = await tab.look()
            for question, lines, html in turns(rng):
                await student.page.evaluate(ADD, [html, question, redraw])
                now = await tab.look()
                for answer in (None, "\n".join(lines)):
                    shown = read_reply(before, now, question, earlier, answer)
                    if list(shown.lines) != lines or shown.errors or is_doubled(shown.lines):
                        misread.append((seed, lines, shown.lines))
                before, earlier = now, earlier + lines

    record = play(serve({"/": "<!doctype html><p>Empty"}).url, journey)
    assert (record.problems, misread) == ([], [])


def test_a_reply_is_whole_though_a_long_page_drops_an_old_one_of_its_shape():
    old, clock = Line("That closes q100001.", id=1), Line("Seen 59s ago", id=2)
    new = [Line("It holds values.", id=3), Line("That closes q100002.", id=4)]
    before = PageSnapshot(lines=[old, clock])
    now = PageSnapshot(lines=[clock._replace(text="Seen 60s ago"), *new])
    assert read_reply(before, now, "What is a list?").lines == tuple(line.text for line in new)


def test_a_clock_that_comes_after_sending_is_no_part_of_the_reply():
    question, reply = Line("What is a list?", path=(1, 2, 3)), Line("It holds 2.", path=(1, 2, 4))

    def read(ticks, counting=(), path=(1, 5)):
        now = PageSnapshot(lines=[Line(f"Up for {ticks} ticks so far", path=path), question, reply])
        return read_reply(PageSnapshot(), now, question.text, counting=counting)

    counting = counters(read(1), read(2))
    assert read(3, counting).lines == (reply.text,)
    assert len(read(3, counting, path=reply.path).lines) == 2
    assert not counters(Shown(("It holds 2",)), Shown(("It holds 25",)))


@pytest.fixture
def on_each(serve, play):
    """What `ask(tab)` gives on each of these pages."""

    def run(pages, ask):
        answers = {}

        async def journey(student):
            await student.open()
            for name, html in pages.items():
                await student.page.evaluate("html => { document.body.innerHTML = html }", html)
                await student._tab.look()
                answers[name] = await ask(student._tab)

        play(serve({"/": "<!doctype html><p>Empty"}).url, journey)
        assert answers.keys() == pages.keys()
        return answers

    return run


def those_found(answers):
    return [name for name, found in answers.items() if found]


def test_a_button_that_asks_again_is_known_by_its_name(on_each):
    names = ("Regenerate", "Retry", "Rerun", "↻ Re-run", "Rerun all cells", "Run")
    pages = {name: f"{FORM}<button>{name}</button>" for name in names}
    found = on_each(pages, lambda tab: tab.part("named", "regenerate"))
    assert those_found(found) == ["Regenerate", "Retry", "Rerun", "↻ Re-run"]


def test_refresh_asks_again_only_under_the_reply(on_each):
    reply, button = "<p>Quite so.</p>", "<button>Refresh</button>"
    pages = {
        "under": f"<main><div>{reply}{button}</div></main>{FORM}",
        "above": f"<main>{button}<div>{reply}</div></main>{FORM}",
        "footer": f"<main><div>{reply}</div></main>{FORM}{button}",
    }
    found = on_each(pages, lambda tab: tab.part("named", "regenerate", "Quite"))
    assert those_found(found) == ["under"]


def test_an_element_that_reacts_to_a_click_is_a_button(on_each):
    async def stop(tab):
        await tab.page.evaluate("self.wired && (wired.onclick = () => {}), null")
        return await tab.part("stop")

    kinds = ("id=wired", "style=cursor:pointer", "id=plain")
    pages = {kind: f"{FORM}<div {kind}>Stop</div>" for kind in kinds}
    assert those_found(on_each(pages, stop)) == list(kinds[:2])


def test_a_cover_is_left_by_its_start_button_or_by_the_entry_of_the_open_chat(on_each):
    buttons = {
        "welcome": "<button>Start chatting</button>",
        "list": "<button>Older notes</button><button class=item-selected>Notes</button>",
        "offer": "<button>Start a free trial</button>",
    }
    cover = FORM + "<div style='position: fixed; inset: 0'>"

    async def pressed(tab):
        button = await tab.part("launcher")
        return button and await button.inner_text()

    found = on_each({name: cover + html for name, html in buttons.items()}, pressed)
    assert found == {"welcome": "Start chatting", "list": "Notes", "offer": None}


def test_a_stop_button_without_words_is_known_by_its_icon(on_each):
    icons = ("<i class=fa-stop>", "<div id=stop-icon>", "<svg data-testid=StopIcon>")
    icons += ("<div id=stopwatch>",)
    pages = {icon: f"{FORM}<div role=button style='height: 20px'>{icon}</div>" for icon in icons}
    assert those_found(on_each(pages, lambda tab: tab.part("stop"))) == list(icons[:3])


def test_a_bare_square_beside_the_box_is_the_stop_button(on_each):
    def button(icon="<rect width=12 height=12 />", attributes=""):
        return f"<button {attributes}><svg width=16 height=16>{icon}</svg></button>"

    box = "<textarea placeholder=Message></textarea>"
    pages = {
        "square": box + button(),
        "above": f"<p style='padding-left: 170px'>{button()}</p>{box}",
        "before": button() + box,
        "dash": box + button("<rect width=12 height=2 />"),
        "copy": box + button("<rect width=12 height=12 /><path d='M1 1h9' />"),
        "named": box + button(attributes="title=Maximize"),
        "checkbox": box + button(attributes="role=checkbox aria-checked=false"),
    }
    assert those_found(on_each(pages, lambda tab: tab.part("stop"))) == ["square"]


def test_a_code_editor_is_the_box_only_if_it_says_so_and_no_plain_box_does(on_each):
    def editor(hint):
        box = f"<div id=editor contenteditable aria-placeholder='{hint}'><br></div>"
        return f"<section><div class=cm-editor>{box}</div><button>Submit</button></section>"

    async def box_id(tab):
        await tab.page.evaluate("self.editor?.setAttribute('aria-placeholder', 'Run the tests')")
        box = await tab.part("box")
        return box and await box.get_attribute("id")

    plain = "<section><textarea id=plain></textarea><button>Send</button></section>"
    pages = {
        "chat": editor("Type your message"),
        "task": editor("Describe a task"),
        "code": editor("Your code"),
        "both": plain + editor("Answer the question"),
    }
    found = {"chat": "editor", "task": "editor", "code": None, "both": "plain"}
    assert on_each(pages, box_id) == found


def test_a_tab_that_is_named_for_the_chat_brings_it_out(on_each):
    tabs = {
        "closed": "title='AI Chat'",
        "open": "title=Chat aria-selected=true",
        "other": "id=files",
    }
    pages = {name: f"<li role=tab {rest}></li>" for name, rest in tabs.items()}
    assert those_found(on_each(pages, lambda tab: tab.part("launcher"))) == ["closed"]


def test_the_own_label_of_the_box_does_not_cover_it(on_each):
    def under(label):
        over = f"<label {label} style='position: fixed; inset: 0'><div style='height: 99vh'>Message"
        return f"<textarea id=box></textarea>{over}"

    async def is_covered(tab):
        return tab.last.box.covered

    pages = {"own": under("for=box"), "another": under("for=other")}
    assert on_each(pages, is_covered) == {"own": False, "another": True}
