"""The report's first page, from readings that are given as plain values."""

import base64
import re
from xml.etree import ElementTree

import pytest

from napari_xa_layers.annotation.model import Verdict
from napari_xa_layers.core.patients import Identity
from napari_xa_layers.measurement.lumen.segments import ARTERY_OF, SEGMENT_WORDS
from napari_xa_layers.measurement.patient.schematic import schematic_svg, segment_near
from napari_xa_layers.measurement.patient.summary import Summary
from napari_xa_layers.measurement.patient.verdicts import verdict_on
from napari_xa_layers.measurement.patient.view_findings import ViewFindings
from napari_xa_layers.measurement.patient.worksheet import Worksheet
from napari_xa_layers.study.patients.patient_report import patient_report
from napari_xa_layers.vessels.tracing.stumps import ENDS_ABRUPTLY

LEFT = dict.fromkeys(["5", "6", "7", "9", "11", "13"], 0.2)


def lesion(segment, percent, **more):
    return {
        "kind": "lesion",
        "frame": 3,
        "vessel": ARTERY_OF.get(segment, "LAD"),
        "segment": segment,
        **dict.fromkeys(["stenosis_percent", "stenosis_low_percent"], percent),
        "stenosis_high_percent": percent,
        **dict.fromkeys(["accepted_stenosis_percent", "minimal_diameter_mm", "spacing_plane"]),
        **dict.fromkeys(["occluded", "lumen_corrected", "differs_from_accepted"], False),
        **dict.fromkeys(["joined_as", "lumen_note", "proposed_by"], ""),
        "reviewed": True,
    } | more


def flow(vessel, count, **more):
    return {
        "kind": "flow",
        "frame": 3,
        "vessel": vessel,
        "timi_frame_count": count,
        "corrected_timi_frame_count": count / 1.7 if vessel == "LAD" else count,
        "velocity_mm_per_s": None,
        "frames_corrected": False,
        "reviewed": True,
    } | more


def view(*rows, shown=LEFT, phase="", rejected=0):
    return [*rows], shown, phase, rejected


def summary(*views, **verdict):
    keys = tuple(f"key {number}" for number in range(len(views)))
    findings = [
        ViewFindings(
            *(key, "", "", phase, "", Identity(key), "", None, None, ""),
            view_key=key,
            segments_shown=shown,
            verdicts=(Verdict(views=keys, **verdict),),
            rejected_lesions=rejected,
            rejected_flows=0,
            rows=rows,
        )
        for key, (rows, shown, phase, rejected) in zip(keys, views, strict=True)
    ]
    return Summary(Worksheet(findings))


def words(found, title, kind="findings"):
    (artery,) = (one for one in found.arteries if one.title == title)
    return [f"{one.text} {one.check}".strip() for one in getattr(artery, kind)]


def test_a_segment_is_named_and_read_over_its_views():
    found = summary(
        *(view(lesion("7", percent)) for percent in (48, 62, 55)), view(lesion("9", 40))
    )
    assert words(found, "LAD")[:2] == [
        "Mid LAD: 62 % in the worst view, 55 % over three (no. 1, 2, 3).",
        "First diagonal: 40 % in one view (no. 4).",
    ]
    assert found.describe_counts() == "4 views, 2 lesions."


def test_two_readings_in_one_view_hide_neither_each_other_nor_a_reading_without_a_value():
    blank = lesion("7", None, proposed_by="built-in")
    found = summary(view(lesion("7", 70), lesion("7", 30)), view(blank))
    assert words(found, "LAD")[0] == (
        "Mid LAD: 70 % in one view, a narrowing without a value in one more "
        "(no. 1, 2, 3; view 1 has two readings here)."
    )


def test_a_stump_is_a_possible_occlusion_and_an_edit_has_its_own_word():
    stump = lesion("2", None, lumen_note=f"not measurable here: {ENDS_ABRUPTLY}")
    edited = flow("LAD", 34, frames_corrected=True)
    found = summary(view(stump, lesion("6", 50, lumen_corrected=True), edited))
    assert words(found, "RCA")[0] == "Mid RCA: possible occlusion in one view (no. 1)."
    assert words(found, "LAD")[0].endswith("(no. 2; edited).")
    assert "34 in view 1 (corrected 20, edited); normal 31–41" in words(found, "LAD")[-1]


def test_a_joined_lesion_is_one_across_segments_and_across_an_intervention():
    before = (view(lesion(s, p, joined_as="x"), phase="before") for s, p in (("6", 60), ("7", 80)))
    found = summary(*before, view(lesion("7", 8, joined_as="x"), phase="after"))
    assert words(found, "LAD")[0] == (
        "Mid LAD: 80 % in the worst view, 70 % over two; after the intervention, 8 % in one view "
        "(no. 1, 2, 3)."
    )


def test_silence_is_never_drawn_as_health():
    found = summary(view(lesion("6", 12), lesion("7", 60)))
    assert "clear" not in found.states.values() and not found.is_reviewed("LAD")
    assert [found.states[s] for s in "678"] == ["shown, not reviewed", "lesion", "not shown"]
    assert words(found, "RCA") == ["Not shown."]
    assert found.describe_counts() == "1 view, 1 lesion."
    assert "Not searched: view 1" in summary(view(shown=None)).cautions[0]


