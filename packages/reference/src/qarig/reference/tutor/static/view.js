// Draws the page. All text goes in as text.
const $ = (id) => document.getElementById(id);

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const view = {
  box: document.querySelector("textarea"),

  progress({ diagnostic, curriculum, current_level, current_chapter_title, course_progress_percent }) {
    const total = diagnostic.completed ? `${course_progress_percent}%` : "待测评";
    $("summary").textContent = `学习进度 ${total} · 起点 ${current_level} · 当前 ${current_chapter_title}`;
    $("bar").style.width = `${course_progress_percent}%`;
    $("chapters").replaceChildren(...curriculum.map((title, index) => make("li", {
      className: "chapter-chip",
      ariaCurrent: title === current_chapter_title ? "step" : null,
    }, `${index + 1}. ${title}`)));
  },

  question({ question, progress }, submit) {
    const button = make("button", { disabled: true }, "提交测评");
    const choices = make("div", { role: "radiogroup", ariaLabel: "初始测评选项" },
      ...question.choices.map(({ id, text }) =>
        make("label", {}, make("input", { type: "radio", name: "choice", value: id }), text)));
    choices.onchange = ({ target }) => {
      button.disabled = false;
      button.onclick = () => submit(target.value);
    };
    this.card(`初始测评 · 第 ${progress.answered + 1} 题`, question.prompt, choices, button);
  },

  card(title, text, ...more) {
    $("card").replaceChildren(make("h2", {}, title), make("p", {}, text), ...more);
  },

  bubble(id, kind) {
    if (!$(id)) $("turns").append(make("article", { id, className: `message ${kind}` }));
    return $(id);
  },

  write(id, kind, text) {
    const area = $("scroll"), follows = area.scrollHeight - area.scrollTop - area.clientHeight < 60;
    this.bubble(id, kind).append(text);
    if (follows || kind === "user") area.scrollTop = area.scrollHeight;
  },

  history(turns) {
    $("turns").replaceChildren();
    for (const { turn_id, question, reply, error } of turns) {
      if (question) this.write(`${turn_id}-q`, "user", question);
      if (reply) this.write(`${turn_id}-a`, "assistant", reply);
      if (error) this.write(`${turn_id}-e`, "assistant error", error);
    }
    $("scroll").scrollTop = $("scroll").scrollHeight;
  },

  notice(text) {
    Object.assign($("notice"), { textContent: text, hidden: !text });
  },

  busy(busy) {
    $("turns").ariaBusy = $("send").hidden = busy;
    $("stop").hidden = !busy;
    $("send").disabled = !this.box.value.trim();
  },
};
