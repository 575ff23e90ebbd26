"""Where each Display puts its text, measured on the drawn figure."""

import io
import pickle
from itertools import combinations

import numpy as np
import pytest
from sklearn.datasets import load_digits

from skhull import (
    FarthestSamplesDisplay,
    HullDistanceDisplay,
    HullErrorDisplay,
    PerturbationDisplay,
    SupportDisplay,
)

pytestmark = pytest.mark.usefixtures("pyplot")
IMAGES = load_digits().images[:12]
TEXTS = [
    "Why has my balance not changed since the transfer last week? " * k for k in (1, 2, 9)
] * 4
LABELS = np.array(["balance_not_updated_after_bank_transfer", "WWW MMM", "pin"] * 4)
WEIGHTS, ROWS = 0.5 ** np.arange(1, 13), np.arange(12) * 4321
SKEWED = np.r_[np.linspace(0, 2000, 99), 4e8]


def support(samples, **fields):
    query = {"text" if samples is TEXTS else "image": samples[0]}
    shared = {"weights": WEIGHTS, "indices": ROWS, "distance": 1234.5, "label": LABELS[0]}
    return SupportDisplay(supports=samples, **query, **shared, **fields)


def two_classes(samples):
    second = support(samples, hull_class=LABELS[1], penalised=True)
    return support(samples, hull_class=LABELS[0], runner_up=second, penalised=True)


def farthest(**samples):
    values = {"distances": 1e4 * WEIGHTS, "indices": ROWS, "labels": LABELS}
    return FarthestSamplesDisplay(**values, **samples, threshold=1234.5)


def histograms(ax):
    first = HullDistanceDisplay(SKEWED, name="Rows from last winter", threshold=500).plot(ax)
    return HullDistanceDisplay([0, 4e8], name="Others", threshold=500).plot(first.ax_)


def perturbations(ax):
    images = {"images": IMAGES[:4], "projections": IMAGES[4:8], "neighbors": IMAGES[8:]}
    lengths = {"distances": 1e4 * WEIGHTS[:4], "neighbor_distances": WEIGHTS[:4]}
    return PerturbationDisplay(**images, **lengths, titles=["All classes", *LABELS[:3]]).plot(
        ax
    )


PAGES = {
    "support of a text": support(TEXTS, support_labels=LABELS).plot,
    "support of an image": support(IMAGES, support_labels=LABELS).plot,
    "two classes of texts": two_classes(TEXTS).plot,
    "two classes of images": two_classes(IMAGES).plot,
    "farthest texts": farthest(texts=TEXTS).plot,
    "farthest signed images": farthest(images=IMAGES - 8).plot,
    "perturbations": perturbations,
}
CHARTS = {
    "histograms": histograms,
    "errors": HullErrorDisplay(SKEWED, SKEWED[::-1], threshold=500).plot,
    "error rate": HullErrorDisplay(np.arange(100), np.arange(100) < 60, threshold=9).plot,
}


@pytest.fixture
def panel(pyplot):
    """One of two panels across a paper's page."""
    with pyplot.rc_context({"font.size": 8}):
        _, (ax, other) = pyplot.subplots(1, 2, figsize=(5.5, 2.4), layout="constrained")
        other.set_axis_off()
        yield ax


def drawn_texts(figure):
    """Draw a figure, and give the texts that it shows, each with its extent."""
    from matplotlib.text import Text

    drawn, draw = {}, Text.draw

    def record(text, renderer):
        if text.get_visible() and text.get_text():
            drawn[text] = text.get_window_extent(renderer)
        draw(text, renderer)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", record)
        figure.draw_without_rendering()
    return drawn


def assert_legible(display):
    drawn = drawn_texts(display.figure_)
    tiles = [tile.get_window_extent() for tile in getattr(display, "tiles_", [])]
    boxes = [(text.get_text(), box.padded(-0.5)) for text, box in drawn.items()]
    boxes += [("a tile", box) for box in tiles]
    assert [(a, b) for (a, one), (b, two) in combinations(boxes, 2) if one.overlaps(two)] == []
    frame = display.figure_.bbox if display.ax_.axison else display.ax_.bbox.padded(1)
    for name, box in boxes:
        if name != display.ax_.get_title():
            assert frame.count_contains(box.corners()) == 4, name
        assert display.figure_.bbox.count_contains(box.corners()) == 4, name
    assert all(box.width == pytest.approx(box.height) for box in tiles)
    return drawn


