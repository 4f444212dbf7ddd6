"""`crawlmill sample-data`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable


def add_commands(command: Callable[[str, str], ArgumentParser]) -> None:
    parser = command("sample-data", "write a synthetic crawl, chats and preference pairs, to try things on")
    parser.add_argument("folder", metavar="DIR", help="gets mirror/, chats.jsonl and pairs.jsonl")
    parser.set_defaults(action=write_sample_data)


def write_sample_data(options: Namespace) -> None:
    import shlex
    import tempfile
    from pathlib import Path

    from core.config import user_path
    from core.errors import UsageError
    from pipeline.sample.mirror import write_mirror
    from training.sample import write_chats, write_pairs

    if not options.folder.strip() or "://" in options.folder:
        raise UsageError(f"the sample needs a folder on this machine, not '{options.folder}'.")
    folder = user_path(options.folder)
    with tempfile.TemporaryDirectory(prefix="crawlmill-") as name:
        scratch = Path(name)
        write_mirror(scratch / "mirror")
        write_chats(scratch / "chats.jsonl")
        write_pairs(scratch / "pairs.jsonl")
        files = {folder / p.relative_to(scratch): p.read_bytes() for p in scratch.rglob("*") if p.is_file()}
    # What is there stays as it is: it may be the user's, and a new time stamp would redo a finished run.
    for path, content in files.items():
        if path.exists() and (path.is_dir() or path.read_bytes() != content):
            raise UsageError(f"{path} exists and is not this sample's. Delete it, or name another folder.")
    try:
        for path, content in files.items():
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}. Name another folder.") from None
    mirror = shlex.quote(str(folder / "mirror"))
    print(f"{folder} holds the synthetic sample: mirror/, chats.jsonl and pairs.jsonl. To curate it:")
    print(f"  crawlmill run latest --mirror {mirror} --offline --out runs/sample")
