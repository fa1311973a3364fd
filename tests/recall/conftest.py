import pytest

from tests.recall.shelf import Shelf
from turnkeep.stores.sqlite import SqliteDatabase


@pytest.fixture
def db():
    database = SqliteDatabase(":memory:")
    yield database
    database.close()


@pytest.fixture
def shelf(db):
    return Shelf(db)
