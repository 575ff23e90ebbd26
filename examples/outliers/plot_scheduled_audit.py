"""
A weekly job that can page someone
==================================

The detector is fitted once, and stored beside the model. Each week a job audits the new rows,
logs the result as JSON, and keeps a page for whoever is woken. Here a supplier starts to report
temperatures in Fahrenheit for one week.
"""

import json
import pickle
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skhull import HullOutlierDetector

rng = np.random.default_rng(0)
hours = pd.date_range("2023-01-02", "2024-06-30 23:00", freq="3h")
weather = rng.normal(0, 1, len(hours))
weather = 12 * pd.Series(weather).ewm(alpha=0.1).mean().to_numpy()
temperature = 11 - 9 * np.cos(2 * np.pi * hours.dayofyear / 365) + weather
readings = pd.DataFrame(
    {
        "time": hours,
        "temperature": temperature.round(1),
        "load": (60 - 1.5 * temperature + rng.normal(0, 3, len(hours))).round(),
        "meter": rng.choice(["north", "south"], len(hours)),
    }
)
past, new = readings.query("time < '2024'"), readings.query("time >= '2024'").copy()
is_wrong = new["time"].between("2024-05-06", "2024-05-13", inclusive="left")
new.loc[is_wrong, "temperature"] = 32 + 1.8 * new["temperature"]

# %%
# The job needs only the stored detector and the week's rows. In service, its exit status would
# tell the scheduler to page someone.


def weekly_job(folder, rows):
    audit = pickle.loads((folder / "detector.pickle").read_bytes()).audit(rows)
    with (folder / "audits.jsonl").open("a") as log:
        print(json.dumps(audit.to_dict()), file=log)
    if audit.verdict != "ok":
        audit.to_html(folder / f"{rows['time'].min():%Y-%m-%d}.html")
    return int(audit.verdict == "alarm")


detector = HullOutlierDetector().fit(past)
with TemporaryDirectory() as name:
    folder = Path(name)
    (folder / "detector.pickle").write_bytes(pickle.dumps(detector))
    for _, rows in new.groupby(new["time"].dt.to_period("W")):
        weekly_job(folder, rows)
    log = [json.loads(line) for line in (folder / "audits.jsonl").read_text().splitlines()]

for entry in log:
    if entry["verdict"] != "ok":
        print(entry["batch"]["dates"][0], entry["verdict"], entry["findings"][0])

# %%
# To look back, one call judges every week.

audit = detector.audit(new, by="W")
weeks = audit.periods
_, ax = plt.subplots(figsize=(7, 3), layout="constrained")
for verdict, some in weeks.groupby("verdict"):
    colour = {"ok": "tab:green", "warning": "tab:orange", "alarm": "tab:red"}[verdict]
    ax.plot(some.index.start_time, 100 * some["flagged"], "o", color=colour, label=verdict)
ax.set(xlabel="Week", ylabel="Rows flagged (%)")
ax.legend(title="Verdict", loc="upper left")
plt.show()

# %%
# Its page has the same trend.

audit  # noqa: B018
