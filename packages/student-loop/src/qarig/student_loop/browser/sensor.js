// Describes what a frame shows, as lines of text with their place in the tree.
(() => {
  const rig = window.__qarig;
  if (rig.look) return;

  const MOST_LINES = 4000, MOST_TEXT = 1 << 20, SHORT_TIMER = 500, PROBE = /^\s*(javascript:)?self\.qaProbe/;
  const token = (names, ends = "") => new RegExp(`(^|[\\s_-])(${names})${ends}(\\s|$)`, "i");
  const BUBBLE = "([_-]?(message|msg|bubble|row|turn))?";
  const USER = token("user|human", BUBBLE);
  const ASSISTANT = token("assistant|bot|ai|agent|tutor|answer|reply|response", BUBBLE);
  const TRIM = token("avatar|author|name|who|role|sender|speaker|label|meta|time|timestamp|badge|" +
    "status|count|counter|icon|icons|typing|spinner|loading|cursor");
  const ERROR = token("error|err|danger|failed|failure", "([_-](message|msg|banner|text|box))?");
  const CONTROL = "button, [role=button], select, time, nav, [role=toolbar], [role=tooltip], " +
    "[aria-hidden=true], [translate=no][data-testid*=Icon]";
  const TOAST = "[role=status], [role=alert], [class*=toast i], [data-sonner-toast]";
  const SPINNER = "[aria-busy=true], [class*=typing i], [class*=spinner i], progress:not([value])";

  // A quick reply is busy and done again between two looks.
  let finishes = 0;
  new MutationObserver((changes) => {
    finishes += changes.some(({ oldValue, target }) => oldValue === "true" && target.ariaBusy !== "true");
  }).observe(document, { subtree: true, attributeFilter: ["aria-busy"], attributeOldValue: true });

  const ids = new WeakMap();
  let lastId = Math.floor(Math.random() * 2 ** 30) * 2 ** 20;
  const id = (node) => ids.get(node) ?? (ids.set(node, ++lastId), lastId);
  const marks = (element) => ["class", "id", "data-role", "data-author", "data-sender", "data-from",
    "data-testid", "data-message-author-role"].map((name) => element.getAttribute(name) ?? "").join(" ");

  const inherit = (element, outer, chat, around) => {
    const mark = marks(element), inner = { ...outer };
    if (around.has(element)) return inner;
    if (chat.reply && element.matches(chat.reply)) inner.role = "reply";
    else if (outer.role !== "reply") {
      if (USER.test(mark)) inner.role = "user";
      else if (ASSISTANT.test(mark)) inner.role = "assistant";
    }
    // Highlighters mark errors, names and labels in code.
    const isMarked = (pattern) => pattern.test(mark) && !element.closest("code");
    // Some apps announce every reply as an alert.
    const alarming = isMarked(ERROR) ||
      element.matches("[role=alert]") && !inner.role || chat.error && element.matches(chat.error);
    if (alarming && outer.kind === "text") inner.kind = "error";
    const short = () => element.textContent.trim().length <= 30;
    if (element.matches(CONTROL) || (inner.kind === "text" && inner.role === outer.role &&
      isMarked(TRIM) && short())) inner.kind = "trim";
    return inner;
  };

  // A rich editor has no placeholder of its own, so one is drawn over it.
  const isPlaceholder = (element, box) => {
    const own = element.getBoundingClientRect(), { left, right, top, bottom } = box.getBoundingClientRect();
    const x = (own.left + own.right) / 2, y = (own.top + own.bottom) / 2;
    return own.height < 2 * (bottom - top) && left < x && x < right && top < y && y < bottom;
  };

  const read = (chat, box) => {
    const lines = [], fields = [], around = new Set(box ? rig.lineage(box) : []);
    const isPanel = rig.panels(box), nearBox = [...around].slice(1, 4);
    let open = null, bubbles = 0;
    const write = (node, text, place, keepsBreaks) => {
      (keepsBreaks ? text.slice(-MOST_TEXT).split("\n") : [text]).forEach((part, index) => {
        if (index || open?.kind !== place.kind || open?.role !== place.role) open = null;
        if (open) open.text += part;
        else if (part.trim()) lines.push(open = { ...place, id: id(node), text: part });
      });
    };
    const visit = (element, outer) => {
      const style = getComputedStyle(element);
      if (style.display === "none" || element.matches("script, style, noscript, svg, iframe")) return;
      // Text for screen readers repeats what is already shown.
      if (style.position === "absolute" && (element.offsetWidth <= 1 && style.overflow !== "visible" ||
        parseFloat(style.left) < -999)) return;
      const place = inherit(element, outer, chat, around);
      const isBeside = place.kind === "text" && !around.has(element) && nearBox.includes(rig.parent(element));
      if (isBeside && style.position === "absolute" && isPlaceholder(element, box)) place.kind = "trim";
      const breaks = !/^(inline|contents|ruby)/.test(style.display) || element.localName === "br";
      if (breaks) [open, place.path] = [null, [...outer.path, id(element)]];
      place.side ||= breaks && isPanel(element);
      place.toast ||= element.matches(TOAST) && rig.lineage(element).some(
        (above) => !around.has(above) && getComputedStyle(above).position === "fixed");
      if (place.role !== outer.role && place.role !== "user") bubbles++;
      if (element === box || element.matches("input, textarea")) {
        const value = element.value ?? element.innerText;
        if (element.type !== "password") fields.push(value, element.placeholder ?? "");
        if (element !== box && element.matches("[readonly], :disabled")) write(element, value, place, true);
        return;
      }
      const assigned = element.assignedNodes?.();
      const folded = element.matches("details:not([open])") && element.querySelectorAll(":scope > summary");
      for (const child of folded || (assigned?.length ? assigned : (rig.shadow(element) ?? element).childNodes)) {
        if (child.nodeType === Node.ELEMENT_NODE) visit(child, place);
        else if (child.nodeType === Node.TEXT_NODE && style.visibility === "visible") {
          write(child, child.data, place, style.whiteSpaceCollapse !== "collapse");
        }
      }
      if (breaks) open = null;
    };
    if (document.body) visit(document.body, { role: "", kind: "text", path: [], side: false });
    let room = MOST_TEXT;
    const kept = lines.slice(-MOST_LINES).reverse().filter((line) => (room -= line.text.length) > 0 ||
      (room + line.text.length > 0 && (line.text = line.text.slice(-room)))).reverse();
    return { lines: kept, fields: fields.join("\n").slice(0, MOST_TEXT), bubbles, cut: kept.length < lines.length };
  };

  const handlers = () => rig.all("[onerror], [onload], [onmouseover], [onclick], a[href]")
    .flatMap((element) => [...element.attributes]
      .filter(({ name, value }) => PROBE.test(value) && (name.startsWith("on") ||
        (name === "href" && value.startsWith("javascript:"))))
      .map(({ name }) => `<${element.localName} ${name}>`)).slice(0, 10);

  const overflow = () => {
    const root = document.documentElement;
    const clipped = [root, document.body].some(
      (node) => node && /hidden|clip/.test(getComputedStyle(node).overflowX));
    return clipped ? 0 : root.scrollWidth - root.clientWidth;
  };

  rig.look = (chat, frameworks) => {
    if (!document.documentElement) return null;
    rig.survey();
    const [score, box] = rig.box(chat);
    const shown = (selector) => rig.all(selector).filter(rig.visible);
    const controls = shown("input, textarea, select, button, [contenteditable], [role=button]");
    const busy = {
      "the input is disabled": box && !rig.enabled(box),
      "the stop button shows": rig.stop(chat),
      "a part of the page is aria-busy": shown("[aria-busy=true]").length,
      "the busy sign shows": chat.busy && rig.all(chat.busy).some((sign) => sign.checkVisibility()),
    };
    return JSON.stringify({
      ...read(chat, box),
      parsed: document.readyState !== "loading",
      title: document.title.slice(0, MOST_TEXT),
      box: box && {
        score,
        value: (box.value ?? box.innerText).slice(0, MOST_TEXT),
        enabled: rig.enabled(box),
        covered: !!rig.covered(box),
        path: rig.lineage(box).map(id),
      },
      busy: Object.keys(busy).filter((sign) => busy[sign]),
      finishes,
      timers: [...rig.timers.values()].filter((delay) => !(delay > SHORT_TIMER)).length,
      spinners: shown(SPINNER).length,
      controls: controls.slice(0, 30).map(
        (control) => `${control.type || control.localName} ${JSON.stringify(rig.caption(control))}`),
      pictures: shown("img, canvas, video, svg").length,
      framework: Object.keys(frameworks).find((name) => document.querySelector(frameworks[name])) ?? null,
      ran: self.qaProbe !== undefined,
      handlers: handlers(),
      overflow: overflow(),
    });
  };
})();
