import { axis, chart, colour } from "../charts.js";
import { contaminationCard } from "../contamination.js";
import { alarms, bar, card, fill, h, heading, note, notice, stat, stats, table, tableCells } from "../dom.js";
import * as format from "../format.js";
import { SLICES, download, go, link, showAgain } from "../visit.js";

export const title = "Yield";
export const lead = "What each stage kept, and why it dropped the rest.";
export const kind = "curation";

const UNITS = { documents: format.count, bytes: format.bytes, tokens: format.compact };

export async function render(visit) {
  const { run, language, domain, site } = visit.parameters;
  const scope = { run, language, domain, site };
  const funnel = await visit.get("/api/yield", scope);
  const summary = visit.runs.find((other) => other.name === run);
  if (funnel.state !== "finished") return soFar(visit, funnel, summary);

  const unit = Object.hasOwn(UNITS, visit.parameters.unit ?? "") ? visit.parameters.unit : "documents";
  const units = Object.keys(UNITS).map((name) => h("a", { href: visit.with({ unit: name }), "aria-current": name === unit && "true" }, name));
  const filters = visit.filterBadges(funnel.slice);
  const [show, estimate] = [UNITS[unit], unit === "tokens" ? "≈ " : ""];
  const [entered, kept] = [funnel.in[unit], funnel.kept[unit]];
  const worst = funnel.stages.toSorted((a, b) => b.dropped[unit] - a.dropped[unit])[0];
  return [
    heading(title, lead, h("span.switch", null, units), visit.runPicker(kind, { unit })),
    alarms(summary?.alarms),
    filters,
    stats(
      stat("Read", estimate + show(entered), unit === "bytes" ? "as crawled" : unit),
      stat("Kept", (funnel.tokenized ? "" : estimate) + show(kept), `${format.percent(kept / entered)} of what was read`),
      stat("Dropped", estimate + show(entered - kept), format.percent(1 - kept / entered)),
      worst.dropped[unit] > 0 && stat("Most dropped by", worst.name, `${estimate}${show(worst.dropped[unit])}, ${format.percent(worst.dropped[unit] / entered)}`)),
    card("Funnel", download("/api/yield.csv", scope),
      funnelTable(funnel, unit, scope, summary?.alarms ?? []),
      unit === "tokens" && note(funnel.tokenized
        ? "Kept documents' tokens are counted. Dropped pages' are estimated from their size."
        : "This run tokenized nothing, so every figure is an estimate, at 4 bytes a token.")),
    h("div.columns", null, SLICES.map((name) => sliceCard(visit, funnel, name, unit, scope))),
    funnel.mix.length > 0 && mixCard(visit, funnel, Boolean(filters)),
    funnel.contamination && contaminationCard(run, funnel.contamination, Boolean(filters)),
    skipsCard(funnel.stages, Boolean(filters)),
  ];
}

function soFar(visit, first, summary) {
  const holder = h("div.stack");
  const update = (funnel) => fill(holder, card("Funnel so far", null, funnelTable(funnel, "documents", null, [])));
  update(first);
  visit.poll(async () => {
    const funnel = await visit.get("/api/yield", { run: first.run });
    if (funnel.state === first.state) update(funnel);
    else showAgain();
  });
  const pending = "This run is still going. These counts are from its finished tasks. Slices and samples come when it ends.";
  return [heading(title, lead, visit.runPicker(kind)), notice(summary?.message ?? pending), holder];
}

