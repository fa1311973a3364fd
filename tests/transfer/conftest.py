import itertools

import pytest

from tests.transfer.samples import dumped


@pytest.fixture
def load(memory, tmp_path):
    """Imports bytes, text or JSON-able data, from a file with a new name each time."""
    numbers = itertools.count()

    def load(content, user="mei", **options):
        path = tmp_path / f"file{next(numbers)}"
        text = content if isinstance(content, str | bytes) else dumped(content)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return memory.import_file(user, path, **options)

    return load
