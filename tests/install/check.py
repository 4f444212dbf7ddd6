"""Install the last commit into a new environment, from a wheel and from a git URL, and use it from each.

It needs only the standard library, and checks the Python that runs it: `make check-install PYTHON=...`.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OWN_SETTINGS = ("PYTHON", "XDG_", "NUMBA_", "CRAWLMILL_", "RAY_", "PREFECT_")
COMPILING = "Compiling kernels"
DROPPED = "https://dropped.test/gopher/stub"
SENTENCE = "The keeper of the lighthouse wrote down the wind and the tide on every morning of the year."
# Root may write anywhere unless it gives that right up.
OBEYING_PERMISSIONS = "" if os.geteuid() else "setpriv --bounding-set=-dac_override --inh-caps=-dac_override"


def call(*command, status=0, **options):
    """Gives all that it printed."""
    print("$", shlex.join(map(str, command)), flush=True)
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    if done.returncode != status:
        sys.exit(f"{done.stdout}\nIt ended with {done.returncode}, not {status}.")
    return done.stdout


def expect(part, text):
    if part not in text:
        sys.exit(f"{text}\nThat lacks {part!r}.")
    return text


class Install:
    def __init__(self, folder):
        self.folder, self.programs = folder, folder / "venv/bin"
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith(OWN_SETTINGS)}
        call(sys.executable, "-m", "venv", folder / "venv")
        (folder / "home").mkdir()

    def pip(self, *arguments):
        # Only torch is pinned: a user gets the newest of all else.
        [torch] = re.findall(r"(?m)^torch==.*", (ROOT / "constraints.txt").read_text())
        (self.folder / "pins.txt").write_text(torch)
        settings = {"PIP_CONSTRAINT": str(self.folder / "pins.txt"), "PIP_COMPILE": "0"}
        pip = (self.programs / "python", "-m", "pip")
        call(*pip, *arguments, cwd=self.folder, env=self.environment | settings)

    def command(self, line, place):
        program, *arguments = shlex.split(line)
        options = {"cwd": place, "env": self.environment | {"HOME": str(self.folder / "home")}}
        return [*OBEYING_PERMISSIONS.split(), self.programs / program, *arguments], options

    def use(self, line, place, status=0):
        command, options = self.command(line, place)
        return call(*command, status=status, **options)

    def packages(self):
        [listing] = self.folder.glob("venv/lib/*/site-packages/crawlmill-*.dist-info/top_level.txt")
        return [listing.parents[1] / name for name in listing.read_text().split()]

    def kernels(self):
        places = [self.folder / "home", *self.packages()]
        return {path: path.stat().st_mtime_ns for place in places for path in place.rglob("*.nbc")}


def built_wheel(folder):
    """From the sdist, which `build` makes first."""
    call("git", "clone", "--quiet", ROOT, folder / "clone")
    call(sys.executable, "-m", "venv", folder / "builder")
    call(folder / "builder/bin/pip", "install", "build")
    call(folder / "builder/bin/python", "-m", "build", "--outdir", "dist", "clone", cwd=folder)
    shutil.copy(folder / "clone/tests/install/inside.py", folder)
    shutil.rmtree(folder / "clone")
    [wheel] = folder.glob("dist/*.whl")
    return wheel


def curate_and_look(install, place):
    """Gives what the run printed."""
    install.use("crawlmill sample-data data", place)
    said = install.use("crawlmill run latest --mirror data/mirror --offline --workers 2 --out run", place)
    stages = json.loads(install.use("python -m crawlmill report run --json", place))["stages"]
    if broken := [s["name"] for s in stages for r in s["reasons"] if r["dropped"] and "stage_" in r["name"]]:
        sys.exit(f"These stages failed on a page: {broken}")
    expect("gopher_short_doc", install.use(f"crawlmill why run {DROPPED}", place))
    (place / "page.html").write_text(f"<nav><a href=/>Home</a></nav><article><p>{SENTENCE}</p></article>")
    expect(SENTENCE, install.use("crawlmill extract page.html", place))
    look_at_dashboard(install, place)
    return said


def look_at_dashboard(install, place):
    command, options = install.command("crawlmill dashboard run --port 0", place)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as server:
        try:
            address = expect("http://127.0.0.1:", server.stdout.readline().strip())
            expect("gopher_short_doc", opener.open(f"{address}api/yield?run=run").read().decode())
            expect("/static/", opener.open(address).read().decode())
            for name in call(
                "git", "ls-tree", "-r", "--name-only", "HEAD", "static", cwd=ROOT / "dashboard"
            ).split():
                opener.open(address + name).close()
        finally:
            server.terminate()


def check_core(install, name):
    empty, crowded = (install.folder / f"{name}-{kind}" for kind in ("empty", "crowded"))
    empty.mkdir()
    crowded.mkdir()
    for module in ("pipeline", "tokenizer"):
        (crowded / f"{module}.py").write_text("import crawlmill\nraise SystemExit('the wrong module ran')\n")

    expect(COMPILING, curate_and_look(install, empty))
    compiled = install.kernels()
    if COMPILING in curate_and_look(install, crowded) or not compiled or install.kernels() != compiled:
        sys.exit("The second run compiled kernels again.")
    expect("Rename it", install.use("python pipeline.py", crowded, status=1))
    install.use("python -P ../inside.py", crowded)


def check_training(install, place, out):
    install.use(f"crawlmill train pretrain --data run --preset tiny --steps 20 --out {out}", place)
    install.use(f"crawlmill generate --model {out} --max-tokens 5 The", place)
    install.use("python -P -c 'import crawlmill; next(iter(crawlmill.TokenDataset(\"run\", 8)))'", place)


def check(folder, extras):
    repository = ROOT.as_uri().replace("file://", "git+file://localhost")  # older pips want a host
    sources = {"wheel": built_wheel(folder).as_uri(), "git": repository}
    install = Install(folder)
    for name, url in sources.items():
        install.pip("install", f"crawlmill @ {url}")
        packages = install.packages()
        call("chmod", "-R", "a-w" if name == "wheel" else "u+w", *packages)  # as in a system's Python
        try:
            check_core(install, name)
            if name == "wheel" and any(True for package in packages for _ in package.rglob("*.nbc")):
                sys.exit("The packages were not read-only.")
        finally:
            call("chmod", "-R", "u+w", *packages)
        install.pip("uninstall", "--yes", "crawlmill")
    for name, url in sources.items() if extras else ():
        install.pip("install", f"crawlmill[{extras}] @ {url}")
        if "train" in extras.split(","):
            check_training(install, folder / f"{name}-crowded", "model")
        install.pip("uninstall", "--yes", "crawlmill")
    print(f"crawlmill installs and works on Python {sys.version.split()[0]}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--extras", default="", help="also install these, such as train,pdf")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work in this new folder, and leave it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="crawlmill-install-") as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        folder.mkdir(exist_ok=True)
        check(folder, options.extras)