// Without a scope, reasons have no samples to link to.
function funnelTable(funnel, unit, scope, raised) {
  const columns = [["Stage and reason"], ["", "wide-only.grow"], ["In", "number.wide-only"], ["Dropped", "number"], ["Kept", "number"], ["Of its input", "number"]];
  const [show, whole] = [UNITS[unit], funnel.in[unit]];
  const rows = funnel.stages.flatMap((stage) => {
    const [entered, dropped, kept] = [stage.in[unit], stage.dropped[unit], stage.kept[unit]];
    const share = h(raised.some((alarm) => alarm.stage === stage.name) ? "span.flagged" : "span", null, format.percent(kept / entered));
    const cells = [h("strong", null, stage.name), bar({ kept: kept / whole, dropped: dropped / whole }), show(entered), show(dropped), show(kept), share];
    const reasons = stage.reasons.filter((reason) => reason.dropped.documents).map((reason) => {
      const words = reason.name.split(/(?<=_)/).map((word) => [word, h("wbr")]);
      const own = [scope ? link("/pages", { ...scope, stage: stage.name, reason: reason.name }, words) : words, reason.meaning, "", show(reason.dropped[unit]), "", ""];
      return h("tr.reason", { "data-reason": `${stage.name}/${reason.name}` }, tableCells(columns, own));
    });
    return [h("tr.stage", { "data-stage": stage.name }, tableCells(columns, cells)), ...reasons];
  });
  return table(columns, rows);
}

function sliceCard(visit, funnel, name, unit, scope) {
  const rows = funnel.by[name].toSorted((a, b) => b.in[unit] - a.in[unit]).map((row) => {
    const share = row.kept[unit] / row.in[unit];
    const label = row.name ? h("a", { href: visit.with({ [name]: row.name }) }, row.name) : "(no host)";
    return [label, UNITS[unit](row.in[unit]), bar({ kept: share, dropped: 1 - share }), format.percent(share)];
  });
  const onsubmit = (event) => {
    event.preventDefault();
    go(visit.with({ site: event.target.elements.site.value }));
  };
  const list = table([[name[0].toUpperCase() + name.slice(1), "name"], ["In", "number"], [""], ["Kept", "number"]], rows);
  list.classList.add("tall");
  const element = card(name === "site" ? "Largest sites" : `By ${name}`, download("/api/yield.csv", { ...scope, by: name }), list,
    name === "site" && h("form.search", { onsubmit }, h("input", { name: "site", placeholder: "Any other site", "aria-label": "Site" })),
    funnel.by[name].some((row) => row.name === "(none)") && note(`(none) never reached the ${name} stage.`));
  element.dataset.slice = name;
  return element;
}

function skipsCard(stages, sliced) {
  const rows = stages.flatMap((stage) => Object.entries(stage.skipped).map(([cause, count]) => [stage.name, cause, format.count(count)]));
  const list = table([["Stage"], ["Cause", "name"], ["Documents", "number"]], rows);
  list.classList.add("tall");
  return rows.length > 0 && card("Not fully judged", sliced && note("Of the whole run"), list);
}

function mixCard(visit, { mix, annealing }, sliced) {
  const datasets = [["Asked", "share_asked", "other"], ["Reached", "share_reached", "kept"]].map(([label, key, tone]) =>
    ({ label, data: mix.map((group) => group[key]), backgroundColor: colour(tone), borderRadius: 3, maxBarThickness: 44 }));
  const { element } = chart(visit, "The mix asked for and reached", {
    type: "bar",
    data: { labels: mix.map((group) => group.name), datasets },
    options: {
      scales: { x: { grid: { display: false } }, y: axis((share) => `${Math.round(100 * share)}%`, "Share of training tokens") },
      plugins: { tooltip: { callbacks: { label: (point) => `${point.dataset.label}: ${format.percent(point.raw)}` } } },
    },
  });
  const rows = mix.map((group) => [
    group.name, format.percent(group.share_asked), format.percent(group.share_reached), format.compact(group.tokens_used),
    group.tokens_short ? h("span.flagged", null, format.compact(group.tokens_short)) : "–", group.epochs.toFixed(2),
  ]);
  const columns = [["Group"], ...["Asked", "Reached", "Tokens", "Short by"].map((name) => [name, "number"]), ["Epochs", "number.wide-only"]];
  const best = Object.entries(annealing).map(([name, tokens]) => `${name} ${format.compact(tokens)}`).join(", ");
  return card("Mix", sliced && note("Of the whole run"), h("div.columns.halves", null, element, table(columns, rows)),
    best !== "" && note(`Tokens in the annealing split: ${best}.`));
}
