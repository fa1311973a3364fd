"""Small real PDFs, and the content blocks that carry them."""

import io
from base64 import b64encode

from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

ROUTINE = "The committee reviewed the quarterly figures and found that costs were in line with the plan."
CLAUSE = "The lighthouse keeper at Skerryvore is paid 7,341 crowns."


def named(**entries):
    return DictionaryObject({NameObject(f"/{name}"): value for name, value in entries.items()})


def pdf(pages, password=None, owner_password=None):
    """Each page is a list of lines."""
    writer, file = PdfWriter(), io.BytesIO()
    font = named(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for lines in pages:
        page, stream = writer.add_blank_page(612, 792), DecodedStreamObject()
        page[NameObject("/Resources")] = named(Font=named(F1=font))
        stream.set_data(f"BT /F1 9 Tf 12 TL 40 760 Td {' '.join(f'({line}) Tj T*' for line in lines)} ET".encode())
        page.replace_contents(stream.flate_encode())
    if password or owner_password:
        writer.encrypt(password or "", owner_password, algorithm="RC4-128")
    writer.write(file)
    return b64encode(file.getvalue()).decode()


def report(pages, clause_on):
    return pdf([[ROUTINE] * 6 + [CLAUSE] * (number == clause_on) + [ROUTINE] * 6 for number in range(1, pages + 1)])


def langchain_file(data, name="report.pdf", media_type="application/pdf"):
    return {"type": "file", "base64": data, "mime_type": media_type, "filename": name}


def openai_file(data):
    return {"type": "file", "file": {"filename": "report.pdf", "file_data": f"data:application/pdf;base64,{data}"}}


def anthropic_file(data):
    source = {"type": "base64", "media_type": "application/pdf", "data": data}
    return {"type": "document", "title": "report.pdf", "source": source}
