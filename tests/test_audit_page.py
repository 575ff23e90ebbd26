"""The audit as a page and as JSON."""

import json
import pickle
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pytest
from houses import FAULTY, FRESH, TRAIN

from skhull import HullOutlierDetector


@pytest.fixture(scope="module")
def detector():
    return HullOutlierDetector().fit(TRAIN)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), {}, ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= attributes

    def handle_data(self, data):
        self.text += data


def test_users_text_stays_text(tmp_path):
    markup = '<script>alert("é")</script><img src=x>&amp;'
    X, Q = (
        each[["area", "town"]]
        .rename(columns={"town": markup})
        .rename(lambda label: f"{markup}{label}")
        for each in (TRAIN, FRESH[:30])
    )
    audit = HullOutlierDetector().fit(X).audit(Q.assign(**{markup: markup}))
    html = audit.to_html(tmp_path / "audit.html")
    assert (tmp_path / "audit.html").read_text(encoding="utf-8") == html
    page = Page(html)
    assert not page.tags & {"script", "img", "link"}
    assert not page.attributes.keys() & {"src", "href"}
    assert f'{markup} is "{markup}", which training never had' in page.text
    assert f"Row {markup}house" in page.text
    framed = Page(audit._repr_html_())
    assert (framed.tags, framed.attributes["srcdoc"]) == ({"iframe"}, html)


@pytest.mark.parametrize("metric", ["auto", "euclidean"])
@pytest.mark.parametrize("shape", [(1,), (3,), (6, 6)], ids=str)
def test_one_row_of_any_shape(rng, metric, shape):
    detector = HullOutlierDetector(metric=metric).fit(rng.normal(size=(100, *shape)))
    for value, n_flagged in ((0.1, 0), (50, 1)):
        audit = detector.audit(np.full((1, *shape), value))
        assert f"{n_flagged} of 1 row" in Page(audit.to_html()).text


def test_a_batch_with_nothing_in_it(detector):
    audit = detector.audit(pl.DataFrame({name: [None] * 5 for name in TRAIN}))
    assert audit.rows["flagged"].all()
    assert set(audit.columns["batch"]) == {"always missing"}
    assert "100% of the rows are empty" in Page(audit.to_html()).text


@pytest.mark.parametrize(
    ("batch", "verdict"),
    [
        (FRESH, "ok"),
        (FRESH.assign(age=FRESH["age"].clip(35)), "warning"),
        (FRESH.assign(age=0), "alarm"),
    ],
    ids=["ok", "warning", "alarm"],
)
def test_every_form_shows_the_one_verdict(detector, batch, verdict):
    audit = pickle.loads(pickle.dumps(detector.audit(batch, by="Q")))
    summary = json.loads(json.dumps(audit.to_dict(), allow_nan=False))
    text = Page(audit.to_html()).text
    assert audit.verdict == summary["verdict"] == verdict
    assert repr(audit).lower().startswith(verdict)
    assert text.lower().lstrip().startswith(verdict)
    assert summary["findings"] == audit.findings
    assert all(each in text and each in repr(audit) for each in audit.findings)
    assert [each["verdict"] for each in summary["periods"]] == list(audit.periods["verdict"])
    assert "Batch: 200 rows, from 2020-01-" in text
    assert "Training: 500 rows, from 2020-01-" in text


def test_only_what_the_findings_name_is_charted(detector):
    ordinary, broken = (detector.audit(x).to_html() for x in (FRESH, FRESH.assign(age=0)))
    assert (ordinary.count("<figure"), broken.count("<figure")) == (0, 1)


def test_what_is_private_stays_out():
    train = TRAIN.assign(note="secret note").rename("secret {}".format)
    detector = HullOutlierDetector(column_kinds={"note": "ignore"}).fit(train)
    audit = detector.audit(
        FAULTY.assign(area=FAULTY["area"].mask(FAULTY["age"] == 500, 123456))
    )
    page = audit.to_html()
    assert "secret" not in page
    assert "D-0-" not in page
    for shown in ("123,456", "Paris", "house 3"):
        assert shown in page
        assert shown not in audit.to_html(show_rows=False) + json.dumps(audit.to_dict())


def test_the_page_names_no_training_vector(rng):
    X = pd.DataFrame(rng.normal(size=(200, 5)) @ rng.normal(size=(5, 70)))
    audit = (
        HullOutlierDetector()
        .fit(X.rename("secret {}".format))
        .audit(2 * rng.normal(size=(5, 70)))
    )
    assert "secret" in audit.flagged_rows["reason"].iloc[0]
    assert "secret" not in audit.to_html()


@pytest.mark.parametrize(
    "deeds",
    [
        TRAIN["deed"].mask(np.arange(500) % 8 == 0),
        TRAIN["deed"].to_numpy()[np.arange(500) % 400],
    ],
    ids=["gaps", "repeats"],
)
def test_identifiers_that_are_not_all_distinct_stay_out(deeds):
    train, batch = (x[["age", "deed"]] for x in (TRAIN.assign(deed=deeds), FAULTY))
    assert "D-0-" not in HullOutlierDetector().fit(train).audit(batch).to_html()
