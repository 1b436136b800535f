// Finds what surrounds a conversation by role and name, and where a word is drawn.
(() => {
  const rig = window.__qarig;
  if (rig.named) return;

  const CONTROL = "button, a, [role=button], [role=link], [role=menuitem], input[type=button], " +
    "input[type=submit]";
  const ENTRY = `${CONTROL}, [onclick], li, [role=option], [role=tab], [role=treeitem], [role=listitem]`;
  const CHAT = "(chat|conversation|session|thread|dialog(ue)?|topic)", CHAT_ZH = "(对话|会话|聊天|话题)";
  const NAMES = {
    new_chat: new RegExp(`new[ -](\\w+ )?${CHAT}|^\\W*new\\W*$|start over|新(建|的|增)?${CHAT_ZH}|^\\W*新建$`, "i"),
    clear: new RegExp(`^\\W*(clear|reset)( (the |this )?(${CHAT}|history|messages))?\\W*$|^清[空除](${CHAT_ZH}|记录)?$`, "i"),
    regenerate: /re-?generate|\bretry\b|try again|^\W*(redo\b|re-?run\W*$)|重新(生成|回答)|重试/i,
    refresh: /^\W*(refresh|reload)\W*$/i,
    edit: /^\W*edit( (this |your |the )?(message|question|prompt))?\W*$|edit-(message|button|btn)|^(编辑|修改)(消息|问题)?$|^[✎✏]/i,
    resend: /^\W*((save (&|and) )?(re)?(send|submit)|run|generate)\b|发送|提交/i,
    sidebar: /(open|expand|show|toggle)[ -](the )?(side|drawer|menu|nav|history)|side-?bar[ -](toggle|trigger)|^[☰≡]$|(展开|打开)(侧|菜单)/i,
    menu: /^\W*(more|(more |message |chat )?(options|actions)|menu)([ -]button)?\W*$|^([⋯⋮…]|\.\.\.)$|^更多/i,
    confirm: /^\W*(confirm|yes|ok|save|submit|send|update|resend|done|clear)\b|确[定认]|保存|发送|提交/i,
  };
  const LISTED = new RegExp(`${CHAT}|untitled|${CHAT_ZH}|\\d`, "i");
  const HARMFUL = /delete|remove|clear|rename|archive|share|export|log ?out|sign ?out|setting|删除|清|退出|设置|^[×✕🗑]/iu;

  const boxOf = (chat) => rig.box(chat)[1];
  const names = (element) => [rig.caption(element), element.title, element.getAttribute("mattooltip"),
    element.id, element.dataset.testid].filter(Boolean).map((name) => name.replace(/_/g, "-"));
  const shown = (selector) => rig.all(selector).filter(rig.visible);
  const nearest = (elements, to) => elements.reduce(
    (best, next) => (!best || rig.distance(to, next) <= rig.distance(to, best) ? next : best), null);
  const isCalled = (kind) => (element) => element.textContent.trim().length < 60 &&
    !element.querySelector("button") && names(element).some((name) => NAMES[kind].test(name));
  const called = (kind) => rig.clickable(CONTROL).filter(rig.visible).filter(isCalled(kind));

  // Each visible place of a word, as a range. A reply that fades in has a node for each piece of it.
  const ranges = (word) => rig.known.flatMap((root) => {
    const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT), starts = [], found = [];
    let text = "";
    for (let node; (node = walker.nextNode());) {
      if (rig.parent(node).matches("textarea, script")) continue;
      starts.push([node, text.length]);
      text += node.data;
    }
    for (let at = text.indexOf(word); at >= 0; at = text.indexOf(word, at + 1)) {
      const [node, start] = starts.findLast(([, start]) => start <= at), range = new Range();
      range.setStart(node, at - start);
      range.setEnd(node, Math.min(at - start + word.length, node.length));
      const forReaders = rig.lineage(rig.parent(node)).some((above) => above.offsetWidth === 1);
      if (range.getBoundingClientRect().width && !forReaders) found.push(range);
    }
    return found;
  });
  const inConversation = (chat, word) => {
    const isPanel = rig.panels(boxOf(chat)), all = ranges(word);
    return all.findLast((range) => !rig.lineage(rig.parent(range.startContainer)).some(isPanel)) ?? all.at(-1);
  };

  rig.holder = (chat, word) => {
    const range = inConversation(chat, word);
    return range ? rig.parent(range.startContainer) : null;
  };

  rig.place = (chat, word) => {
    const range = inConversation(chat, word);
    if (!range) return null;
    const { left, top, height } = range.getClientRects()[0], holder = rig.parent(range.startContainer);
    const hit = holder.getRootNode().elementFromPoint(left + 2, top + height / 2);
    return { x: left, y: top, screens: top / innerHeight, in_view: !!hit && rig.distance(hit, holder) <= 1 &&
      (hit.contains(holder) || holder.contains(hit)) && top > 0 };
  };

  rig.places = (chat, words) => words.map((word) => rig.place(chat, word));

  // Only under a reply does "Refresh" ask for another.
  const refreshUnder = (chat, reply) => nearest(called("refresh").filter((control) =>
    control.getBoundingClientRect().top >= reply.getBoundingClientRect().top &&
    rig.distance(reply, control) < rig.distance(reply, boxOf(chat))), reply);

  // Many a field has a "Clear" of its own, which leaves the chat as it is.
  const isOfAField = (chat, control) => {
    const group = rig.parent(rig.parent(control));
    return !!group?.querySelector("input:not([type=file], [type=hidden])") && !rig.lineage(boxOf(chat)).includes(group);
  };

  // A list may call its untitled chats "New chat" too, so a button comes before a link.
  rig.named = (chat, kind, word) => {
    const byName = called(kind).filter((control) => kind !== "clear" || !isOfAField(chat, control));
    const all = chat[kind] ? shown(chat[kind]) : byName;
    const near = word && rig.holder(chat, word);
    rig.offered = { kind, byName };
    if (near) return nearest(all, near) ?? (kind === "regenerate" ? refreshUnder(chat, near) : null);
    return all.find((control) => control.matches("button") && !control.closest("li")) ?? all[0] ?? null;
  };

  // What may hide a button: the menu of the message with this word, or else those of the page.
  rig.opener = (chat, word, index) => {
    const stays = (control) => !control.matches("a[href]:not([href='#'])");
    const near = word && rig.holder(chat, word), menus = called("menu").filter(stays);
    const isOnlyOne = (menu) => menus.filter((other) => names(other)[0] === names(menu)[0]).length === 1;
    if (!near) return [...called("sidebar").filter(stays), ...menus.filter(isOnlyOne)][index] ?? null;
    const own = nearest(menus, near);
    return !index && own && rig.distance(near, own) < rig.distance(near, boxOf(chat)) - 1 ? own : null;
  };

  // Where the control that `named` gave only opens a menu, its item has the same name.
  rig.revealed = () => rig.offered && called(rig.offered.kind).find((control) => !rig.offered.byName.includes(control));

  rig.retry = () => called("regenerate").at(-1);

  const calledWithin = (kind, holds) => called(kind).find((control) => rig.lineage(control).some(holds)) ?? null;
  rig.confirmation = (chat) => {
    const box = boxOf(chat), overlay = rig.lineage(box && rig.covered(box)), around = rig.lineage(box);
    return calledWithin("confirm", (above) => above.matches("dialog, [role=dialog], [role=alertdialog]") ||
      overlay.includes(above) && !around.includes(above));
  };
  rig.menuItem = (_, kind) => calledWithin(kind, (above) => above.matches("[role=menu], [popover]"));

  rig.editor = (_, word) => shown(rig.BOX).find((box) => (box.value ?? box.innerText).includes(word)) ?? null;
  rig.saver = (chat, word) => {
    const editor = rig.editor(chat, word), box = boxOf(chat);
    const isOwn = (button) => button && (editor === box || rig.distance(editor, button) < rig.distance(editor, box));
    // Beside "Send", a "Save" keeps the old reply.
    return editor && ["resend", "confirm"].map((kind) => nearest(called(kind), editor)).find(isOwn);
  };

  // The entries of a list of chats that bear one of these words.
  rig.titled = (chat, words) => {
    const isPanel = rig.panels(boxOf(chat));
    const listed = (element) => (chat.chats ? rig.lineage(element).some((above) => above.matches(chat.chats))
      : element.closest("a[href], button, [role=tab], [role=option]") || rig.lineage(element).some(isPanel) &&
        (element.closest(ENTRY) || rig.showsHand(element)));
    const options = rig.all("option").filter((option) => words.some((word) => option.text.includes(word)));
    return [...words.flatMap(ranges).map((range) => rig.parent(range.startContainer)).filter(listed), ...options];
  };

  // A start page may list the recent chats, each by its last message.
  rig.preview = (chat, words) => words.map((word) => rig.holder(chat, word)).findLast(rig.showsHand) ?? null;

  // The questions of the open chat are no entries, even where each is drawn as a button.
  rig.isListed = (chat, words, questions) => {
    const isPanel = rig.panels(boxOf(chat)), asked = questions.map((word) => rig.holder(chat, word));
    return rig.titled(chat, words).some((entry) => !asked.includes(entry) || rig.lineage(entry).some(isPanel));
  };

  // Those entries, and then the newest of any that may be chats.
  rig.entry = (chat, words, index) => {
    const isPanel = rig.panels(boxOf(chat)), opener = rig.named(chat, "new_chat");
    const others = chat.chats ? shown(chat.chats) : shown(ENTRY).filter((entry) =>
      entry !== opener && !entry.contains(opener) && !entry.querySelector("a[href]") &&
      rig.lineage(entry).some(isPanel) && entry.closest("li, ul, ol, nav, [role=list], [role=listbox]") &&
      LISTED.test(entry.textContent) && !HARMFUL.test(rig.caption(entry)) &&
      (!entry.href || entry.origin === location.origin));
    return [...new Set([...rig.titled(chat, words), ...others.slice(0, 3), ...others.slice(-3)])][index] ?? null;
  };

  rig.hasTimers = () => rig.timers.size > 0;

  rig.motion = () => document.getAnimations().filter((animation) => animation.playState === "running" &&
    animation.effect.getTiming().iterations === Infinity).length + shown("svg:has([repeatCount=indefinite])").length;
})();
