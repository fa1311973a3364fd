from pathlib import Path

import pytest

from turnkeep import UsageError
from turnkeep.cli import main
from turnkeep.settings import Settings


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize("line", ["MODEL_NAME=通义", "export MODEL_NAME = '通义'", "set model_name＝“通义”"])
def test_dotenv_is_read_as_people_save_it(encoding, line):
    Path(".env").write_bytes(f"{line}\r\n# 注释\r\n\r\nOPENAI_API_KEY=\r\n".encode(encoding))
    settings = Settings.load()
    assert (settings.model_name, settings.api_key) == ("通义", None)


def test_dotenv_saved_by_a_western_windows():
    Path(".env").write_bytes("MODEL_NAME=Grüße aus München\r\n".encode("cp1252"))
    assert Settings.load().model_name == "Grüße aus München"


def test_a_stray_byte_in_dotenv_matters_only_in_a_setting():
    Path(".env").write_bytes("MODEL_NAME=通义千问\n# ".encode() + b"\xff\n")
    assert Settings.load().model_name == "通义千问"
    Path(".env").write_bytes("MODEL_NAME=通义千问".encode() + b"\xff\n")
    with pytest.raises(UsageError, match=r"MODEL_NAME .* save \.env as UTF-8"):
        Settings.load()


def test_the_environment_wins(monkeypatch):
    Path(".env").write_text("MODEL_NAME=file\nOPENAI_API_KEY=secret")
    monkeypatch.setenv("MODEL_NAME", "environment")
    assert Settings.load().model_name == "environment" and "secret" not in repr(Settings.load())


def test_a_windows_path_that_dotenv_would_mangle_is_refused(monkeypatch):
    monkeypatch.delenv("TURNKEEP_DB")
    Path(".env").write_text(r'TURNKEEP_DB="C:\new\table.db"')
    with pytest.raises(UsageError, match="single quotes"):
        Settings.load()


def test_embeddings_can_be_turned_off(monkeypatch, capsys):
    monkeypatch.setenv("EMBEDDING_MODEL", "none")
    assert main(["doctor"]) == 0 and "none, so recall is by keywords" in capsys.readouterr().out
