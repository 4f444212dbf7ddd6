import { documentCard } from "../documents.js";
import { badge, card, fill, h, heading, note, notice, picker, stat, stats } from "../dom.js";
import * as format from "../format.js";
import { histogram } from "../histogram.js";
import { address, go, showAgain } from "../visit.js";

export const title = "What if";
export const lead = "Drag a threshold to see what it would keep, with no rerun.";
export const kind = "curation";

export async function render(visit) {
  const { run } = visit.parameters;
  const first = await visit.get("/api/what-if", { run, setting: visit.parameters.setting, threshold: visit.parameters.threshold });
  const { rule } = first;
  visit.remember({ setting: rule.setting });
  const [outcome, neighbours, command] = [h("div.stack"), h("div.columns.halves"), h("code.command")];
  const input = h("input", { type: "number", step: "any", onchange: () => input.value && choose(Number(input.value)) });
  const plot = histogram(visit, first, choose);

  let wanted, asking = false;
  // One request at a time, so a drag sends no more than the server can answer.
  async function choose(threshold) {
    wanted = String(threshold);
    if (asking) return;
    asking = true;
    try {
      let asked, answer;
      while (asked !== wanted) {
        answer = await visit.get("/api/what-if", { run, setting: rule.setting, threshold: (asked = wanted) });
        show(answer);
      }
      plot.show(answer.threshold);
      visit.remember({ threshold: String(answer.threshold) });
      const isOffChart = answer.threshold > first.bars.at(-1).to && answer.threshold !== rule.threshold;
      if (isOffChart || answer.finished !== first.finished) showAgain(); // the latter after a rerun
    } catch (error) {
      fill(outcome, notice(error.message));
    } finally {
      asking = false;
    }
  }

  function show(answer) {
    input.value = answer.threshold ?? "";
    command.textContent = answer.set;
    fill(outcome, outcomeStats(answer));
    const side = (name, pages) => h("div.stack", { "data-side": name }, h("h2", null, name),
      pages.length ? pages.map((page) => documentCard(run, page, { ...rule, threshold: answer.threshold })) : note("No sampled document is on this side."));
    fill(neighbours, side("Only just dropped", answer.failing), side("Only just passed", answer.passing));
  }
  show(first);

  const rules = first.rules.map((other) => [other.setting, `${other.setting} (drops ${format.count(other.dropped)})`]);
  const copy = h("button", { onclick: () => navigator.clipboard?.writeText(command.textContent).then(() => flash(copy, "Copied")) }, "Copy");
  const zoom = h("label", null, h("input", { type: "checkbox", onchange: (event) => plot.zoom(event.target.checked) }), "Magnify");
  return [
    heading(title, lead, picker("Rule", rules, rule.setting, (setting) => go(address("/what-if", { run, setting }))), visit.runPicker(kind)),
    card(`${rule.stage}: ${rule.meaning}`,
      h("div.controls", null, zoom, h("label", null, `Drop if ${rule.drops_if}`, input),
        h("button", { onclick: () => choose(null) }, "Turn off"), h("button", { onclick: () => choose(rule.threshold) }, `Reset to ${rule.threshold ?? "off"}`)),
      plot.element,
      first.beyond_bars > 0 && note(`Off the chart: ${format.plural(first.beyond_bars, "document")} above ${format.measure(first.bars.at(-1).to)}. Type a threshold to go further.`),
      h("div.controls", null, command, navigator.clipboard && copy)),
    outcome,
    neighbours,
    note("A badge gives the document's fate in this run. Those that another rule of the stage drops anyway are not shown."),
  ];
}

function flash(button, text) {
  const usual = button.textContent;
  button.textContent = text;
  setTimeout(() => (button.textContent = usual), 1200);
}

function outcomeStats({ outcome, rule }) {
  const about = outcome.exact ? "" : "≈ ";
  const change = outcome.documents - outcome.documents_now;
  return [
    stats(
      stat("Documents kept", about + format.count(outcome.documents), change ? `${format.signed(change)} from ${format.count(outcome.documents_now)}` : "as in this run"),
      stat("Yield", about + format.percent(outcome.documents / outcome.records), `now ${format.percent(outcome.documents_now / outcome.records)}`),
      stat(`Passing ${rule.stage}`, (outcome.stage_exact ? "" : "≈ ") + format.count(outcome.stage_kept), `now ${format.count(outcome.stage_kept_now)}`),
      stat("Tokens", outcome.tokens_change ? `≈ ${format.signed(outcome.tokens_change, format.compact)}` : "no change", "estimated, before the mix")),
    h("p.note.certainty", null, outcome.exact ? badge("exact", "good") : badge("estimate", "busy"), " ", certainty(outcome)),
  ];
}

function certainty({ exact, survival }) {
  if (exact) return "A rerun with this setting keeps just this many documents.";
  if (survival !== null) return `Later rules never saw the pages that this lets through. They are taken to keep ${format.percent(survival)}, as of those that only just passed.`;
  return "A duplicate may take the place of a page that this drops, or the stage may spare it.";
}
