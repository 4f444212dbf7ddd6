// Building blocks for the views. Strings only ever become text nodes, so crawled text cannot become markup.

export function h(tag, properties, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(properties ?? {})) {
    if (value === null || value === undefined || value === false) continue;
    if (key === "style") Object.assign(element.style, value);
    else if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else element.setAttribute(key, value === true ? "" : value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const note = (...children) => h("p.note", null, children);
export const badge = (text, tone = "") => h(`span.badge.${tone}`, null, text);
export const sentence = (text) => (/^(this|there|some|no|a|the) /.test(text) ? text[0].toUpperCase() + text.slice(1) : text);
export const notice = (text, tone = "") => h(`p.notice.${tone}`, { role: "status" }, sentence(text));
export const alarms = (list = []) => list.map((alarm) => notice(`Yield alarm: ${alarm.message}.`, "alarm"));

const STATE_TONES = { finished: "good", starting: "busy", running: "busy", failed: "bad", damaged: "bad" };
export const stateBadge = (state) => badge(state, STATE_TONES[state]);

export function heading(title, lead, ...controls) {
  return h("div.heading", null, h("div", null, h("h1", null, title), h("p.lead", null, lead)), h("div.controls", null, controls));
}

export function card(title, aside, ...children) {
  return h("section.card", null, h("div.card-head", null, h("h2", null, title), aside), children);
}

export function stat(label, value, remark) {
  return h("div.stat", { "data-stat": label }, h("span.label", null, label), h("strong", null, value), h("span.note", null, remark));
}

export const stats = (...items) => h("div.stats", null, items);

// `parts` gives each class its share of the width.
export function bar(parts) {
  const spans = Object.entries(parts).map(([name, share]) => h(`span.${name}`, { style: { width: `${100 * (share || 0)}%` } }));
  return h("div.bar", null, spans);
}

// A column is [title, classes of its cells]. A row is a list of cells, or a ready <tr>.
export function table(columns, rows) {
  const head = h("tr", null, columns.map(([title, classes = ""]) => h(`th.${classes.replace("name", "")}`, { scope: "col" }, title)));
  const body = rows.map((cells) => (Array.isArray(cells) ? h("tr", null, tableCells(columns, cells)) : cells));
  return h("div.scroll", null, h("table", null, h("thead", null, head), h("tbody", null, body)));
}

export const tableCells = (columns, cells) => cells.map((cell, n) => h(`td.${columns[n][1] ?? ""}`, null, cell));

// An option is [value, text].
export function picker(label, options, chosen, onChoose) {
  const items = options.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return h("label", null, label, h("select", { "aria-label": label, onchange: (event) => onChoose(event.target.value) }, items));
}
