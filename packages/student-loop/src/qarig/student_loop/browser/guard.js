// Runs before the app's own scripts, in every frame.
(() => {
  if (window.__qarig) return;
  const rig = { roots: new WeakMap(), spoiled: new Map(), read: new Set() };
  Object.defineProperty(window, "__qarig", { value: rig });

  // A closed shadow root can be reached only by whoever saw it made.
  const attach = Element.prototype.attachShadow;
  Element.prototype.attachShadow = function (init) {
    const root = attach.call(this, init);
    rig.roots.set(this, root);
    return root;
  };

  // A page often puts off a request or a save by a timer, and is not done while one is set.
  const LONGEST = 2000, { setTimeout: set, clearTimeout: clear } = window;
  rig.timers = new Map();
  window.setTimeout = (work, delay, ...rest) => {
    const timer = set(work, delay, ...rest);
    if (!(delay > LONGEST)) {
      rig.timers.set(timer, delay);
      set(() => rig.timers.delete(timer), delay);
    }
    return timer;
  };
  window.clearTimeout = (timer) => { rig.timers.delete(timer); clear(timer); };

  // To Chromium, a request stays open while an answer that it may not cache lies unread.
  const UNREAD = 100, { fetch: ask } = window;
  const readCopy = async (answer) => answer.bodyUsed || answer.clone().blob();
  window.fetch = (...given) => ask(...given).then((answer) => {
    const isStream = answer.headers.get("content-type")?.includes("event-stream");
    if (!isStream) set(() => readCopy(answer).catch(() => {}), UNREAD);
    return answer;
  });

  // Each message costs memory in three processes, so a flood stops here. Errors have a
  // budget of their own: chatter must not hide one.
  const budget = (left) => () => left-- > 0;
  const chatter = budget(100), errors = budget(200), uncaught = budget(200);
  for (const [name, write] of Object.entries(console)) {
    if (typeof write !== "function" || ["context", "createTask"].includes(name)) continue;
    const allowed = ["error", "assert"].includes(name) ? errors : chatter;
    console[name] = (...words) => {
      if (!(name === "assert" && words[0]) && allowed()) write.apply(console, words);
    };
  }
  for (const type of ["error", "unhandledrejection"]) {
    addEventListener(type, (event) => { if (!uncaught()) event.preventDefault(); });
  }

  // Stored values are replaced as the next page starts: an app may save them as it leaves.
  try {
    const order = sessionStorage.getItem("qarig:spoil");
    if (!order || window !== top) return;
    sessionStorage.removeItem("qarig:spoil");
    for (const [area, key, value] of JSON.parse(order)) {
      window[area].setItem(key, value);
      rig.spoiled.set(key, [area, value]);
    }
    const getItem = Storage.prototype.getItem;
    Storage.prototype.getItem = function (key) {
      if (rig.spoiled.has(key)) rig.read.add(key);
      return getItem.call(this, key);
    };
  } catch {
    // A sandboxed frame has no storage.
  }
})();
