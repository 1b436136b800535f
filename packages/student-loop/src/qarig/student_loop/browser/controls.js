// Finds the chat's box and its buttons, through shadow roots, by what a person would go by.
(() => {
  const rig = window.__qarig;
  if (rig.box) return;

  const BOX = "textarea, input:not([type]), input[type=text i], input[type=search i], " +
    "[contenteditable]:not([contenteditable=false]), [role=textbox]";
  const BUTTON = "button, [role=button], input[type=submit], input[type=button], " +
    "input[type=image], a:not([href]), a[href^='#'], summary, [class*=send i], [id*=send i]";
  const SELECTED = "[aria-current], [aria-selected=true], [class*=selected i]";
  const CHATTY = new RegExp("messag|\\bmsg|\\bask|chat|question|prompt|\\bsay\\b|repl(y|ies)|compos|" +
    "(describe|give|assign) .{0,12}task|消息|提问|问题|聊天|对话", "i");
  const OTHER = new RegExp("search|filter|e-?mail|\\bname\\b|user ?name|nick|passw|api.?key|token|" +
    "\\burl\\b|system|subscri|newsletter|feedback|\\bnotes?\\b|title|搜索|用户名|密码|邮箱|笔记", "i");
  const SEND = /send|submit|\bask\b|\bgo\b|\bpost\b|envoyer|enviar|senden|发送|發送|送信|提问|[➤➔→↑▶⏎]/i;
  const NOT_SEND = new RegExp("clear|reset|delete|stop|cancel|attach|upload|voice|\\bmic|record|" +
    "emoji|setting|\\bnew\\b|copy|retry|regenerat|undo|log ?out|feedback|清|删除|停止|上传|新", "i");
  const STOP = /(^|[^a-z])(stop|abort|interrupt|cancel)([^a-z]|$)|停止|中止|[■⏹]/i;
  const LAUNCH = /chat|assistant|\bask\b|message us|get started|聊天|对话|咨询|💬/i;
  const DISMISS = /^\W*(accept|agree|i agree|allow|got it|ok(ay)?\b|close|dismiss|continue|skip|同意|接受|知道了|关闭)|^[×✕]/i;
  const START = /^\W*((just |get )?start(ed)?( (a |new )*chat(ting)?)?|(直接)?开始(对话|聊天)?)\W*$/i;
  const DRAWER = /(toggle|close|collapse|hide)\W+(the )?(side|drawer|menu|nav|panel)|(收起|关闭)(侧|菜单)/i;

  rig.shadow = (element) => element.shadowRoot ?? rig.roots.get(element);
  rig.parent = (node) => node.assignedSlot ?? node.parentElement ?? node.parentNode?.host;
  rig.lineage = (node) => {
    const line = [];
    for (; node; node = rig.parent(node)) line.push(node);
    return line;
  };
  rig.survey = () => {
    const roots = [document];
    for (const root of roots) {
      for (const element of root.querySelectorAll("*")) {
        const inner = rig.shadow(element);
        if (inner) roots.push(inner);
      }
    }
    return (rig.known = roots);
  };
  rig.all = (selector) => rig.known.flatMap((root) => [...root.querySelectorAll(selector)]);
  // Many apps make a button of a plain <div>. React gives it an `onclick`; else its cursor tells.
  const showsHand = (element) => !!element && getComputedStyle(element).cursor === "pointer";
  rig.clickable = (selector) => rig.all("*").filter((element) => element.onclick || element.matches(selector) ||
    (element.matches("div, span") && showsHand(element) && !showsHand(rig.parent(element))));
  rig.visible = (element) => {
    const { width, height } = element.getBoundingClientRect();
    return width > 1 && height > 1 && element.checkVisibility({ visibilityProperty: true });
  };
  rig.enabled = (element) => !element.matches(":disabled, [readonly], [aria-disabled=true]");
  rig.caption = (element) => (element.getAttribute("aria-label") || element.placeholder ||
    (element.matches(BOX) ? element.labels?.[0]?.textContent : element.textContent || element.value) ||
    element.title || "").trim().replace(/^(.{60}[!-~]*).*/s, "$1");
  const words = (element) => [rig.caption(element), element.id, element.title, element.placeholder,
    ...["name", "data-testid", "data-placeholder", "aria-placeholder"].map((name) => element.getAttribute(name)),
  ].join(" ").replace(/([a-z])([A-Z])/g, "$1 $2").replace(/_/g, " ");
  const best = (elements, score) => elements
    .map((element) => [score(element), element])
    .reduce((top, next) => (next[0] > 0 && next[0] >= top[0] ? next : top), [0, null]);
  const buttons = () => rig.clickable(BUTTON).filter((button) => rig.visible(button) &&
    button.textContent.trim().length < 60 && !button.matches(BOX) &&
    !button.querySelector(`button, ${BOX}`));
  // How many levels above the box the two meet.
  const distance = (box, other) => {
    const theirs = new Set(rig.lineage(other));
    return rig.lineage(box).findIndex((ancestor) => theirs.has(ancestor));
  };

  // Whether an element is a panel beside the chat, such as a list of chats.
  rig.panels = (box) => {
    const line = box ? rig.lineage(box) : [], around = new Set(line);
    const apart = (a, b) => b.width > 0 && (a.right <= b.left + 1 || a.left >= b.right - 1);
    const input = box?.getBoundingClientRect();
    return (element) => {
      if (!box || around.has(element)) return false;
      if (element.matches("aside, nav, [role=navigation], [role=complementary]")) return true;
      const own = element.getBoundingClientRect();
      if (!own.width || !apart(own, input)) return false;
      const column = line[line.indexOf(rig.parent(element)) - 1]?.getBoundingClientRect();
      return own.height > 0.6 * innerHeight && own.width < 0.4 * innerWidth ||
        !!column && apart(own, column) && own.top < column.bottom && own.bottom > column.top;
    };
  };
  Object.assign(rig, { words, distance, showsHand, BOX });

  const saidSo = new WeakSet();
  rig.box = (chat) => {
    if (chat.input) return [100, rig.all(chat.input).findLast(rig.visible) ?? null];
    // A box that is locked while the app answers is still the box.
    if (rig.used?.isConnected && rig.visible(rig.used)) return [99, rig.used];
    const senders = buttons().filter((button) => SEND.test(words(button)));
    return best(rig.all(BOX).filter((box) => rig.visible(box) && !box.readOnly), (box) => {
      const line = rig.lineage(box), label = words(box);
      if (box.form?.querySelector("[type=password]")) return 0;
      // A code editor is the box only if it says so, and no plain box does.
      const forCode = line.some((above) => above.matches(".cm-editor, .monaco-editor, .ace_editor"));
      if (forCode && CHATTY.test(label)) saidSo.add(box); // a suggestion may later replace its hint
      if (forCode && !saidSo.has(box)) return 0;
      const near = Math.min(...senders.map((button) => distance(box, button)));
      return 2 + !box.matches("input") + 4 * (forCode || CHATTY.test(label)) + Math.max(0, 4 - near / 2) - 5 * forCode -
        7 * (OTHER.test(label) || box.matches("[type=search], [role=combobox]")) -
        2 * line.some((above) => above.matches("nav, header, aside, [role=search]"));
    });
  };

  rig.disabledButtons = () => new Set(buttons().filter((button) => !rig.enabled(button)));
  rig.send = (chat) => {
    if (chat.send) return rig.all(chat.send).findLast(rig.visible) ?? null;
    const box = rig.box(chat)[1];
    return box && best(buttons(), (button) => {
      const label = words(button), far = distance(box, button);
      const named = SEND.test(label) || /send/i.test(button.outerHTML.slice(0, 400));
      const woken = rig.asleep?.has(button) && rig.enabled(button);
      if (NOT_SEND.test(rig.caption(button) || label) && !SEND.test(rig.caption(button))) return 0;
      const submits = box.form && button.form === box.form && button.type === "submit";
      return 6 * named + 5 * !!woken + 3 * !!submits + 3.5 - Math.min(far, 8);
    })[1];
  };

  const isCalledStop = (button) => {
    const icon = button.querySelector("svg, i") ?? button.firstElementChild;
    return rig.caption(button).length < 25 && STOP.test(rig.caption(button) ||
      `${words(button)} ${button.className} ${icon?.getAttribute("class")} ${icon && words(icon)}`);
  };
  // A bare square means stop only beside the box: elsewhere it is a checkbox, or maximizes a window.
  const isSquareBesideBox = (button, chat) => {
    const icon = button.querySelector("svg > rect:only-child")?.getBoundingClientRect();
    if (!icon || Math.abs(icon.width - icon.height) > 1 || rig.caption(button)) return false;
    if (button.matches("[aria-checked], [aria-pressed]")) return false;
    const box = rig.box(chat)[1]?.getBoundingClientRect();
    return !!box && icon.bottom > box.top && icon.top < box.bottom + 60 && icon.left > (box.left + box.right) / 2;
  };
  rig.stop = (chat) => (chat.stop ? rig.all(chat.stop).filter(rig.visible) : buttons().filter(
    (button) => isCalledStop(button) || isSquareBesideBox(button, chat))).findLast(rig.enabled) ?? null;

  rig.covered = (element) => {
    const { left, right, top, bottom } = element.getBoundingClientRect();
    const x = (Math.max(left, 0) + Math.min(right, innerWidth)) / 2;
    const y = (Math.max(top, 0) + Math.min(bottom, innerHeight)) / 2;
    const hit = element.getRootNode().elementFromPoint(x, y);
    if (!hit || rig.lineage(hit).some((above) => above === element || above.control === element)) return null;
    // A drawn placeholder lies over its own editor.
    return distance(element, hit) <= 1 && /placeholder/i.test(hit.className) ? null : hit;
  };

  // The button that brings the chat out, or takes a banner off it.
  rig.launcher = (chat) => {
    const box = rig.box(chat)[1];
    const { left = 0, width = 0 } = box?.getBoundingClientRect() ?? {};
    if (box && !rig.covered(box) && width >= 24 && left < innerWidth - 40) return null;
    const isFresh = (button) => !rig.tried?.has(button) && !rig.covered(button);
    const fresh = buttons().filter(isFresh), cover = box && rig.covered(box);
    const closes = (button) => cover && distance(cover, button) <= 1 && /clear|close/i.test(words(button));
    const says = (pattern) => fresh.find((button) => pattern.test(rig.caption(button)));
    const mentions = (pattern) => fresh.find((button) => pattern.test(words(button)));
    // On a phone, the list of chats may lie over the chat until its entry is pressed.
    const openChat = () => rig.clickable(BUTTON).find((entry) => entry.matches(SELECTED) && rig.visible(entry) &&
      isFresh(entry));
    const tab = () => rig.all("[role=tab]:not([aria-selected=true])").find((each) => rig.visible(each) &&
      isFresh(each) && LAUNCH.test(words(each)));
    return fresh.find(closes) ?? says(DISMISS) ?? says(START) ?? mentions(box ? DRAWER : LAUNCH) ??
      (rig.used && mentions(DRAWER)) ?? (box ? cover && openChat() : tab()) ?? null;
  };

  // A point on the empty layer around a drawer or a sheet, where a tap closes it.
  rig.backdrop = () => [[innerWidth / 2, 2], [innerWidth - 2, innerHeight / 2], [2, innerHeight / 2]].find((point) => {
    const layer = document.elementFromPoint(...point);
    return layer && !layer.childElementCount && !layer.textContent.trim() &&
      layer.offsetWidth >= innerWidth - 20 && layer.offsetHeight >= innerHeight - 20;
  });

  // Why a finger cannot get to the element, if it cannot.
  rig.obstacle = (element) => {
    const locked = (node, axis) => /hidden|clip/.test(getComputedStyle(node)[axis]);
    const root = document.documentElement;
    const page = getComputedStyle(root).overflow === "visible" ? document.body : root;
    const before = rig.lineage(element).slice(1).map((node) => [node, node.scrollLeft, node.scrollTop]);
    element.scrollIntoView({ block: "center", inline: "nearest", behavior: "instant" });
    // A script can scroll what a person cannot.
    for (const [node, left, top] of before) {
      const styled = node === document.scrollingElement ? page : node;
      if (locked(styled, "overflowX")) node.scrollTo({ left, behavior: "instant" });
      if (locked(styled, "overflowY")) node.scrollTo({ top, behavior: "instant" });
    }
    const { left, right, top, bottom, width, height } = element.getBoundingClientRect();
    const wide = Math.min(right, innerWidth) - Math.max(left, 0);
    const high = Math.min(bottom, innerHeight) - Math.max(top, 0);
    if (wide < Math.min(width / 2, 40) || high < Math.min(height / 2, 12)) return "is off the screen";
    if (element.matches(BOX) && width < 24) return `is ${Math.round(width)} px wide`;
    const cover = rig.enabled(element) && rig.covered(element);
    return cover ? `is hidden behind a <${cover.localName}>` : "";
  };
})();
