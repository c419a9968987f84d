import json
import subprocess
import sys

import pyarrow.parquet as pq
import pydicom
import pytest
import typer
from typer.testing import CliRunner

from shiftaudit.cli import data
from shiftaudit.errors import ShiftAuditError
from shiftaudit.store import Workspace
from shiftaudit.store.query import VIEWS
from tests.exports import replan, write_image

app = typer.Typer()
for name, command in {"import": data.import_table, "init": data.init, "ingest": data.ingest}.items():
    app.command(name)(command)
app.command()(data.query)
app.command()(data.locate)


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A workspace, and beside it an export and tables that are full of identifiers."""
    home = tmp_path_factory.mktemp("hospital")
    run("init", home / "workspace")
    replan(Workspace.open(home / "workspace"), "")
    for number in (1, 2):
        marks = dict.fromkeys(("PatientName", "PatientID", "AccessionNumber"), f"MARKER{number}")
        write_image(
            home / f"MARKER/MARKER{number}.dcm", number, SOPInstanceUID=f"1.2.98765.{number}", **marks
        )
    (home / "MARKER/MARKER-broken.dcm").touch()
    (home / "MARKER.csv").write_text(
        "file,AI,label,patient,Name\nMARKER1.dcm,0.25,no,MARKER1,MARKER\nMARKER9.dcm,0.5,yes,MARKER9,MARKER\n"
    )
    run("ingest", home / "MARKER", "--site", "=cmd()", "-w", home / "workspace")
    for kind in ("scores", "labels", "attributes"):
        run("import", kind, home / "MARKER.csv", "--column", "AI=score", "-w", home / "workspace")
    return home


def ask(home, sql):
    return json.loads(run("query", sql, "--json", "-w", home / "workspace").stdout)["rows"]


def test_the_workspace_is_owner_only_and_holds_no_identifier(home):
    paths = [home / "workspace", *(home / "workspace").rglob("*")]
    batches = [path for path in paths if path.suffix == ".parquet"]
    text = "".join(f"{pq.read_table(path).to_pylist()}" for path in batches).upper()
    assert {path.parent.name for path in batches} >= {"images", "receipts", "rows", "acts"}
    assert "=CMD()" in text
    assert not any(mark in text for mark in ("MARKER", "1.2.98765", "HOSPITAL"))
    assert [path for path in paths if path.stat().st_mode & 0o077] == []


def test_ingest_counts_and_lists_files(home):
    arguments = ("ingest", home / "MARKER", "--site", "=cmd()", "-w", home / "workspace")
    counts = json.loads(run(*arguments, "--json").stdout)
    assert [counts[name] for name in ("ingested", "already_seen", "duplicate", "skipped", "broken")] == [
        0,
        2,
        0,
        0,
        1,
    ]
    assert "MARKER-broken.dcm" in run(*arguments, "--list", "broken").stdout


def test_import_reports_both_sides_and_fails_on_a_bad_table(home, tmp_path):
    run("init", tmp_path)
    replan(Workspace.open(tmp_path), "")
    run("ingest", home / "MARKER", "-w", tmp_path)
    [table] = json.loads(run("import", "labels", home / "MARKER.csv", "--json", "-w", tmp_path).stdout)[
        "tables"
    ]
    assert (table["matched"], table["unmatched"], table["images_without"]) == (1, 1, 1)
    assert run("import", "scores", home / "MARKER.csv", "-w", tmp_path).exit_code == 1


def test_every_view_answers(home):
    # The table has no report text, so nothing was labelled from it.
    assert [view for view in VIEWS if not ask(home, f"FROM {view}")] == ["report_labels"]
    joined = """SELECT week, score, labels.value, attributes.value FROM images JOIN scores USING (case_id)
        JOIN labels USING (case_id) JOIN attributes USING (case_id) WHERE attributes.name = 'age'"""
    assert ask(home, joined) == [["2026-W14", 0.25, "no", "1.0"]]
    assert ask(home, "SELECT 'nan'::DOUBLE, now() > time FROM files LIMIT 1") == [[None, True]]


def test_formulas_stay_text_in_csv(home):
    result = run("query", "SELECT DISTINCT site, -1 AS n FROM images", "--csv", "-w", home / "workspace")
    assert result.stdout == "site,n\n'=cmd(),-1\n"


@pytest.mark.parametrize(
    "sql", ["COPY images TO '{}/store/x.csv'", "FROM read_text('{}/hashing.key')", "SELEC", ""]
)
def test_a_query_can_only_read_the_store(home, sql):
    with pytest.raises(ShiftAuditError, match=r"one SELECT|query failed"):
        ask(home, sql.format(home / "workspace"))


@pytest.mark.parametrize("known", [True, False])
def test_locate_finds_a_moved_file_with_or_without_its_workspace(
    home, tmp_path, tmp_path_factory, monkeypatch, known
):
    # Other tests store the same pixels, under other UIDs, in the personal workspace that they share.
    monkeypatch.setenv("SHIFTAUDIT_HOME", str(tmp_path_factory.mktemp("personal")))
    [[case]] = ask(home, "SELECT case_id FROM scores")
    for number in (1, 2):
        (tmp_path / f"moved{number}").write_bytes((home / f"MARKER/MARKER{number}.dcm").read_bytes())
    monkeypatch.chdir(home / "workspace" if known else tmp_path)

    printed = run("locate", case, tmp_path).stdout
    assert all(text in printed for text in ("moved1", "MARKER1", "1.2.98765.1"))
    assert "moved2" not in printed
    with pytest.raises(ShiftAuditError, match="not in this folder"):
        run("locate", "0" * 12, tmp_path)


def test_locate_finds_stored_pixels_under_a_new_uid(home, tmp_path):
    [[case]] = ask(home, "SELECT case_id FROM scores")
    image = pydicom.dcmread(home / "MARKER/MARKER1.dcm")
    image.SOPInstanceUID = "2.25.77"
    image.save_as(tmp_path / "exported")
    assert "2.25.77" in run("locate", case, tmp_path, "-w", home / "workspace").stdout


def test_query_and_import_load_neither_torch_nor_prefect(home):
    script = """if True:
        import sys, pathlib
        from shiftaudit.cli import data
        data.query("FROM images")
        data.import_table("labels", pathlib.Path("../MARKER.csv"), column=["AI=score"])
        sys.exit(bool({"torch", "prefect"} & set(sys.modules)))"""
    assert subprocess.run([sys.executable, "-c", script], cwd=home / "workspace", check=False).returncode == 0
