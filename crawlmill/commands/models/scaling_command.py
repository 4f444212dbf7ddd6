"""`crawlmill scaling sweep`, `fit` and `plan`. Only the first needs torch."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable

from core.console import say
from core.errors import UsageError
from crawlmill.commands.models.train_command import DEFAULT_PRESET
from crawlmill.commands.models.training_flags import overrides_of
from crawlmill.commands.parsers import commands_of


def add_commands(command: Callable[[str, str], ArgumentParser]) -> None:
    parser = command("scaling", "measure how the loss falls with size and tokens, and plan a run")
    subcommand = commands_of(parser, "subcommand", "COMMAND")

    sweeping = subcommand("sweep", "train an IsoFLOP grid and fit it; repeat to resume")
    sweeping.set_defaults(action=sweep, extra="train")
    add = sweeping.add_argument
    add("--data", required=True, metavar="DIR", help="a run folder")
    add("--out", required=True, metavar="DIR", help="for the models, runs.csv, fit.json and scaling.png")
    add("--flops", required=True, nargs="+", action="extend", type=_amount, help="two or more budgets")
    add("--sizes", type=int, default=5, metavar="N", help="models for each budget (default: 5)")
    add(
        "--tokens-per-parameter",
        type=_amount,
        default=20,
        metavar="N",
        help="of the middle one (default: 20)",
    )
    add("--preset", default=DEFAULT_PRESET, metavar="NAME", help="whose shape is scaled up and down")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="change a setting of every run")
    add("--ranks", type=int, metavar="N", help="processes (default: every GPU, or 1)")
    add("--dry-run", action="store_true", help="list the runs, and stop")
    add("--yes", action="store_true", help="allow more than 4 epochs")

    fitting = subcommand("fit", "fit the parametric and IsoFLOP laws to finished runs")
    fitting.set_defaults(action=fit)
    add = fitting.add_argument
    add("runs", metavar="RUNS.csv", help="with the columns parameters, tokens and loss")
    add("--drop-highest", type=int, default=0, metavar="N", help="leave out the N highest losses")
    add("--plot", metavar="FILE", help="draw the laws, as .png, .svg or .pdf")
    add("--json", action="store_true", help="print JSON, which `scaling plan --fit` reads")

    planning = subcommand("plan", "give the size, tokens, device hours and CO2 for a budget")
    planning.set_defaults(action=plan)
    budget, add = planning.add_mutually_exclusive_group(required=True), planning.add_argument
    budget.add_argument("--flops", type=_amount, help="the budget, such as 1e21")
    budget.add_argument("--device-hours", type=_amount, metavar="HOURS", help="the budget, over all devices")
    add("--fit", metavar="FILE", help="your fit's JSON (default: Epoch AI's fit of Chinchilla's runs)")
    add("--device", default="H100 SXM", metavar="NAME", help="as nvidia-smi names it (default: H100 SXM)")
    add("--mfu", type=_amount, default=0.4, metavar="SHARE", help="of the device's peak (default: 0.4)")
    add("--kg-co2-per-kwh", type=float, metavar="KG", help="of the grid (default: as in training)")
    add("--json", action="store_true", help="print JSON")


def _amount(typed: str) -> float:
    from training.scaling.runs import parse_number

    try:
        return parse_number(typed, is_count="," in typed)  # on a command line, a dot is the decimal point
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def sweep(options: Namespace) -> None:
    from training.launch.hardware import Hardware
    from training.scaling.fit import in_words
    from training.scaling.sweep import FIT_FILE, PLOT_FILE, RUNS_FILE, Sweep, SweepRequest

    request = SweepRequest(
        data=options.data,
        out=options.out,
        budgets=options.flops,
        sizes=options.sizes,
        tokens_per_parameter=options.tokens_per_parameter,
        preset=options.preset,
        overrides=overrides_of(options),
        ranks=options.ranks,
        yes=options.yes,
    )
    checked = Sweep.check(request, Hardware.detect())
    if options.dry_run:
        print(*checked.outline(), sep="\n")
        return
    print(in_words(checked.run(say)))
    say(f"{checked.out} has {RUNS_FILE}, {FIT_FILE} and {PLOT_FILE}.")


def fit(options: Namespace) -> None:
    from core.config import user_path
    from training.scaling.fit import fit_runs, in_words
    from training.scaling.plots import check_plot, plot
    from training.scaling.runs import read_runs

    if options.drop_highest < 0:
        raise UsageError(f"--drop-highest takes a whole number from 0 up, not {options.drop_highest}.")
    if picture := options.plot is not None and user_path(options.plot):
        check_plot(picture)
    found, fitted = fit_runs(read_runs(user_path(options.runs)), options.drop_highest)
    if picture:
        plot(found, fitted, picture)
    print(found.to_json() if options.json else f"{in_words(found)}\n", end="")


def plan(options: Namespace) -> None:
    from core.config import user_path
    from training.config.settings import Operations
    from training.scaling.fit import read_fit
    from training.scaling.plan import flops_per_hour, in_words, make_plan

    grid = Operations().kg_co2_per_kwh if options.kg_co2_per_kwh is None else options.kg_co2_per_kwh
    if not 0 <= grid <= 10:
        raise UsageError(f"--kg-co2-per-kwh takes kilograms from 0 to 10, such as 0.414, not {grid:g}.")
    if options.mfu > 1:
        raise UsageError(f"--mfu takes a share up to 1, such as 0.4, not {options.mfu:g}.")
    found = None if options.fit is None else read_fit(user_path(options.fit))
    flops = options.flops or options.device_hours * flops_per_hour(options.device, options.mfu)
    made = make_plan(flops, found, options.device, options.mfu, grid)
    law = f"the fit in {options.fit}" if found else "Epoch AI's fit of Chinchilla's runs"
    print(made.model_dump_json(indent=2) if options.json else in_words(made, law))
