// One showing of a view. All of its state is in the URL, so that any view can be shared.
import { h, picker } from "./dom.js";

export const SLICES = ["language", "domain", "site"];
const MILLISECONDS_BETWEEN_POLLS = 1000;

export function address(path, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value !== null && value !== undefined && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export const link = (path, parameters, ...children) => h("a", { href: address(path, parameters) }, children);
export const download = (path, parameters) => h("a.note", { href: address(path, parameters), download: true }, "Download CSV");

export function go(target) {
  history.replaceState({ scroll: scrollY }, ""); // for the way back
  const staysPut = location.pathname === "/monitoring" && target.startsWith("/monitoring");
  history.pushState({ scroll: staysPut ? scrollY : 0 }, "", target);
  dispatchEvent(new PopStateEvent("popstate"));
}

export function showAgain() {
  history.replaceState({ scroll: scrollY }, "");
  dispatchEvent(new PopStateEvent("popstate"));
}

export class Visit {
  parameters = Object.fromEntries(new URLSearchParams(location.search));
  runs = [];
  #ending = new AbortController();

  get ended() { return this.#ending.signal.aborted; }
  end() { this.#ending.abort(); }
  onEnd(action) { this.#ending.signal.addEventListener("abort", action); }

  // This view's address, with some parameters changed.
  with(changes) { return address(location.pathname, { ...this.parameters, ...changes }); }

  // Put a change into the URL without showing the view anew.
  remember(changes) {
    Object.assign(this.parameters, changes);
    history.replaceState(history.state, "", this.with({}));
  }

  async get(route, parameters) {
    const offline = document.querySelector(".offline");
    const response = await fetch(new URL(address(route, parameters), location.origin), { signal: this.#ending.signal }).catch((error) => {
      if (!this.ended) offline.hidden = false;
      throw error;
    });
    offline.hidden = true;
    const answer = await response.json().catch(() => ({ error: `the server answered ${response.status}.` }));
    if (answer.error) throw new Error(answer.error);
    return answer;
  }

  // Repeat `refresh` while the view is shown, until it gives false. A failure is tried again.
  async poll(refresh) {
    while (!this.ended) {
      await new Promise((resolve) => setTimeout(resolve, MILLISECONDS_BETWEEN_POLLS));
      if (!this.ended && !document.hidden && (await refresh().catch(() => true)) === false) return;
    }
  }

  // A badge for each filter that `slice` sets, which removes it.
  filterBadges(slice) {
    const badges = SLICES.filter((name) => slice[name]).map((name) =>
      h("a.badge.busy", { href: this.with({ [name]: null }), title: "Remove this filter" }, `${name}: ${slice[name]} ✕`));
    return badges.length > 0 && h("div.controls", null, badges);
  }

  runPicker(kind, kept = {}) {
    const names = this.runs.filter((run) => run.kind === kind).map((run) => [run.name, run.name]);
    return picker("Run", names, this.parameters.run, (run) => go(address(location.pathname, { run, ...kept })));
  }
}
