import { axis, chart, colour, seriesColour } from "../charts.js";
import { card, h, heading, note, notice, picker, table, tableCells } from "../dom.js";
import * as format from "../format.js";
import { go, link } from "../visit.js";

export const title = "Monitoring";
export const lead = "The share of its input that each stage kept, snapshot by snapshot.";

const TOTAL = "total";

export async function render(visit) {
  const everything = (await visit.get("/api/monitoring")).runs;
  if (!everything.length) throw new Error("no curation run has finished yet.");
  const recipes = [...new Set(everything.map((run) => run.recipe))];
  const ofRecipe = (name) => everything.filter((run) => run.recipe === name);
  const recipe = recipes.includes(visit.parameters.recipe) ? visit.parameters.recipe : recipes.toSorted((a, b) => ofRecipe(b).length - ofRecipe(a).length)[0];
  const runs = ofRecipe(recipe);
  const stages = [...new Set(runs.flatMap((run) => Object.keys(run.yields)))]
    .filter((stage) => stage !== TOTAL && runs.some((run) => (run.yields[stage] ?? 1) < 1 || alarmOf(run, stage))).concat(TOTAL);
  return [
    heading(title, lead, picker("Recipe", recipes.map((name) => [name, name]), recipe, (name) => go(visit.with({ recipe: name })))),
    everything.flatMap((run) => run.alarms.map((alarm) => h("p.notice.alarm", null, link("/yield", { run: run.name }, run.name), `: ${alarm.message}.`))),
    card("Yield by stage", note("Stages that never dropped a page are left out."), trend(visit, runs, stages), yieldTable(runs, stages)),
    everything.length > 1 ? await comparison(visit, everything, runs) : notice("With a second finished run, the two can be compared here."),
  ];
}

const alarmOf = (run, stage) => run.alarms.find((alarm) => alarm.stage === stage);

function trend(visit, runs, stages) {
  const isAlone = (run) => run.snapshot && runs.filter((other) => other.snapshot === run.snapshot).length === 1;
  const label = (run) => (isAlone(run) ? run.snapshot : run.name.split("/").at(-1)).replace("CC-MAIN-", "");
  const datasets = stages.map((stage, n) => {
    const tone = stage === TOTAL ? colour("text") : seriesColour(n);
    return {
      label: stage, data: runs.map((run) => run.yields[stage]), borderColor: tone, backgroundColor: tone, borderWidth: stage === TOTAL ? 3 : 1.5, clip: false,
      pointStyle: runs.map((run) => (alarmOf(run, stage) ? "triangle" : "circle")), pointRadius: runs.map((run) => (alarmOf(run, stage) ? 8 : 3)),
    };
  });
  const { element } = chart(visit, "Yield by stage across snapshots", {
    type: "line",
    data: { labels: runs.map(label), datasets },
    options: {
      layout: { padding: { top: 10 } },
      scales: { x: { offset: true, grid: { display: false } }, y: axis((share) => `${Number((100 * share).toFixed(1))}%`, "Kept", { max: 1 }) },
      plugins: { tooltip: { callbacks: { title: ([point]) => runs[point.dataIndex].name, label: (point) => `${point.dataset.label}: ${format.percent(point.raw)}` } } },
    },
  });
  element.style.height = "320px";
  return element;
}

function yieldTable(runs, stages) {
  const rows = runs.toReversed().map((run) => h("tr", { "data-run": run.name },
    h("td", null, link("/yield", { run: run.name }, run.name)),
    stages.map((stage) => {
      const [alarm, band] = [alarmOf(run, stage), run.bands[stage]];
      const hint = alarm?.message ?? (band && `Its band is ${band.map(format.percent).join(" to ")}`);
      return h(alarm ? "td.number.flagged" : "td.number", { title: hint }, alarm && "▲ ", format.percent(run.yields[stage]));
    })));
  const element = table([["Run"], ...stages.map((stage) => [stage, "number"])], rows);
  element.classList.add("unwrapped");
  return element;
}

async function comparison(visit, everything, alike) {
  const names = everything.map((run) => run.name);
  const latest = (alike.length > 1 ? alike : everything).slice(-2).map((run) => run.name);
  const [a, b] = [visit.parameters.a ?? latest[0], visit.parameters.b ?? latest[1]];
  const choose = (side, chosen) => picker(side.toUpperCase(), names.map((name) => [name, name]), chosen, (name) => go(visit.with({ a, b, [side]: name })));
  const content = await visit.get("/api/compare", { a, b }).then(
    ({ stages, differences }) => h("div.columns.halves", null, differenceTable(differences), stageTable(stages)),
    (error) => notice(error.message));
  return card("Compare two runs", h("div.controls", null, choose("a", a), choose("b", b)), content);
}

function stageTable(stages) {
  const columns = [["Kept by stage, dropped by reason", "name"], ["A", "number"], ["B", "number"], ["Change", "number"]];
  const change = (a, b) => format.signed(Math.round(1000 * (b - a)) / 10, (points) => `${points.toFixed(1)} pt`);
  const pair = (shares) => [...shares.map(format.percent), shares.every(Number.isFinite) ? change(...shares) : "–"];
  const rows = stages.filter((stage) => stage.reasons.length || stage.name === TOTAL).flatMap(({ name, share, reasons, in: entered }) => [
    [h("strong", null, name), ...pair(share)],
    ...reasons.map(({ name: reason, dropped }) => {
      const shares = dropped.map((count, n) => (count === null ? null : count / entered[n]));
      return h("tr.reason", { title: `${dropped.map(format.count).join(" and ")} documents` }, tableCells(columns, [reason, ...pair(shares)]));
    }),
  ]);
  return table(columns, rows);
}

function differenceTable(differences) {
  if (!differences.length) return note("The two recipes are the same, down to their models and lists.");
  const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const rows = differences.map(({ setting, values }) => [h("code", null, setting), ...values.map(shown)]);
  return table([["Where the recipes differ"], ["A", "name"], ["B", "name"]], rows);
}
