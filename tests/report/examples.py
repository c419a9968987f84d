"""Made-up reports of every kind."""

import random
from datetime import UTC, date, datetime, timedelta

from shiftaudit.archive.archive import in_force
from shiftaudit.archive.seal import digest
from shiftaudit.archive.standing import Standing
from shiftaudit.calendar import parse_week, week_name
from shiftaudit.monitor.migration import standing_in
from shiftaudit.monitor.state import Marks
from shiftaudit.report import formats, model

VERDICTS = ["none", "prevalence", "covariate", "mixed", "outputs", "undetermined", "insufficient_data"]
SITES = ["North", "Riverside", "Community clinic"]
AWKWARD = [
    "<script>alert(1)</script>",
    '#panic("x") *b* $x$ @r ]',
    "=cmd()",
    "../../escape",
    "nul\0byte",
    "東京病院",
    "bad\udc80byte\u202e",
    "unassigned\u0378",
    "W" * 300,
]


def sample(patients, flag_rate, first_day, last_day):
    shares = [(1 - flag_rate) * (1 - n / 19) ** 3 + flag_rate * (n / 19) ** 3 for n in range(20)]
    shares = [share / sum(shares) for share in shares]
    return model.Sample(
        images=round(patients * 1.2),
        patients=patients,
        first_day=first_day,
        last_day=last_day,
        flag_rate=flag_rate,
        patients_per_week=patients / ((last_day - first_day).days + 1) * 7,
        images_per_week=patients / ((last_day - first_day).days + 1) * 7,
        score_shares={"normal": shares[::-1], "pneumonia": shares},
    )


def metrics():
    values = [
        ("sensitivity", 0.88, 0.86),
        ("specificity", 0.81, 0.8),
        ("ppv", 0.66, 0.87),
        ("auc", 0.92, 0.91),
    ]
    return [model.Metric(name=n, reference=r, estimate=e, low=e - 0.04, high=e + 0.03) for n, r, e in values]


def trend(verdict, level, week, weeks, rng):
    history = []
    for ago in range(weeks - 1, -1, -1):
        shifted = ago <= {"alarm": 1, "ongoing": 6}.get(level, -1)
        then = "watch" if rng.random() < 0.03 else "clear"
        if shifted:
            then = "watch" if level == "alarm" else "alarm" if ago == 6 else "ongoing"
        if level == "waiting" and ago % 3 != 2:
            then = "waiting"
        rate = rng.gauss(0.52 if shifted else 0.31, 0.025)
        history.append(
            model.Week(
                week=week_name(parse_week(week) - ago),
                images=250,
                verdict=verdict if shifted or not ago else "none",
                level=then if ago else level,
                flag_rate=rate,
                prevalence=[1 - rate, rate],
                image_shift=abs(rng.gauss(1.3 if shifted and verdict != "prevalence" else 0.1, 0.06)),
                upgraded=shifted and ago == 1 and verdict == "covariate",
            )
        )
    return history


def entry(verdict="none", level=None, name="DX-01", week="2026-W14", weeks=0, **fields):
    rng = random.Random(ascii(name))
    level = level or {"none": "clear", "insufficient_data": "waiting"}.get(verdict, "alarm")
    start, moved = formats.monday(week), level in ("alarm", "ongoing")
    images = verdict in ("covariate", "mixed")
    found = {
        "scope": "scanner",
        "site": "North",
        "rule": "The kind follows from which tests fall below their limits.",
        "compared_with": "Its own baseline",
        "reference": sample(1650, 0.31, date(2025, 8, 4), date(2025, 9, 28)),
        "target": sample(
            12 if level == "waiting" else 210, 0.52 if moved else 0.32, start, start + timedelta(6)
        ),
        "trend": trend(verdict, level, week, weeks, rng),
    }
    if level != "waiting":
        share = 0.587 if moved else 0.31
        found |= {
            "tests": [
                model.Test(
                    name=n,
                    question=q,
                    p_value=2e-6 if hit else rng.random(),
                    threshold=3e-4,
                    effect_size=1.3 if hit else 0.08,
                )
                for n, q, hit in [
                    ("covariate", "Do the images differ beyond any class mix?", images),
                    ("prevalence", "Has the class mix changed?", verdict in ("prevalence", "mixed")),
                    ("shape", "Do the scores fit no class mix?", verdict == "outputs"),
                ]
            ],
            "detectable_image_shift": 0.34,
            "prevalence": model.Prevalence(
                classes=["normal", "pneumonia"],
                reference=[0.7, 0.3],
                estimate=[1 - share, share],
                low=[0.93 - share, share - 0.07],
                high=[1.07 - share, share + 0.07],
                detectable=[0.12, 0.12],
                reliable=verdict in ("none", "prevalence"),
                caveat="" if verdict in ("none", "prevalence") else "An image change could not be ruled out.",
            ),
            "map": model.Map(
                reference=[(rng.gauss(0, 1), rng.gauss(0, 1)) for _ in range(300)],
                target=[(rng.gauss(2.5 * images, 1), rng.gauss(0, 1)) for _ in range(200)],
            ),
        }
    if moved and weeks:
        found["onset"] = week_name(parse_week(week) - (1 if level == "alarm" else 6))
    if verdict == "undetermined":
        found["missing"] = ["Labels for the reference would tell the kinds apart."]
    if verdict == "prevalence" and moved:
        found["impact"] = model.Impact(weighting="prevalence", metrics=metrics(), effective_size=1210)
        found["correction"] = model.Correction(threshold=0.77, raw_threshold=0.23)
    if images and moved:
        causes = [
            ("software version", "acquisition", "4.1 (100%)", "5.0 (96%)", 0.81),
            ("sharpness", "image", "median 0.021", "median 0.034", 0.64),
        ]
        found["explanation"] = model.Explanation(
            origin="acquisition",
            causes=[
                model.Cause(name=n, kind=k, before=b, after=a, p_value=1e-9, effect_size=2 * e, explained=e)
                for n, k, b, a, e in causes
            ],
            unexplained=0.14,
            typical_cases=[f"case{n}{digest(bytes(n))[:11]}" for n in range(5)],
        )
        refusal = "The images lie outside the reference."
        found["impact"] = model.Impact(
            weighting="importance", refusal=refusal, overlap=0.22, labels_needed=380
        )
        found["correction"] = model.Correction(refusal="The images changed, so it could do harm.")
    return model.Entry(name=name, verdict=verdict, level=level, **found | fields)


