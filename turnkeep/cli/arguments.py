"""The commands and their flags."""

import argparse
from typing import Any, Literal, NoReturn


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"turnkeep: {message}; see `{self.prog} --help`\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *given: Any, **options: Any) -> NoReturn:
        from importlib.metadata import version

        print(f"turnkeep {version('turnkeep')}")
        parser.exit()


def parser() -> argparse.ArgumentParser:
    root = _Parser(prog="turnkeep", description="Conversation memory for LangGraph agents.", allow_abbrev=False)
    root.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = root.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(
        name: str,
        run: str,
        purpose: str,
        *,
        opens: Literal["any", "existing"] | None = "existing",
        embeds: bool = False,
        json: bool = False,
    ) -> argparse.ArgumentParser:
        each = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        each.set_defaults(run=run, opens=opens, embeds=embeds)
        if opens:
            each.add_argument("--user", help="whose memory (default: your login name)")
        if name != "migrate":
            each.add_argument(
                "--db", help="a file or a postgresql:// URL (default: TURNKEEP_DB or ~/.turnkeep/memory.db)"
            )
        if json:
            each.add_argument("--json", action="store_true", help="print JSON")
        return each

    chat = command(
        "chat", "chat:run_chat", "talk, with memory; piped input is a message a line", opens="any", embeds=True
    )
    which = chat.add_mutually_exclusive_group()
    which.add_argument("--thread", help="the thread to begin or resume (default: a new one)")
    which.add_argument("-c", "--continue", dest="latest", action="store_true", help="resume your latest thread")
    _model_flags(chat)

    ui = command("ui", "ui:run_ui", "open the memory inspector in a browser", opens="any", embeds=True)
    ui.add_argument("--port", type=int, default=0, help="default: any free port")
    ui.add_argument("--no-browser", action="store_true", help="only print the address")
    _model_flags(ui)

    search = command("search", "listings:run_search", "show what recall finds, with scores", embeds=True, json=True)
    search.add_argument("query", nargs="+")
    search.add_argument("--thread", help="search this thread alone")
    search.add_argument("--max-tokens", type=int, default=1000, metavar="N", help="default: 1000")

    command("threads", "listings:run_threads", "list your threads", json=True)
    history = command("history", "listings:run_history", "print a thread's whole transcript", json=True)
    history.add_argument("thread", nargs="?", help="default: your latest")
    history.add_argument("--thread", dest="thread_flag", metavar="THREAD", help="the same")

    facts = command("facts", "listings:run_facts", "list, add or correct facts", json=True)
    facts.add_argument("--history", action="store_true", help="include superseded facts")
    facts.add_argument("--add", metavar="TEXT", help="state a fact")
    facts.add_argument("--replaces", metavar="ID", help="with --add: the fact that it corrects")

    prefs = command("prefs", "listings:run_prefs", "list, set or remove preferences", json=True)
    change = prefs.add_mutually_exclusive_group()
    change.add_argument("--set", nargs=2, metavar=("KEY", "VALUE"), help="VALUE is text, or a JSON list or object")
    change.add_argument("--unset", metavar="KEY")

    forget = command("forget", "forget:run_forget", "erase something from everywhere, after a preview")
    forget.add_argument("text", nargs="?", help="erase this text wherever it stands")
    forget.add_argument("--text", dest="text_flag", metavar="TEXT", help="the same")
    for kind in ("fact", "message", "thread"):
        forget.add_argument(f"--{kind}", metavar="ID")
    forget.add_argument("--everything", action="store_true", help="all of this user's data")
    forget.add_argument("-y", "--yes", action="store_true", help="do not ask")

    purpose = "import a ChatGPT, Claude, LangChain, OpenAI-style or turnkeep file"
    command("import", "transfer:run_import", purpose, opens="any", json=True).add_argument("file")
    export = command("export", "transfer:run_export", "write all of a user's data as JSON Lines")
    export.add_argument("-o", "--output", metavar="FILE", help="default: standard output")

    doctor = command("doctor", "doctor:run_doctor", "check the settings, the model and the database", opens=None)
    doctor.add_argument("--rebuild", action="store_true", help="rebuild the keyword and vector indexes")
    backup = command("backup", "backup:run_backup", "copy the database, even while it is in use", opens=None)
    backup.add_argument("destination")
    migrate = command("migrate", "migrate:run_migrate", "copy everything from SQLite to PostgreSQL", opens=None)
    migrate.add_argument("source")
    migrate.add_argument("destination")
    return root


def _model_flags(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--max-prompt-tokens", type=int, metavar="N", help="the budget of each request (default: 8000)"
    )
    command.add_argument(
        "--local", nargs="?", const="", metavar="MODEL", help="run a GGUF file or hub model in this process"
    )
    command.add_argument(
        "--memory-by",
        choices=("model", "rules"),
        help="what writes summaries and facts (default: the model, or rules with --local)",
    )
