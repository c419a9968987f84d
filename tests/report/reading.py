"""What a person reads in each form of a page."""

import html
import re
import shutil
import subprocess

import pytest

from shiftaudit.archive.briefing import brief
from shiftaudit.archive.standing import FleetStanding
from shiftaudit.report import document
from shiftaudit.report.pages import report_document


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH")


def words(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page.split("</style>")[1])).split())


def in_html(folder):
    return words((folder / "report.html").read_text())


def in_pdf(folder):
    """Each sheet's text."""
    text = subprocess.check_output([program("pdftotext"), "-raw", folder / "report.pdf", "-"]).decode()
    return [" ".join(sheet.split()) for sheet in text.split("\f")[:-1]]


def drawn(report, standing=None):
    """A changed report, with the answers that the archive would give it."""
    return report_document(brief(report, standing or FleetStanding())[0] if report.week else report)


def page_one(report, standing=None):
    return words(document.html(drawn(report, standing)).decode()).split(" Evidence")[0]