def population(images):
    half, third = images // 2, images // 3
    return {
        "sex": {"F": half, "M": images - half - 1, "O": 1},
        "age_band": {"18-59": third, "60-79": images - third},
    }


def report(findings, kind="weekly", week="2026-W14", **fields):
    scanners = [found for found in findings if found.scope == "scanner" and found.target]

    defaults = {
        "created": datetime(2026, 4, 6, 5, 30, tzinfo=UTC),
        "threshold": 0.5,
        "volumes": [
            model.Volume(
                site=s.site,
                scanner=s.name,
                images=s.target.images,
                patients=s.target.patients,
                population=population(s.target.images),
            )
            for s in scanners
        ],
        "files": [
            model.FileCount(source="North", outcome="ingested", files=4820),
            model.FileCount(source="North", outcome="skipped", reason="A structured report", files=312),
        ],
        "provenance": model.Provenance(
            plan=digest(b"plan"),
            baselines={s.name: digest(ascii(s.name).encode()) for s in scanners},
            manifest=digest(b"manifest"),
            models=[digest(b"model")],
            encoder=digest(b"encoder"),
            encoder_name="vit_small_patch16_224.dino",
            packages={"shiftaudit": "0.1.0", "numpy": "2.3.1"},
            method="auto",
            alpha=0.05,
            seed=0,
        ),
    }
    return model.Report(
        kind=kind, week=None if kind == "comparison" else week, findings=findings, **defaults | fields
    )


def comparison(verdict, **fields):
    return report([entry(verdict, name="overall", scope="overall", site=None, **fields)], kind="comparison")


def fleet(scanners, week="2026-W14", weeks=26):
    states = [
        ("covariate", "alarm"),
        ("none", "clear"),
        ("prevalence", "ongoing"),
        ("none", "watch"),
        ("insufficient_data", "waiting"),
    ]
    states = (states + [("none", "clear")] * scanners)[:scanners]
    findings = [
        entry(*state, name=f"DX-{n + 1:02}", week=week, weeks=weeks, site=SITES[n % 3])
        for n, state in enumerate(states)
    ]
    findings += [
        entry(name=site, week=week, scope="site", site=site) for site in SITES[: min(3, scanners - 1)]
    ]
    upgrade = model.Event(kind="software_upgrade", name="DX-01", level="watch", detail="From 4.1 to 5.0.")
    return report(findings, week=week, events=[upgrade])


def addendum(concept_shift=True, week="2026-W14"):
    observed = model.Observed(
        labelled=140,
        coverage=0.56,
        weighting="by the review sample's strata",
        metrics=metrics(),
        calibration=[(0.1, 0.25, 60), (0.3, 0.42, 22), (0.5, 0.6, 14), (0.7, 0.78, 18), (0.9, 0.93, 26)],
        concept_p_value=0.001 if concept_shift else 0.4,
        concept_shift=concept_shift,
    )
    return report([entry(week=week, observed=observed)], kind="addendum", week=week, volumes=[], files=[])


def awkward():
    findings = [entry("covariate", name=name, site=name[::-1], weeks=3, notices=[name]) for name in AWKWARD]
    events = [model.Event(kind="silent_scanner", name=name, level="alarm", detail=name) for name in AWKWARD]
    return report(findings, events=events, notices=AWKWARD)


def seal(archive, report):
    """Add a report to an archive, with the episodes that its levels imply."""
    earlier = [r for w, r in in_force(archive.reports(), report.kind).items() if w < parse_week(report.week)]
    before = earlier[-1].standing if earlier else Standing()
    standing = standing_in(report, before, dict(report.provenance.baselines))
    return archive.add(report, "f0-t0-r1", standing, Marks())
