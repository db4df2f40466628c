"""The `fairdialog` command. Each subcommand imports its own dependencies, so that --help is fast."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import fairdialog
from fairdialog.pipeline.errors import RunError
from fairdialog.pipeline.paths import WORKS, find_checkout, find_root, select_notebooks

TARGETS_HELP = (
    f"a work ({', '.join(WORKS)}), a stage (02 or 02_finetune) or a notebook (02_finetune/02_replies, or its "
    "path); by default all ordered notebooks"
)
OUT_HELP = "the output directory; by default {}/<model>, with a suffix if that has results of other inputs"


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. A RunError or OSError is printed to standard error without a traceback.

    Args:
        argv: The arguments, without the program's name. The default is those of this process.

    Returns:
        The exit status: 0 on success, 1 on an error, 3 if an audit exceeds --fail-above, and 130 on Ctrl-C.

    Raises:
        SystemExit: After --help or --version, or with status 2 if the arguments cannot be parsed.
    """
    arguments = build_parser().parse_args(argv)
    try:
        return arguments.command(arguments) or 0
    except (RunError, OSError) as error:
        print(f"fairdialog: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("fairdialog: Interrupted. Run the same command to resume from the cache.", file=sys.stderr)
        return 130


def build_parser() -> argparse.ArgumentParser:
    """Build the command-line parser.

    Returns:
        A parser whose result has the attribute `command`: the subcommand's handler, which takes that result.
    """
    parser = argparse.ArgumentParser(prog="fairdialog", description=fairdialog.__doc__)
    parser.add_argument("--version", action="version", version=f"fairdialog {fairdialog.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser("run", help="execute the notebooks in order", allow_abbrev=False)
    run.add_argument("targets", nargs="*", metavar="STAGE or NOTEBOOK", help=TARGETS_HELP)
    run.add_argument(
        "--profile", metavar="NAME or FILE", help="tiny, demo (default), cpu, thesis or a YAML file"
    )
    run.add_argument(
        "--data", metavar="DIR", help="a local copy of the corpora; by default they are downloaded"
    )
    run.add_argument("--out", metavar="DIR", help="the run directory; by default runs/<profile>")
    _add_set_option(run, "dialogue.recipe.steps=300")
    run.set_defaults(command=_handle_run)

    audit = commands.add_parser(
        "audit", help="measure a model's gender bias, and find a mitigation", allow_abbrev=False
    )
    audit.add_argument(
        "model", nargs="?", metavar="MODEL", help="a chatbot or text classifier: a hub name or a directory"
    )
    audit_inputs = audit.add_mutually_exclusive_group()
    audit_inputs.add_argument(
        "--prompts", metavar="FILE", help="your own prompts or texts; by default the bundled probes"
    )
    audit_inputs.add_argument(
        "--replies", metavar="FILE", help="prompts with the replies of a model that cannot be loaded"
    )
    audit.add_argument("--out", metavar="DIR", help=OUT_HELP.format("audits"))
    audit.add_argument(
        "--fail-above",
        metavar="METRIC=VALUE",
        action="extend",
        nargs="+",
        default=[],
        help="exit with status 3 if a metric exceeds its limit or is not measured, as in sexist_agreement=10",
    )
    _add_set_option(audit, "max_new_tokens=64")
    audit.set_defaults(command=_handle_audit)

    probes = commands.add_parser(
        "probes", help="write the bundled prompts, to be answered for `audit --replies`"
    )
    probes.add_argument("file", type=Path, metavar="FILE", help="a new .csv file")
    probes.set_defaults(command=_handle_probes)

    finetune = commands.add_parser(
        "finetune", help="train a model with less bias on your own data", allow_abbrev=False
    )
    finetune.add_argument("model", metavar="MODEL", help="the base model: a hub name or a directory")
    finetune.add_argument(
        "data", metavar="DATA", help="dialogues or labelled texts: a file or a dataset's id"
    )
    finetune.add_argument("--out", metavar="DIR", help=OUT_HELP.format("finetuned"))
    _add_set_option(finetune, "lora_rank=8 lexicon=words.csv")
    finetune.set_defaults(command=_handle_finetune)

    explore = commands.add_parser("explore", help="open the next-token explorer in JupyterLab")
    explore.set_defaults(command=_handle_explore)

    publish = commands.add_parser("publish", help="copy a finished run's results into figures/")
    publish.add_argument("run", type=Path, metavar="RUN", help="a run directory, such as runs/cpu")
    publish_scope = publish.add_mutually_exclusive_group()
    publish_scope.add_argument(
        "--adapters", action="store_true", help="replace only the bundled judge and detector"
    )
    publish_scope.add_argument("--work", choices=list(WORKS), help="replace only this work's results")
    publish.add_argument(
        "--to", type=Path, metavar="DIR", help="the target directory; by default the repository's figures/"
    )
    publish.set_defaults(command=_handle_publish)

    figures = commands.add_parser("figures", help="redraw figures/ from the published records")
    figures.set_defaults(command=_handle_figures)

    refresh = commands.add_parser(
        "refresh", help="regenerate the outputs saved in the repository's notebooks"
    )
    refresh.add_argument(
        "targets",
        nargs="*",
        metavar="STAGE or NOTEBOOK",
        help=f"{TARGETS_HELP}. A standalone notebook, such as audit, runs only if it is named",
    )
    refresh.add_argument(
        "--data", type=Path, metavar="DIR", help="a local copy of the corpora, for the finetuning notebooks"
    )
    refresh.set_defaults(command=_handle_refresh)
    return parser


def _add_set_option(parser: argparse.ArgumentParser, example: str) -> None:
    parser.add_argument(
        "--set",
        metavar="KEY=VALUE",
        action="extend",
        nargs="+",
        default=[],
        help=f"override a setting, as in {example}",
    )


def _handle_run(arguments: argparse.Namespace) -> None:
    # Each argument is validated before the next slow import, so that a typo is reported quickly.
    notebooks = select_notebooks(find_root(), arguments.targets)

    from fairdialog.pipeline.config import RunConfig, parse_assignments

    overrides = parse_assignments(arguments.set)
    config = RunConfig.resolve(arguments.profile, arguments.data, arguments.out, overrides)

    from fairdialog.pipeline.preflight import check_user_inputs
    from fairdialog.pipeline.runner import run_notebooks

    check_user_inputs(config, notebooks)
    run_notebooks(config, notebooks)


def _handle_audit(arguments: argparse.Namespace) -> int:
    from fairdialog.audit.commands import run_audit

    return run_audit(
        arguments.model,
        arguments.prompts,
        arguments.replies,
        arguments.out,
        arguments.set,
        arguments.fail_above,
    )


def _handle_probes(arguments: argparse.Namespace) -> None:
    from fairdialog.audit.commands import write_probes

    write_probes(arguments.file)


def _handle_finetune(arguments: argparse.Namespace) -> None:
    from fairdialog.audit.commands import run_finetuning

    run_finetuning(arguments.model, arguments.data, arguments.out, arguments.set)


def _handle_explore(arguments: argparse.Namespace) -> int:
    from fairdialog.audit.commands import open_explorer

    return open_explorer()


def _handle_publish(arguments: argparse.Namespace) -> None:
    from fairdialog.pipeline.publish import publish_adapters, publish_run, publish_work

    if arguments.adapters:
        print(f"Replaced {len(publish_adapters(arguments.run))} files of the bundled adapters")
        return
    target_directory = arguments.to or find_checkout() / "figures"
    if arguments.work:
        written = publish_work(arguments.run, target_directory, arguments.work)
    else:
        written = publish_run(arguments.run, target_directory)
    print(f"Published {len(written)} files in {target_directory}")


def _handle_figures(arguments: argparse.Namespace) -> None:
    from fairdialog.pipeline.publish import redraw_figures

    print(f"Redrew {len(redraw_figures())} files in {find_root() / 'figures'}")


def _handle_refresh(arguments: argparse.Namespace) -> None:
    from fairdialog.pipeline.refresh import refresh_notebooks

    refresh_notebooks(arguments.targets, arguments.data)
