import threading

import huggingface_hub
import numpy as np
import pytest

from tests.recall.shelf import Shelf
from turnkeep.models.embeddings import default_embedder
from turnkeep.settings import Settings

TEXTS = [
    "I am allergic to peanuts.",
    "我对花生过敏",
    "Ｃａｆé №5 — naïve 😀 AB-1234",
    "The quick brown fox jumps over the lazy dog. " * 30,  # past the model's 128 tokens
]
# Every 48th component of their unit vectors, from sentence-transformers on torch.
REFERENCE = [
    [-0.00374, 0.05452, -0.01124, -0.06164, 0.02289, -0.0553, 0.13946, 0.00467],
    [0.00796, 0.02869, 0.00625, -0.05663, 0.02583, -0.03571, 0.09395, -0.01556],
    [0.01613, -0.08225, -0.02132, 0.02181, -0.00304, 0.0073, -0.00778, -0.05281],
    [0.03907, -0.09069, 0.00306, -0.00091, 0.04065, 0.0584, -0.05061, 0.0096],
]


@pytest.mark.download
def test_vectors_are_close_to_the_reference_models():
    embedder = default_embedder(Settings())
    vectors = embedder.documents(TEXTS)
    # The release stored the reference's vectors. An error of 0.007 in each component would be a cosine of 0.99.
    assert np.sqrt(np.mean((vectors[:, ::48] - REFERENCE) ** 2)) < 0.007
    np.testing.assert_allclose(embedder.query(TEXTS[1]), vectors[1], atol=1e-6)


@pytest.mark.download
@pytest.mark.parametrize("role", ["assistant", "tool", "user"])
def test_a_detail_late_in_a_long_message_is_found_by_meaning(db, role):
    shelf = Shelf(db, embedder=default_embedder(Settings()))
    parts = [
        "Take the morning train, and book your seat early. ",
        "The invoice is due in thirty days, so tell the accountant. ",
        "这把小提琴的琴弦需要更换，演奏之前请先调音。",
        "Give the puppy its vaccine, and keep it on a leash. ",
    ]
    shelf.say("\n".join(part * (430 // len(part.encode()) + 1) for part in parts), role=role)
    shelf.flush()
    for question, word in [("dog immunisation", "vaccine"), ("musical instrument", "小提琴")]:
        assert word in max(shelf.recall(question).hits, key=lambda hit: hit.score).text


@pytest.mark.download
def test_meaning_is_found_across_languages(db):
    shelf = Shelf(db, embedder=default_embedder(Settings()))
    shelf.scatter("我对花生过敏", "My sister teaches violin", "The boiler is leaking")
    shelf.flush()
    assert shelf.found("Which foods must I avoid?", selective=True)[0] == "我对花生过敏"
    assert shelf.found("家里谁懂音乐？", selective=True)[0] == "My sister teaches violin"


def test_recall_does_not_wait_for_a_download_and_a_failed_one_warns_once(db, monkeypatch, caplog):
    started, failed = threading.Event(), threading.Event()

    def download(*args, **options):
        started.set()
        failed.wait()
        raise OSError("no network")

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *args, **options: None)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", download)
    shelf = Shelf(db, embedder=default_embedder(Settings()))
    shelf.say("我对花生过敏")
    flushing = threading.Thread(target=shelf.flush, daemon=True)
    flushing.start()
    assert started.wait(30)
    assert shelf.found("花生") == ["我对花生过敏"]
    assert flushing.is_alive()
    failed.set()
    flushing.join()
    assert shelf.recaller.job.waiting(None) == []
    assert shelf.flush() and shelf.found("花生") == ["我对花生过敏"]
    assert caplog.text.count("keywords alone") == 1
