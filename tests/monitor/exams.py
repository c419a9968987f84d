"""A hospital known from tables alone, which is quick to audit."""

from datetime import timedelta

from scipy.special import expit

from tests.clinic import FIRST_MONDAY, Clinic

WHO = ("--by", "Safety lead", "--reason", "A mistake")


class Exams(Clinic):
    def send(self, week, rooms="A", n=50, *, missed=0.0, more=()):
        """Ingest a week's table of exams. The product misses the share `missed` of the ill patients."""
        lines, folder = ["sop_instance_uid,patient,date,scanner,score"], f"week{week}-{len(self.rows)}"
        for room in rooms:
            for ill in self.rng.random(n) < 0.5:
                seen = ill and self.rng.random() >= missed
                uid, score = f"1.2.3.{len(self.rows)}", round(expit(6 * seen - 3 + self.rng.normal()), 4)
                day = FIRST_MONDAY + timedelta(weeks=week, days=int(self.rng.integers(5)))
                lines.append(f"{uid},P{len(self.rows)},{day},{room},{score}")
                self.rows.append({"uid": uid, "folder": folder, "label": int(ill), "score": score})
        (table := self.root / f"{folder}.csv").write_text("\n".join(lines))
        self.run("ingest", table, "--site", "North", *more)
        return table

    def put(self, column, rows, value=None):
        """Import a table of these rows' labels or scores, or of what `value` makes of each row."""
        lines = [f"{row['uid']},{value(row) if value else row[column]}" for row in rows]
        (table := self.root / "table.csv").write_text("\n".join([f"sop_instance_uid,{column}", *lines]))
        return self.run("import", f"{column}s", table, "--json")["tables"][0]

    def audit(self, *more, code=0):
        return self.run("audit", "--json", *more, code=code)

    def history(self):
        return self.run("history", "--json")["history"]
