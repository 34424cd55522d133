"""The command line, and the flow of batches from the files through all cores to the output."""

import argparse
import io
import multiprocessing
import os
import re
import signal
import sys
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import ExitStack, closing
from itertools import chain, islice
from pathlib import Path
from typing import Any, NoReturn

from . import __doc__ as summary
from .corpus import Item, list_directory, read_items
from .encoder import Encoded, Encoder, Totals
from .errors import BadInputError, need, plain
from .output import Output

BATCH = 1 << 17  # characters
SHOWN_TOKENS = 1000  # of plain text

worker_encoder: Encoder


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(plain(message))

    def complete(self) -> NoReturn:
        """For bash: each long option, with its value's name and choices."""
        for action in self._actions:
            value = [] if action.nargs == 0 else [action.metavar or action.dest.upper()]
            if action.option_strings:
                print(action.option_strings[-1], *value, *(action.choices or ()))
        self.exit()


def parse_options(version: str) -> argparse.Namespace:
    parser = Parser(prog="pentad-tokenize", description=summary)
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="text, JSON, Parquet or a directory; - for stdin")
    add("-t", "--tokenizer", required=True, help="a tokenizer.json, its directory, or a Hub model")
    add("-o", "--output", metavar="PREFIX", help="writes PREFIX.bin, .idx and maybe .mask")
    add("--show", action="store_true", help="print a sample, with the trained tokens marked")
    add("--list", metavar="FILE", help="names more files, each ended by a null byte")
    add("--format", choices=("text", "jsonl"), help="default: by each file's name and start")
    add("--field", metavar="KEY", help="where each record has its text or messages")
    add("--eod", metavar="TOKEN", help="ends each document (as in pre-training)")
    add("--split-special-tokens", action="store_true", help="keep spelled-out ones as text")
    add("--skip-bad", action="store_true", help="count bad records, and go on")
    add("--force", action="store_true", help="replace the output if it exists")
    add("--version", action="version", version=f"%(prog)s {version}")
    if sys.argv[1:] == ["--complete"]:
        parser.complete()
    options = parser.parse_intermixed_args()
    if not options.files and not options.list:
        parser.error("name the files to tokenize")
    if options.output is None and (options.force or not options.show):
        parser.error("say where to write with -o/--output")
    return options


def check_output(prefix: str, force: bool) -> None:
    """Refuses now what would otherwise fail hours in."""
    if not os.path.basename(prefix) or not Path(prefix).parent.is_dir():
        raise BadInputError(f"cannot write {prefix}.bin; give a name in a directory that exists")
    for path in (f"{prefix}.bin", f"{prefix}.idx", f"{prefix}.mask"):
        if os.path.exists(path) and not force:
            raise BadInputError(
                f"{path} exists already; choose another --output, or give --force to overwrite it"
            )


def list_files(options: argparse.Namespace) -> list[str]:
    names: list[str] = options.files
    if options.list:
        if not os.access(options.list, os.R_OK):
            raise BadInputError(f"cannot read {options.list}; check the path and permissions")
        names += filter(None, os.fsdecode(Path(options.list).read_bytes()).split("\0"))
    files: list[str] = []
    for name in names:
        listable = name != "-" and os.path.isdir(name) and os.access(name, os.R_OK)
        files += list_directory(name) if listable else [name]
    for name in files:
        if name == "-" or (name.startswith("/dev/") and not os.path.isfile(name)):
            if not options.format:
                raise BadInputError(f"{name} has no suffix to go by; give --format text or jsonl")
        elif os.path.isdir(name) or not os.access(name, os.R_OK):
            raise BadInputError(f"cannot read {name} as a file; check the path and permissions")
    return files


def read_batches(files: list[str], options: argparse.Namespace, bar: Any) -> Iterator[list[Item]]:
    batch: list[Item] = []
    size, any_records = 0, False
    for name in files:
        for item in read_items(name, options.format, options.field, bar):
            any_records |= item.kind != "text"
            batch.append(item)
            size += item.size + 1
            if size >= BATCH:
                yield batch
                batch, size = [], 0
    if (options.field or options.skip_bad) and not any_records:
        raise BadInputError(
            "--field and --skip-bad are for JSON Lines and Parquet, and the input is text"
        )
    yield batch


