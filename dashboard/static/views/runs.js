import { alarms, bar, card, fill, h, heading, note, notice, stat, stateBadge, stats, table } from "../dom.js";
import * as format from "../format.js";
import { link } from "../visit.js";

export const title = "Runs";
export const lead = "Every run in the dashboard's folders, as it goes.";

export async function render(visit) {
  const list = h("div.stack");
  let shown = new Map(); // by content, so that a card which has not changed keeps its focus and open details
  async function refresh() {
    const answer = await visit.get("/api/runs", { price: visit.parameters.price });
    const busyFirst = answer.runs.toSorted((a, b) => isBusy(b) - isBusy(a));
    const cards = new Map(busyFirst.map((run) => [JSON.stringify(run), shown.get(JSON.stringify(run)) ?? runCard(run)]));
    const wanted = [...cards.values()];
    if (wanted.length !== list.children.length) fill(list, wanted);
    else wanted.forEach((own, n) => list.children[n] !== own && (own.isConnected ? fill(list, wanted) : list.children[n].replaceWith(own)));
    shown = cards;
    return answer;
  }
  const { price } = await refresh();
  visit.poll(refresh);
  const oninput = ({ target }) => target.value && target.validity.valid && visit.remember({ price: target.value });
  const priceInput = h("label", null, "Dollars a CPU-hour", h("input", { type: "number", min: 0, max: 1e6, step: "any", value: price, oninput }));
  return [heading(title, lead, priceInput), list];
}

const isBusy = (run) => ["starting", "running"].includes(run.state);

function runCard(run) {
  const name = ["damaged", "empty"].includes(run.state) ? run.name : link(run.kind === "training" ? "/training" : "/yield", { run: run.name }, run.name);
  const element = card([name, " ", stateBadge(run.state)], note(describe(run)),
    run.message && notice(run.message, ["failed", "damaged"].includes(run.state) ? "alarm" : ""),
    alarms(run.alarms),
    run.cost && curation(run),
    run.steps && trainingProgress(run));
  element.dataset.run = run.name;
  return element;
}

function describe(run) {
  if (run.steps) return describeTraining(run);
  const files = run.files && (run.files < run.files_listed ? `${format.count(run.files)} of ` : "") + format.plural(run.files_listed, "file");
  return [run.snapshot, run.recipe, files, run.finished && new Date(run.finished).toLocaleString([], { dateStyle: "medium", timeStyle: "short" })].filter(Boolean).join(" · ");
}

export const describeTraining = (run) => `${run.stage} · ${format.compact(run.parameters)} parameters · ${format.plural(run.ranks, "rank")} on ${run.device}`;

function curation(run) {
  const { phase, cost } = run;
  const atLeast = run.state === "finished" ? "" : "≥ ";
  const price = (label, own, prefix = "") => own && stat(label, prefix + format.dollars(own.cost), `${format.rough(own.cpu_hours)} CPU-hours`);
  return [
    phase && [
      h("div.card-head", null,
        h("span", { "data-phase": phase.title }, `Phase ${run.phases_done.length + 1}: `, h("strong", null, phase.title), `, ${format.count(phase.finished)} of ${format.plural(phase.tasks, "task")}`),
        note(`${format.duration(run.seconds)} in all`)),
      bar({ busy: phase.done / phase.tasks }),
    ],
    run.state === "starting" && note("Starting Ray and Prefect."),
    stats(
      stat("Records read", format.count(run.records), run.live && phase && `${format.count(phase.records_per_second)} a second now`),
      run.live && phase && stat("Time left", format.duration(phase.seconds_left), "in this phase"),
      run.state === "finished" && stat("Documents kept", format.count(run.documents), format.percent(run.documents / run.records)),
      Number.isFinite(run.tokens) && stat("Training tokens", format.compact(run.tokens)),
      price(run.state === "finished" ? "Cost" : "Cost so far", cost.so_far),
      price(run.snapshot ? "Whole snapshot" : "All files", cost.all_files, atLeast),
      price("A billion records", cost.billion_records, atLeast)),
    run.files_failed > 0 && failedFiles(run),
  ];
}

function failedFiles(run) {
  const rows = run.failed_files.map((file) => [file.path, file.error, format.count(file.records_kept)]);
  const list = table([["File", "name"], ["Cause", "name"], ["Records used", "number"]], rows);
  return [h("p.flagged", null, `${format.plural(run.files_failed, "file")} failed`), h("div.tall", null, list)];
}

export function trainingProgress(run) {
  return [
    run.state !== "finished" && bar({ busy: run.step / run.steps }),
    stats(
      stat("Step", format.count(run.step), `of ${format.count(run.steps)}`),
      stat("Loss", format.measure(run.loss), "of the last step"),
      stat("Tokens", format.compact(run.tokens), "trained on"),
      stat("Throughput", format.compact(run.tokens_per_second), "tokens a second"),
      stat("MFU", format.percent(run.mfu), run.mfu === null && "needs a known GPU"),
      run.state === "running" && stat("Time left", format.duration(run.seconds_left))),
  ];
}
