// Chart.js in the page's colours. It draws labels on a canvas, so they too stay text.
import { h } from "./dom.js";

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
export const seriesColour = (n) => ["#3572d4", "#d9662c", "#1fa088", "#a05bd0", "#c9a21a", "#d9538c", "#3aa5c9", "#7c9a2e", "#a5735a"][n % 9];

export function chart(visit, description, { type, data, options, plugins }) {
  Object.assign(Chart.defaults, { color: colour("muted"), borderColor: colour("line"), animation: false, maintainAspectRatio: false, locale: "en-US" });
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  Chart.defaults.scale.grid.color = colour("line");
  Chart.defaults.plugins.legend.position = "bottom";
  Object.assign(Chart.defaults.plugins.legend.labels, { boxWidth: 10, boxHeight: 10 });
  const canvas = h("canvas", { role: "img", "aria-label": description });
  const element = h("div.chart", null, canvas);
  const drawn = new Chart(canvas, { type, data, plugins, options: { interaction: { mode: "index", intersect: false }, ...options } });
  visit.onEnd(() => drawn.destroy());
  return { element, drawn };
}

export const axis = (format, title, more = {}) => ({
  title: { display: Boolean(title), text: title },
  ticks: { callback: (value) => format(value), maxTicksLimit: 8, maxRotation: 0, includeBounds: false },
  ...more,
});
