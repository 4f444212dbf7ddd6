import { documentCard, fateBadge, pageLink } from "../documents.js";
import { card, h, heading, note, notice, picker, sentence, stat, stats, table } from "../dom.js";
import * as format from "../format.js";
import { address, download, go, link } from "../visit.js";

export const title = "Pages";
export const lead = "The documents behind the counts.";
export const kind = "curation";

export async function render(visit) {
  const { run, q, language, domain, site } = visit.parameters;
  const scope = { run, language, domain, site };
  const funnel = await visit.get("/api/yield", scope);
  if (funnel.state !== "finished") throw new Error(visit.runs.find((other) => other.name === run)?.message ?? "this run is still going. This view opens when it has finished.");
  const entries = menuEntries(funnel, scope);
  if (!q && !visit.parameters.stage && !visit.parameters.show) {
    visit.remember(entries.filter((entry) => entry.target.stage).toSorted((a, b) => b.count - a.count)[0]?.target ?? { show: "kept" });
  }
  const { stage, reason, show } = visit.parameters;
  const content = await (q ? searchResults(visit, run, q) : show === "lines" ? removedLines(visit, run) : samples(visit, { ...scope, stage, reason }));
  const current = entries.find(({ target }) => !q && target.stage === stage && target.reason === reason && target.show === show);
  return [heading(title, lead, visit.runPicker(kind, { q })), searchForm(run, q), h("div.beside", null, menu(entries, current), h("div.stack", null, content))];
}

function searchForm(run, q) {
  const onsubmit = (event) => {
    event.preventDefault();
    go(address("/pages", { run, q: event.target.elements.q.value.trim() }));
  };
  const input = h("input", { name: "q", type: "search", value: q, placeholder: "A URL, a site or a document's id", "aria-label": "Search" });
  return h("form.search", { role: "search", onsubmit }, input, h("button", null, "Find its fate"));
}

function menuEntries(funnel, scope) {
  const entries = [{ label: "Kept documents", count: funnel.kept.documents, target: { show: "kept" } }];
  for (const stage of funnel.stages) {
    if (stage.name === "line_dedup") entries.push({ group: stage.name, label: "Most-removed lines", target: { show: "lines" } });
    for (const { name, dropped } of stage.reasons.filter((reason) => reason.dropped.documents)) {
      entries.push({ group: stage.name, label: name, count: dropped.documents, target: { stage: stage.name, reason: name } });
    }
  }
  return entries.map((entry) => ({ ...entry, href: address("/pages", { ...scope, ...entry.target }) }));
}

function menu(entries, current) {
  const items = entries.map((entry, n) => [
    entry.group !== entries[n - 1]?.group && h("span.label", null, entry.group),
    h("a", { href: entry.href, "aria-current": entry === current && "true" }, entry.label, h("span.number", null, entry.count !== undefined && format.count(entry.count))),
  ]);
  const options = entries.map((entry) => [entry.href, [entry.group, entry.label].filter(Boolean).join(": ")]);
  const short = picker("Show", current ? options : [["", "Search results"], ...options], current?.href, go);
  short.classList.add("narrow-only");
  return [h("nav.card.menu.wide-only", { "aria-label": "Reasons" }, items), short];
}

async function samples(visit, scope) {
  const { stage, reason, count, documents } = await visit.get("/api/samples", scope);
  const setting = reason?.setting && [" ", h("code", null, reason.setting), ` is ${JSON.stringify(reason.threshold)}. `];
  return [
    card(reason ? `${stage}: ${reason.name}` : "Kept documents", download("/api/samples.csv", scope),
      reason && h("p", null, `${reason.meaning[0].toUpperCase()}${reason.meaning.slice(1)}.`, setting,
        reason.drops_if && link("/what-if", { run: scope.run, setting: reason.setting }, "Try another threshold")),
      visit.filterBadges(scope),
      note(count && !documents.length ? "This run kept no sample, as monitor.samples is 0."
        : `${documents.length < count ? `A random ${documents.length} of` : "All"} ${format.plural(count, "document")}. Long texts are cut.`,
        documents.some((page) => page.twin) && " Marked words are not in the twin.")),
    documents.map((page) => documentCard(scope.run, page, reason)),
  ];
}

async function removedLines(visit, run) {
  const { lines } = await visit.get("/api/lines", { run });
  const rows = lines.map(({ line, removed }) => [h("bdi", null, line), format.count(removed)]);
  return card("Most-removed lines", download("/api/lines.csv", { run }),
    rows.length ? table([["Line", "name"], ["Times removed", "number"]], rows) : note("No line was removed, or the run kept no sample."));
}

async function searchResults(visit, run, q) {
  const { documents, site } = await visit.get("/api/search", { run, q });
  const isSite = site && !/[^/]\/[^/]|\?/.test(q);
  return [
    !documents.length && !isSite && notice(sentence(`no record that this run read has the ${site ? "URL" : "URL, site or id"} ${q}`)),
    documents.map((page) => documentCard(run, page, page.rule)),
    site && siteCard(run, site),
  ];
}

function siteCard(run, site) {
  const [entered, kept] = [site.in.documents, site.kept.documents];
  const reasons = site.stages.flatMap((stage) => stage.reasons.filter((reason) => reason.dropped.documents).map((reason) => [
    link("/pages", { run, site: site.name, stage: stage.name, reason: reason.name }, `${stage.name}: ${reason.name}`), format.count(reason.dropped.documents),
  ]));
  const path = (page) => page.url.replace(/^https?:\/\/[^/]*(?=\/)/i, "");
  const pages = table([["Page"], ["Fate"]], site.pages.map((page) => [pageLink(run, page, path(page)), fateBadge(page)]));
  return card(["The site ", h("bdi", null, site.name)], link("/yield", { run, site: site.name }, "Its funnel"),
    stats(stat("Records", format.count(entered)), stat("Kept", format.count(kept), format.percent(kept / entered)), stat("Dropped", format.count(entered - kept))),
    reasons.length > 0 && table([["Reason", "name"], ["Dropped", "number"]], reasons),
    pages,
    site.pages.length < entered && note(`A random ${site.pages.length} of its pages.`));
}
