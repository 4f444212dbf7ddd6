// A rule's histogram, with a threshold to move by pointer or keyboard.
import { axis, chart, colour } from "./charts.js";
import { h } from "./dom.js";
import * as format from "./format.js";

const LAYERS = [
  ["Dropped by this rule alone", (bar) => bar.here, "dropped"],
  ["Dropped by other rules", (bar) => bar.later + bar.anyway, "other"],
  ["Kept", (bar) => bar.kept, "kept"],
];

export function histogram(visit, { rule, bars, choices, threshold }, onMove) {
  const dropsLow = rule.drops_if.startsWith("<");
  const label = h("span");
  const shade = h("div.shade");
  const handle = h("div.handle", {
    role: "slider", tabindex: 0, "aria-label": rule.setting, "aria-valuemin": choices[0], "aria-valuemax": choices.at(-1), onkeydown,
  }, label);

  const datasets = LAYERS.map(([name, size, tone]) => ({
    label: name, backgroundColor: colour(tone), categoryPercentage: 1, barPercentage: 0.88,
    data: bars.map((bar) => ({ x: (bar.from + bar.to) / 2, y: size(bar) })),
  }));
  const { element, drawn } = chart(visit, `Documents by ${rule.measure}`, {
    type: "bar",
    data: { datasets },
    plugins: [{ id: "threshold", afterDraw: (own) => place(own) }],
    options: {
      layout: { padding: { top: 26, right: 14 } },
      scales: {
        x: axis((value) => (value < 0 ? "" : format.measure(value)), rule.measure, {
          type: "linear", stacked: true, offset: false, min: bars[0].from, max: bars.at(-1).to, grid: { display: false, offset: false },
        }),
        y: axis(format.compact, "Documents", { stacked: true }),
      },
      plugins: { legend: { reverse: true }, tooltip: { callbacks: { title: ([point]) => span(point.dataIndex) } } },
    },
  });

  function span(n) {
    const { from, to } = bars[n];
    return from < 0 ? "0" : `${from} to ${to}`;
  }

  function place({ chartArea: area, scales } = drawn) {
    const off = dropsLow ? area.left : area.right;
    const x = threshold === null ? off : Math.min(Math.max(scales.x.getPixelForValue(threshold), area.left), area.right);
    const column = { top: `${area.top}px`, height: `${area.height}px` };
    Object.assign(handle.style, column, { left: `${x}px` });
    Object.assign(shade.style, column, { left: `${Math.min(x, off)}px`, width: `${Math.abs(x - off)}px` });
    label.textContent = threshold === null ? "off" : `◂ ${format.measure(threshold)} ▸`;
    handle.setAttribute("aria-valuenow", threshold ?? "");
  }

  function move(value) {
    if (value === undefined || value === threshold) return;
    threshold = value;
    place();
    onMove(value);
  }

  function onkeydown(event) {
    const now = threshold ?? (dropsLow ? -Infinity : Infinity);
    const [lower, higher] = [choices.findLast((value) => value < now), choices.find((value) => value > now)];
    const targets = { ArrowLeft: lower, ArrowDown: lower, ArrowRight: higher, ArrowUp: higher, Home: choices[0], End: choices.at(-1) };
    if (!(event.key in targets)) return;
    event.preventDefault();
    move(targets[event.key]);
  }

  function follow(event) {
    const value = drawn.scales.x.getValueForPixel(event.clientX - element.getBoundingClientRect().left);
    move(choices.reduce((best, choice) => (Math.abs(choice - value) < Math.abs(best - value) ? choice : best)));
  }

  element.classList.add("draggable");
  element.append(shade, handle);
  element.addEventListener("pointerdown", (event) => {
    if (event.clientY - element.getBoundingClientRect().top > drawn.scales.x.bottom) return; // the legend
    element.setPointerCapture(event.pointerId);
    follow(event);
  });
  element.addEventListener("pointermove", (event) => element.hasPointerCapture(event.pointerId) && follow(event));

  return {
    element,
    show(value) {
      threshold = value;
      if (drawn.chartArea) place();
    },
    // Most documents are far from a rule's threshold, and would flatten those near it.
    zoom(toTail) {
      const heights = bars.map((bar) => LAYERS.reduce((sum, [, size]) => sum + size(bar), 0));
      const drops = bars.map((bar) => bar.here + bar.anyway);
      drawn.options.scales.y.max = toTail ? Math.min(Math.max(...heights), 4 * Math.max(...drops, 2)) || undefined : undefined;
      drawn.update();
    },
  };
}
