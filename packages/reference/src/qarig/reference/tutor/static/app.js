// Talks to the API. The conversation is drawn from a snapshot, then from the events after it.
const app = {
  async call(path, body) {
    const sent = body && { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
    const answer = await fetch(`api/${path}`, sent).catch(() => null);
    const data = await answer?.json().catch(() => null);
    if (!answer?.ok || !data) throw new Error(data?.message ?? "连不上服务。");
    return data;
  },

  // What the browser kept may be old or broken, and a draft counts only for its own session.
  draft() {
    try {
      const { session, text } = JSON.parse(localStorage.getItem("tutor.draft"));
      return session === this.session && typeof text === "string" ? text : "";
    } catch {
      return "";
    }
  },

  keepDraft() {
    localStorage.setItem("tutor.draft", JSON.stringify({ session: this.session, text: view.box.value }));
    $("send").disabled = !view.box.value.trim();
  },

  async attempt(work) {
    view.notice("");
    try {
      await work();
    } catch (error) {
      view.notice(`${error.message} 请稍后再试。`);
      view.busy(false);
    }
  },

  async refresh() {
    const [progress, diagnostic, snapshot] = await Promise.all(
      ["progress/me", "diagnostics/next", `${this.session}/snapshot`].map((path) => this.call(path)));
    view.progress(progress);
    view.history(snapshot.turns);
    view.busy(snapshot.turns.some((turn) => !turn.done));
    this.follow(snapshot.last_event_id);
    const then = (path, body) => this.attempt(async () => {
      $("card").querySelector("button").disabled = $("card").ariaBusy = true;
      await this.call(path, body).then(() => this.refresh()).finally(() => { $("card").ariaBusy = false; });
    });
    if (diagnostic.question) {
      view.question(diagnostic, (choice_id) => then(`diagnostics/${diagnostic.diagnostic_id}/answers`,
        { question_id: diagnostic.question.id, answer: { choice_id } }));
    } else if (!progress.diagnostic.completed) {
      view.card("测评题暂时无法生成", "这是技术问题，与你的水平无关。请稍后刷新。");
    } else if (snapshot.tutor_agent_state) {
      view.card("导师指导", `当前章节：${progress.current_chapter_title}`);
    } else {
      view.card("你的学习起点", `建议从「${progress.current_chapter_title}」开始。`,
        make("button", { onclick: () => then(`${this.session}/guidance/start`, {}) }, "开始导师指导"));
    }
  },

  follow(after) {
    this.events?.close();
    this.events = new EventSource(`api/${this.session}/events?after=${after}`);
    for (const kind of ["turn_started", "message_delta", "error", "done"]) {
      // The source's own `error` has no data: it reconnects and resumes by itself.
      this.events.addEventListener(kind, ({ data }) => data && this.hear(kind, JSON.parse(data)));
    }
  },

  hear(kind, { turn_id, text, message }) {
    if (kind === "turn_started") view.write(`${turn_id}-q`, "user", text);
    if (kind === "message_delta") view.write(`${turn_id}-a`, "assistant", text);
    if (kind === "error") view.write(`${turn_id}-e`, "assistant error", message);
    view.busy(kind !== "done");
  },

  async send() {
    const message = view.box.value;
    view.busy(true);
    await this.call(`${this.session}/messages`, { message, attachments: [] });
    if (view.box.value === message) view.box.value = "";
    this.keepDraft();
  },

  async start() {
    this.session = `sessions/${(await this.call("sessions", { resume: true })).session_id}`;
    await this.refresh();
    Object.assign(view.box, { value: this.draft(), disabled: false, oninput: () => this.keepDraft() });
    this.keepDraft();
    $("stop").onclick = () => this.attempt(() => this.call(`${this.session}/stop`, {}));
    $("composer").onsubmit = (event) => {
      event.preventDefault();
      this.attempt(() => this.send());
    };
  },
};

addEventListener("DOMContentLoaded", () => app.attempt(() => app.start()));