def test_one_click_clears_what_is_shown_of_an_artery_and_no_lesion():
    views = [view(lesion("7", 60))]
    found = summary(*views, clear=summary(*views).with_artery_clear("LAD", True))
    assert found.is_reviewed("LAD") and not found.is_reviewed("LCx")
    assert words(found, "LAD")[1:] == [
        "Clear: proximal LAD, first diagonal.",
        "Not shown: distal LAD, second diagonal.",
    ]
    assert found.with_artery_clear("LAD", False) == ()
    assert found.with_artery_clear("RCA", True)[:3] == ("1", "2", "3")
    later = summary(*views, view(shown={"8": 0.3}), clear=found.verdict.clear)
    assert later.states["8"] == "shown, not reviewed" and not later.is_reviewed("LAD")


def test_proposals_stand_apart_and_are_never_counted():
    proposals = lesion("7", 90, reviewed=False), flow("LAD", 30, reviewed=False)
    found = summary(view(lesion("7", 50)), view(*proposals, rejected=3))
    assert words(found, "LAD")[0] == "Mid LAD: 50 % in one view (no. 1)."
    assert words(found, "LAD", "proposals")[0] == "Mid LAD: 90 % in one view (no. 2)."
    assert found.describe_counts() == (
        "2 views, 1 lesion. Proposed, not reviewed: 1 lesion, 1 frame count. "
        "Rejected proposals: 3 lesions."
    )
    assert summary(view(*proposals)).states["7"] == "shown, not reviewed"


@pytest.mark.parametrize(
    ("other", "check"),
    [
        (view(), "View 2 shows this segment clearly, with no lesion found."),
        (view(lesion("7", 11)), "View 2 measures 11 % in this segment."),
        (view(lesion("13", 50)), "View 2 shows this segment clearly, with no lesion found."),
        (view(shown={"7": 0.1}), ""),
        (view(shown=None), ""),
        (view(phase="after"), ""),
        (view(lesion("6", 50)), ""),
        (view(lesion("", 50)), ""),
        (view(lesion("7", 50, reviewed=False)), ""),
    ],
)
def test_another_view_checks_a_lesion_but_never_drops_it(other, check):
    found = summary(view(lesion("7", 70)), other)
    assert words(found, "LAD")[0] == f"Mid LAD: 70 % in one view (no. 1). {check}".strip()
    assert found.table_rows()[0]["other_views"] == check and found.states["7"] == "lesion"


@pytest.mark.parametrize(
    ("second", "disagrees"),
    [
        (view(flow("LAD", 36)), True),
        (view(flow("LAD", 26)), False),
        (view(flow("LCx", 36)), False),
        (view(flow("LAD", 36), phase="after"), False),
        (view(flow("LAD", 36, reviewed=False)), False),
    ],
)
def test_an_arterys_counts_check_each_other(second, disagrees):
    counts = words(summary(view(flow("LAD", 16)), second), "LAD")[-1]
    assert counts.startswith("TIMI frame count 16 in view 1")
    assert ("The counts disagree: 16 in view 1 and 36 in view 2." in counts) == disagrees


@pytest.mark.parametrize(
    ("segments", "dominance"),
    [("2 4 16", "right"), ("2 15", "left"), ("2 4 15", "balanced"), ("13 15", ""), ("2 13", "")],
)
def test_dominance_is_proposed_only_where_the_trees_show_it(segments, dominance):
    shown = dict.fromkeys(segments.split(), 0.2)
    assert summary(view(shown=shown)).proposed_dominance == dominance


def test_a_verdict_holds_for_its_own_patient_alone():
    whole = Verdict(views=("a", "b", "c"), revision=1, conclusion="whole")
    alone = Verdict(views=("a",), revision=2, conclusion="alone")
    for views, conclusion in (("abc", "whole"), ("abcd", "whole"), ("a", "alone"), ("cxy", "")):
        assert verdict_on(views, [whole, alone]).conclusion == conclusion


def test_every_segment_can_be_drawn_and_clicked():
    found = summary(view(*(lesion(segment, 30 + at) for at, segment in enumerate(SEGMENT_WORDS))))
    texts = {one.text for one in ElementTree.fromstring(schematic_svg(found))}
    assert {*ARTERY_OF, "30 %", "54 %"} <= texts
    grid = [(x, y) for x in range(60, 600, 22) for y in range(40, 330, 22)]
    assert {segment_near(found, *point) for point in grid} == {"", *ARTERY_OF}


def test_the_report_opens_with_the_summary_and_keeps_the_conclusion_as_text():
    rows = lesion("7", 62), lesion("6", 10), lesion("11", 45, reviewed=False)
    found = summary(view(*rows), dominance="left", conclusion="<b>One vessel</b>")
    front, rest = patient_report(found.sheet).split("</section>")
    assert all(part in front for part in ("Mid LAD: 62 %", "Left.", "&lt;b&gt;One vessel"))
    assert re.search('class="proposed">[^/]*not reviewed:</p>\\s*<p><b>Proximal circumflex', front)
    drawing = base64.b64decode(re.search(r"svg\+xml;base64,([^\"]*)", front)[1]).decode()
    assert "62 %" in drawing and "10 %" not in drawing + front
    lesions, others = rest.split("Other measured stretches")
    assert "10 %" in others and "10 %" not in lesions and "45 %" not in lesions
