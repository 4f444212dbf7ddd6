// What `decontaminate` found of each benchmark.
import { card, h, note, table } from "./dom.js";
import * as format from "./format.js";
import { link } from "./visit.js";

const ITEMS_SHOWN = 10;

export function contaminationCard(run, { action, benchmarks, checked, common_ngrams: common }, sliced) {
  const counts = benchmarks.map((row) => [row.name, ...[row.items, row.items_found, row.items_uncheckable, row.documents].map(format.count)]);
  const items = benchmarks.flatMap(({ name, most_found }) => most_found.map((item) => ({ ...item, name })))
    .toSorted((a, b) => b.documents - a.documents).slice(0, ITEMS_SHOWN)
    .map((item) => [link("/pages", { run, q: item.examples[0] }, `${item.name} item ${item.item}`), h("bdi", null, item.start), format.count(item.documents)]);
  const folders = Object.keys(checked).map((name) => `${name}/`).join(", ");
  return card("Benchmarks", sliced && note("Of the whole run"),
    table([["Benchmark", "name"], ["Items", "number"], ["Found", "number"], ["Too short to check", "number.wide-only"], ["Documents", "number"]], counts),
    items.length > 0 && table([["Most often found", "name"], ["Its start", "name.wide-only"], ["Documents", "number"]], items),
    note(action === "cut" ? "The items found were cut out." : "Documents with an item were dropped.",
      ` None is left in ${folders}`, common > 0 && `, but for ${format.count(common)} common 13-grams`, "."));
}

export function itemsHeld({ stage, ledger }) {
  const items = ledger?.decontaminate_items;
  if (!items) return null;
  const named = items.slice(0, ITEMS_SHOWN).map((item) => item.replace(/#(?=\d+$)/, " item ")).join(", ");
  return note(stage === "decontaminate" ? "It holds " : "Cut out: ", named, items.length > ITEMS_SHOWN && ` and ${format.count(items.length - ITEMS_SHOWN)} more`, ".");
}