def assert_legend_is_clear(ax):
    box = ax.get_legend().get_window_extent()
    assert ax.bbox.count_contains(box.corners()) == 4
    tops = [each.get_window_extent().y1 for each in [*ax.lines, *ax.patches]]
    for marks in ax.collections:
        if hasattr(marks, "get_segments"):
            ends = [end for segment in marks.get_segments() for end in segment]
            points = ax.transData.transform(np.reshape(ends, (-1, 2)))
        else:
            points = marks.get_offset_transform().transform(marks.get_offsets())
        tops += points[:, 1].tolist()
    assert max(tops) <= box.y0


@pytest.mark.parametrize("name", PAGES | CHARTS)
def test_a_panel_of_a_paper(name, panel):
    drawn = assert_legible((PAGES | CHARTS)[name](panel))
    sizes = [text.get_fontsize() for text in drawn]
    assert 3 < min(sizes) <= max(sizes) <= 1.2 * 8
    if name in CHARTS:
        assert_legend_is_clear(panel)


@pytest.mark.parametrize("name", ["two classes of texts", "farthest signed images", "errors"])
def test_a_new_figure_follows_the_font_size(name, pyplot):
    sizes = []
    for size in (7, 14):
        with pyplot.rc_context({"font.size": size}):
            drawn = assert_legible((PAGES | CHARTS)[name](None))
        sizes.append({round(text.get_fontsize() / size, 2) for text in drawn})
    assert sizes[0] == sizes[1]
    assert min(sizes[0]) > 0.8


def test_a_small_table_lists_fewer_supports_until_it_grows(panel):
    display = support(TEXTS, support_labels=LABELS).plot(panel)
    assert_legible(display)
    n_listed = len(display.texts_) - 2
    assert 3 <= n_listed < 10
    assert display.texts_[-1].get_text() == f"({12 - n_listed} more)"
    assert display.texts_[0].get_fontsize() > 0.8 * 8
    display.figure_.set_size_inches(12, 6)
    assert_legible(display)
    assert (display.texts_[-1].get_text(), display.texts_[0].get_fontsize()) == ("(2 more)", 8)


def test_a_new_figure_has_room_for_every_term():
    assert len(support(TEXTS, support_labels=LABELS).plot().texts_) == 1 + 10 + 1


def test_shared_axes_without_a_layout_engine_leave_room_for_the_taller_legend(pyplot):
    figure, axes = pyplot.subplots(1, 2, sharey=True)
    HullErrorDisplay([1, 2, 3], [1, 2, 3], threshold=2).plot(axes[0])
    HullErrorDisplay([1, 2, 3], [9, 9, 9]).plot(axes[1])
    figure.draw_without_rendering()
    limits = axes[0].get_ylim()
    figure.draw_without_rendering()
    assert axes[0].get_ylim() == limits
    for ax in axes:
        assert_legend_is_clear(ax)


def test_the_users_limits_legend_and_title_are_kept(panel):
    HullDistanceDisplay([1, 2, 3]).plot(panel)
    panel.set_ylim(0, 1)
    legend = panel.legend(fontsize=20)
    page = PAGES["farthest texts"](panel.figure.axes[1]).ax_
    page.set_title("A title that is far wider than its own axes", fontsize=11)
    panel.figure.draw_without_rendering()
    assert panel.get_ylim() == (0, 1)
    assert (legend.get_texts()[0].get_fontsize(), page.title.get_fontsize()) == (20, 11)


def test_a_figure_can_be_pickled_and_saved_as_vectors(panel):
    farthest(images=IMAGES - 8).plot(panel.figure.axes[1])
    HullDistanceDisplay([1, 2, 3]).plot(panel)
    pickle.loads(pickle.dumps(panel.figure)).savefig(io.BytesIO(), format="svg")
