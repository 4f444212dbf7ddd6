"""`crawlmill ablate`: its flags, and what it prints."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from core.console import say
from crawlmill.commands.models.train_command import DEFAULT_PRESET


def add_commands(command: Callable[[str, str], ArgumentParser]) -> None:
    parser = command("ablate", "train equal models on several recipes' data, and compare them")
    parser.set_defaults(action=ablate, extra="train")
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="as for `crawlmill run`")
    add("--out", required=True, metavar="DIR", help="a local folder; repeat the command to resume")
    add(
        "--recipe",
        action="append",
        default=[],
        help="two or more; the first, such as unfiltered, is the baseline",
    )
    add(
        "--eval",
        required=True,
        action="append",
        metavar="FILE",
        help="held-out text or a benchmark; repeatable",
    )
    add("--seeds", type=int, default=3, metavar="N", help="models for each recipe (default: 3)")
    add("--preset", default=DEFAULT_PRESET, metavar="NAME", help="the model, as for `train pretrain`")
    add("--tokens", metavar="N", help="for each model (default: the preset's, within the smallest corpus)")
    add(
        "--set",
        action="append",
        default=[],
        metavar="STAGE.KEY=VALUE",
        help="change a setting of every recipe, or as pretrain.KEY of every model",
    )
    add("--workers", type=int, metavar="N", help="curation tasks at a time (default: every core)")
    add("--ranks", type=int, metavar="N", help="training processes (default: every GPU, or 1)")
    add("--limit", type=int, metavar="FILES", help="read only so many files, from the first")
    add("--mirror", metavar="URL", help="a folder or URL laid out like Common Crawl")
    add("--offline", action="store_true", help="fetch nothing: use bundled models, train a tokenizer")
    add("--yes", action="store_true", help="allow over 100 GB of input, or over 4 epochs")


def ablate(options: Namespace) -> None:
    from core.user_yaml import parse_override
    from flows.ablation import flow
    from flows.ablation.request import AblationRequest
    from flows.hand_off import Training
    from flows.request import Call
    from training.ablation.page import PAGE_FILE, markdown

    overrides = dict(map(parse_override, options.set))
    if options.tokens is not None:
        overrides["pretrain.tokens"] = options.tokens
    call = Call(
        options.inputs,
        options.out,
        overrides=overrides,
        workers=options.workers,
        limit=options.limit,
        mirror=options.mirror,
        offline=options.offline,
    )
    training = Training(options.preset, ranks=options.ranks, yes=options.yes)
    request = AblationRequest.check(call, options.recipe, options.eval, training, options.seeds)
    for arm in request.arms.values():
        if arm.is_large and not options.yes:
            raise arm.refusal("Add --yes to go ahead")
    print(markdown(flow.ablate(request)), end="")
    say(f"The report is in {request.root / PAGE_FILE}")
