import { axis, chart, colour } from "../charts.js";
import { card, fill, h, heading, note, notice, stateBadge, table } from "../dom.js";
import * as format from "../format.js";
import { link } from "../visit.js";
import { describeTraining, trainingProgress } from "./runs.js";

export const title = "Training";
export const lead = "A model's progress, and the data that it came from.";
export const kind = "training";

// A chart appears once the run has logged its metric.
const CHARTS = [
  ["Reward", "reward", format.measure],
  ["Loss", "loss", format.measure],
  ["Tokens a second", "tokens_per_second", format.compact],
  ["MFU", "mfu", format.percent],
  ["Preference margin", "margin", format.measure],
  ["Preference accuracy", "accuracy", format.percent],
  ["KL from the first weights", "kl", format.measure],
  ["Tokens of an answer", "answer_tokens", format.compact],
  ["Clipped tokens", "clipped", format.percent],
  ["Value loss", "value_loss", format.measure],
  ["Loss on pretraining text", "pretrain_loss", format.measure],
  ["Busiest expert's load, over the mean", "expert_imbalance", format.measure],
  ["Idle experts", "idle_experts", format.measure],
  ["Learning rate", "lr", (value) => (value ? value.toExponential(1) : "0")],
  ["Gradient norm", "grad_norm", format.measure],
];

export async function render(visit) {
  const [progress, curves, details] = [h("div.stack"), h("div.columns.halves"), h("div.columns.halves")];
  const drawn = new Map();
  let last;
  async function refresh() {
    const run = await visit.get("/api/training", { run: visit.parameters.run });
    if (last === JSON.stringify(run)) return true;
    last = JSON.stringify(run);
    fill(progress, card([run.name, " ", stateBadge(run.state)], note(describeTraining(run)), run.message && notice(run.message), trainingProgress(run)));
    for (const [name, metric, show] of CHARTS.filter(([, metric]) => run.series[metric]?.some(Number.isFinite))) {
      if (!drawn.has(metric)) {
        const own = curve(visit, name, show);
        drawn.set(metric, own.drawn);
        curves.append(card(name, null, own.element));
      }
      plot(drawn.get(metric), run, metric);
    }
    fill(details, dataCard(run.data), eventsCard(run.events));
    return run.state !== "finished";
  }
  if (await refresh()) visit.poll(refresh);
  return [heading(title, lead, visit.runPicker(kind)), progress, curves, details];
}

function curve(visit, name, show) {
  const datasets = [
    { label: "Training", borderColor: colour("info"), backgroundColor: colour("info"), borderWidth: 1.5, pointRadius: 0, order: 1 },
    { label: "Validation", borderColor: colour("dropped"), backgroundColor: colour("dropped"), borderWidth: 1.5, pointRadius: 3, clip: false },
  ];
  return chart(visit, `${name} by step`, {
    type: "line",
    data: { datasets: datasets.map((dataset) => ({ ...dataset, data: [] })) },
    options: {
      interaction: { mode: "nearest", axis: "x", intersect: false },
      scales: { x: axis(format.compact, "Step", { type: "linear", min: 0, grid: { display: false } }), y: axis(show) },
      plugins: { tooltip: { callbacks: { title: ([point]) => `Step ${format.count(point.raw.x)}`, label: (point) => `${point.dataset.label}: ${show(point.raw.y)}` } } },
    },
  });
}

function plot(drawn, { series, steps }, metric) {
  const points = (values = []) => values.map((y, n) => ({ x: series.step[n], y })).filter((point) => point.y !== null);
  const [training, validation] = drawn.data.datasets;
  [training.data, validation.data] = [points(series[metric]), points(series[`validation_${metric}`])];
  drawn.options.scales.x.max = steps;
  drawn.options.plugins.legend.display = validation.data.length > 0;
  drawn.update();
}

function dataCard(sources) {
  const rows = sources.map((source) => [
    source.stage, source.run ? link("/yield", { run: source.run }, source.run) : source.name, format.compact(source.tokens), source.epochs.toFixed(2),
  ]);
  return card("Data", null, table([["Stage"], ["From", "name"], ["Tokens", "number"], ["Epochs", "number"]], rows),
    sources.some((source) => source.stage === "pretrain" && !source.run) && note("Give the dashboard the curation's folder too, and it is linked here."));
}

function eventsCard(events) {
  const rows = events.toReversed().map(({ event, time, step, cause }) =>
    [new Date(1000 * time).toLocaleString([], { dateStyle: "short", timeStyle: "medium" }), [event, cause].filter(Boolean).join(": "), format.count(step)]);
  return card("Events", null, h("div.tall", null, table([["When"], ["What", "name"], ["Step", "number"]], rows)));
}
