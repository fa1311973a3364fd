"""Text, images and files are counted as their provider counts them."""

import struct
from base64 import b64encode

import pytest
from langchain_core.messages import HumanMessage

from tests.fakes import tokens
from tests.pdfs import ROUTINE, langchain_file, report
from turnkeep.attachments.reading import with_files_read
from turnkeep.prompt.budget import block_size, message_size
from turnkeep.prompt.tokens import counter_for


def png(width, height):
    return b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height)


def jpeg(width, height):
    return b"\xff\xd8\xff\xe0\0\x04ab\xff\xc0\0\x11\x08" + struct.pack(">HH", height, width)


@pytest.mark.parametrize(
    ("model", "least", "most"),
    [
        *((name, 1.53, 1.6) for name in ("claude-opus-4-7", "anthropic/claude-opus-4.8", "claude-sonnet-5")),
        *((name, 1.18, 1.25) for name in ("claude-opus-4-6", "claude-sonnet-4-20250514", "claude-3-5-haiku-latest")),
    ],
)
def test_claudes_margin_follows_its_tokenizer(model, least, most):
    assert least <= counter_for(model)(ROUTINE * 20) / tokens(ROUTINE * 20) <= most


@pytest.mark.parametrize(
    ("model", "image", "size"),
    [
        ("claude-opus-4-7", png(4000, 3000), 4784),
        ("claude-opus-4-7", b"unknown", 4784),
        ("claude-opus-4-7", png(1000, 1000), 1334),
        ("claude-opus-4-7", jpeg(200, 200), 54),
        ("claude-opus-4-7", jpeg(200, 200)[:9], 4784),
        ("claude-opus-4-6", png(4000, 3000), 1600),
        ("gpt-4o", png(4000, 3000), 1445),
    ],
)
def test_an_image_costs_what_its_provider_charges(model, image, size):
    block = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{b64encode(image).decode()}"}}
    assert block_size(block, counter_for(model)) == size


@pytest.mark.parametrize(("model", "picture"), [("gpt-4o", 1445), ("claude-opus-4-7", 1600), ("gemini-3-pro", 560)])
def test_a_pdf_costs_by_the_page(model, picture):
    count, message = counter_for(model), with_files_read(HumanMessage([langchain_file(report(10, clause_on=0))]))
    assert message_size(message, count) / 10 == pytest.approx(picture + count(f"{ROUTINE}\n" * 12), abs=30)
