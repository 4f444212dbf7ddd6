// Shows the view that the URL names.
import { fill, h, heading, notice } from "./dom.js";
import * as monitoring from "./views/monitoring.js";
import * as pages from "./views/pages.js";
import * as runs from "./views/runs.js";
import * as training from "./views/training.js";
import * as whatIf from "./views/what_if.js";
import * as yields from "./views/yield.js";
import { Visit, address, go, link, showAgain } from "./visit.js";

const VIEWS = { "/": runs, "/yield": yields, "/pages": pages, "/what-if": whatIf, "/monitoring": monitoring, "/training": training };
const main = document.querySelector("main");
const lastRun = {}; // by kind, so that the choice follows from view to view
let visit;

async function show() {
  visit?.end();
  const own = (visit = new Visit());
  const view = VIEWS[location.pathname] ?? runs;
  main.setAttribute("aria-busy", "true");
  let content;
  try {
    own.runs = (await own.get("/api/runs")).runs;
    if (view.kind) chooseRun(own, view.kind);
    content = await view.render(own);
  } catch (error) {
    const choice = own.runs.some((run) => run.kind === view.kind) && own.runPicker(view.kind);
    const { run, ...rest } = own.parameters;
    const wayOut = Object.keys(rest).length > 0 && h("p", null, link(location.pathname, { run }, "Open this view without the link's other choices"));
    content = [heading(view.title, view.lead, choice), notice(error.message), wayOut];
    if (view.kind) retryWhenRunsChange(own);
  }
  if (own.ended) return;
  document.title = [view.title, view.kind && own.parameters.run, "crawlmill"].filter(Boolean).join(" · ");
  fill(document.querySelector("nav"), Object.entries(VIEWS).map(([path, other]) =>
    h("a", { href: address(path, { run: lastRun[other.kind] }), "aria-current": other === view && "page" }, other.title)));
  const focused = document.activeElement.matches("select") && document.activeElement.ariaLabel;
  fill(main, content).removeAttribute("aria-busy");
  if (focused) [...main.querySelectorAll("select")].find((other) => other.ariaLabel === focused)?.focus();
  scrollTo(0, history.state?.scroll ?? 0);
}

function chooseRun(own, kind) {
  const choices = own.runs.filter((run) => run.kind === kind);
  const newest = choices.filter((run) => run.state === "finished").toSorted((a, b) => (b.finished ?? "").localeCompare(a.finished ?? ""))[0];
  const running = choices.find((run) => run.state === "running");
  const usual = (kind === "training" ? running ?? newest : newest ?? running) ?? choices[0];
  if (!own.parameters.run && !usual) throw new Error(`there is no ${kind} run in the dashboard's folders yet.`);
  own.remember({ run: own.parameters.run ?? usual.name });
  if (choices.some((run) => run.name === own.parameters.run)) lastRun[kind] = own.parameters.run;
}

function retryWhenRunsChange(own) {
  const states = (list) => JSON.stringify(list.map((run) => [run.name, run.state]));
  own.poll(async () => {
    if (states((await own.get("/api/runs")).runs) !== states(own.runs)) showAgain();
  });
}

document.addEventListener("click", (event) => {
  const target = event.target.closest("a");
  const isPlain = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
  if (isPlain && target?.origin === location.origin && !target.target && target.pathname in VIEWS) {
    event.preventDefault();
    go(target.href);
  }
});
history.scrollRestoration = "manual"; // a view is drawn only once its figures have come
addEventListener("popstate", show);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", showAgain); // a canvas keeps its colours
show();
