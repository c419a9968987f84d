import subprocess
import sys

from tests.clinic import Clinic, run


def test_kills_a_full_disk_and_a_rival_leave_the_findings_of_an_undisturbed_run(tmp_path):
    calm, disturbed = Clinic(tmp_path / "calm"), Clinic(tmp_path / "disturbed")
    for week in range(6):
        calm.take("feed", "A", week, n=30)
        calm.take("feed", "B", week, n=30, upgraded=week > 3)
    for clinic in (calm, disturbed):
        clinic.plan(f"[[sources]]\nfolder = '{calm.root / 'feed'}'\nscores = ['{calm.table('score')}']")
    calm.run("ingest")
    calm.set_baseline(0, 1)
    weeks = calm.run("audit", "--json")["written"]

    command = [sys.executable, "-m", "tests.monitor.disturber", disturbed.workspace]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert all(int(killed) >= 3 for killed in result.stdout.split())

    counted = "SELECT count(*), count(DISTINCT case_id) FROM images"
    assert disturbed.run("query", counted, "--json")["rows"] == [[360, 360]]
    assert disturbed.run("status", "--json")["reports"] == len(weeks) == 4
    assert [disturbed.report(w)["findings"] for w in weeks] == [calm.report(w)["findings"] for w in weeks]
    assert "intact" in run("verify", disturbed.workspace)
