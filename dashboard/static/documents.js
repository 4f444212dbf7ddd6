// A crawled document with its fate, and beside it its twin.
import { itemsHeld } from "./contamination.js";
import { badge, h, note, table } from "./dom.js";
import * as format from "./format.js";
import { address } from "./visit.js";

export const fateBadge = ({ stage, reason }) => (reason ? badge(`${stage}: ${reason}`, "bad") : badge("kept", "good"));

// Leads to the page's own entry in the dashboard, and never to the crawled address.
export const pageLink = (run, page, text = page.url) =>
  h("a.url", { href: address("/pages", { run, q: page.id }), title: page.url }, text || page.id);

// `rule` is the one whose measure `page.value` is.
export function documentCard(run, page, rule) {
  const own = single(run, page, rule, page.twin?.text);
  if (!page.twin) return own;
  return h("div.pair", null, own, single(run, page.twin, null, page.text, badge("the twin that won", "busy")));
}

function single(run, page, rule, twinText, role) {
  const facts = [page.language, page.domain, page.text_bytes && `${format.bytes(page.text_bytes)} of text`, mixFate(page.ledger)];
  return h("article.document", { "data-id": page.id },
    h("header", null, pageLink(run, page), outsideLink(page.url)),
    h("div.controls", null, role, fateBadge(page), note(facts.filter(Boolean).join(" · "))),
    verdict(page, rule),
    itemsHeld(page),
    page.twin_elsewhere && note(`Its twin is ${page.twin_elsewhere.id}, kept by the run in ${page.twin_elsewhere.run}.`),
    page.text ? h("pre.text", { dir: "auto", tabindex: 0 }, marked(page.text, twinText)) : note(whyNoText(page)),
    page.ledger && h("details", null, h("summary.note", null, "Everything in the ledger"),
      table([["Column", "name"], ["Value", "name"]], Object.entries(page.ledger).map(([name, value]) => [h("code", null, name), String(value)]))));
}

function outsideLink(url) {
  const isWeb = /^https?:\/\//i.test(url ?? "") && URL.canParse(url);
  return isWeb && h("a.note", { href: url, target: "_blank", rel: "noopener noreferrer nofollow" }, "Visit ↗");
}

function verdict(page, rule) {
  if (!rule?.drops_if || !Number.isFinite(page.value)) return page.rule && note(page.rule.meaning, page.ledger.error && `: ${page.ledger.error}`);
  const limit = rule.threshold === null ? ", and the rule is off" : [`, and ${rule.drops_if} `, h("strong", null, String(rule.threshold)), " is dropped"];
  return h("p.verdict", null, h("code", null, rule.measure), " is ", h("strong", null, apartFrom(page.value, rule.threshold)), limit);
}

// With enough digits to show on which side of the threshold it lies.
function apartFrom(value, threshold) {
  const short = format.measure(value);
  return value !== threshold && Number(short) === threshold ? String(Number(value.toPrecision(8))) : short;
}

function mixFate(row) {
  if (!row?.tokens) return null;
  const place = row.split === "train" ? `${format.plural(row.copies, "time")} in the training split` : row.split ? "in the validation split" : "left out by the mix";
  return `${format.plural(row.tokens, "token")}, ${place}`;
}

function whyNoText(page) {
  return page.text_bytes ? "Its text is not in the run's sample." : "No text was extracted from it.";
}

// Marks the words that the twin lacks.
function marked(text, twinText) {
  if (!twinText) return text;
  const known = new Set(twinText.split(/\s+/));
  const reach = twinText.length > 1500 ? twinText.length - 200 : Infinity; // past it, the twin may only have been cut
  let position = 0;
  return text.split(/(\s+)/).map((word) => {
    position += word.length;
    return word.trim() && position < reach && !known.has(word) ? h("mark", null, word) : word;
  });
}