def start_worker(encoder: Encoder) -> None:
    """The parent answers Ctrl-C, and a worker does not outlive it even if it is killed."""
    global worker_encoder
    worker_encoder = encoder
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()


def encode_in_worker(batch: list[Item]) -> Encoded:
    return worker_encoder.encode(batch)


def encode_all(encoder: Encoder, batches: Iterator[list[Item]]) -> Generator[Encoded, None, None]:
    """In order. Processes and not threads, since JSON and templates hold Python's lock."""
    # The workers inherit what the first batch has set up, such as the compiled template.
    yield encoder.encode(next(batches))
    ahead = list(islice(batches, len(os.sched_getaffinity(0))))
    if len(ahead) < 2:
        yield from map(encoder.encode, chain(ahead, batches))
        return
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(len(ahead), context, start_worker, (encoder,))
    pending: deque[Future[Encoded]] = deque()
    try:
        for batch in chain(ahead, batches):
            pending.append(pool.submit(encode_in_worker, batch))
            if len(pending) > 3 * len(ahead):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenExecutor as error:
        raise OSError(
            "a worker was killed; if for memory, ask for more or for fewer cores"
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def show(encoder: Encoder, batch: Encoded) -> None:
    """Prints the batch's first document."""
    mask = batch.masks[0] if batch.masks else "1" * min(batch.lengths[0], SHOWN_TOKENS)
    text = ""
    for run in re.finditer("0+|1+", mask):
        ids = batch.ids[run.start() : run.end()].tolist()
        part = encoder.tokenizer.decode(ids, skip_special_tokens=False)
        text += f"\u27e6{part}\u27e7" if "1" in run[0] else part
    trained = mask.count("1")
    print(f"The first {len(mask):,} tokens, with the {trained:,} trained ones in \u27e6 \u27e7:")
    print(*map(plain, text.expandtabs().split("\n")), sep="\n")


def open_bar(files: list[str], hidden: bool) -> Any:
    size = sum(map(os.path.getsize, files)) if all(map(os.path.isfile, files)) else None
    pace = {} if sys.stderr.isatty() else {"delay": 3, "mininterval": 3, "maxinterval": 120}
    library = need("tqdm", "tokenizers tqdm")
    return library.tqdm(total=size, unit="B", unit_scale=True, miniters=1, disable=hidden, **pace)


def followed(batches: Iterable[Encoded], totals: Totals, bar: Any) -> Iterator[Encoded]:
    """Counts the batches, and passes on those that have tokens."""
    for batch in batches:
        if batch.skipped and not totals.skipped:
            bar.write(f"pentad-tokenize: skipping {plain(batch.first_skipped)}", file=sys.stderr)
        totals.add(batch)
        bar.set_postfix_str(f"{totals.tokens:,} tokens", refresh=False)
        if not sys.stderr.isatty():  # a log gets ever fewer lines, down to one a minute
            bar.mininterval = min(max(3, bar.format_dict["elapsed"] / 2), 60)
        if batch.ids:
            yield batch
    if not totals.tokens:
        raise BadInputError("the input holds no text; check the files, and --field")


def run(options: argparse.Namespace) -> None:
    prefix = re.sub(r"\.(bin|idx)$", "", options.output or "")
    if options.output is not None:
        check_output(prefix, options.force)
    files = list_files(options)
    encoder, totals = Encoder(options), Totals()
    with ExitStack() as stack:
        bar = stack.enter_context(open_bar(files, hidden=not prefix))
        encoded = encode_all(encoder, read_batches(files, options, bar))
        batches = followed(stack.enter_context(closing(encoded)), totals, bar)
        first = next(batches)
        if options.show:
            show(encoder, first)
        if not prefix:
            return
        output = Output(prefix, stack)
        for batch in chain([first], batches):
            output.add(batch)
        output.commit(encoder.record(totals))
    print(plain(f"{prefix}.bin: {encoder.describe(totals)}"))


def main(version: str) -> int:
    # As an exception, so that the drafts are removed when Slurm ends the job.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ["TOKENIZERS_PARALLELISM"] = "false"  # each core has a process
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        run(parse_options(version))
    except (BadInputError, OSError, KeyboardInterrupt) as error:
        print(f"pentad-tokenize: {plain(error) or 'interrupted'}", file=sys.stderr)
        return 2 if isinstance(error, BadInputError) else 1
    return 0
