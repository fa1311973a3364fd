import subprocess
import sys

import pytest

from turnkeep import Memory, UsageError


def test_sqlite_needs_no_driver_and_a_missing_one_names_its_extra(tmp_path):
    script = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["psycopg", "psycopg_pool", "pymilvus", "milvus_lite"]))
        from turnkeep import Memory, UsageError
        Memory(":memory:", embeddings=None).add("mei", "t1", [("user", "Hello")])
        for options in ({"url": "postgresql:///memory?host=" + sys.argv[1]}, {"vector_index": "vectors.db"}):
            try:
                Memory(embeddings=None, **options)
            except UsageError as error:
                print(error)"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=True)
    assert "'.[postgres]'" in done.stdout and "'.[milvus]'" in done.stdout


@pytest.mark.parametrize(
    "given", ["dbname=memory password=hunter2", "MySQL://mei:hunter2@/memory", " jdbc:postgresql:///x"]
)
def test_settings_for_a_server_never_become_a_file(given, tmp_path):
    with pytest.raises(UsageError, match="postgresql://") as refusal:
        Memory(given, embeddings=None)
    assert "hunter2" not in str(refusal.value) and not list(tmp_path.iterdir())


@pytest.mark.parametrize("given", ["vectors", "http://", "ftp://mei:hunter2@", "http://mei:hunter2", 19530])
def test_a_bad_vector_index_is_refused(given, path):
    with pytest.raises(UsageError, match="vector_index must be") as refusal:
        Memory(path, embeddings=None, vector_index=given)
    assert "hunter2" not in str(refusal.value)


def test_the_database_is_not_taken_for_milvus_lites_file(path):
    with pytest.raises(UsageError, match="another path"):
        Memory(path, embeddings=None, vector_index=path)
