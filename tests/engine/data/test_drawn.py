"""Input that is drawn or typed over the real one."""

from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

from gatescope import Session
from gatescope.api.samples import sample
from gatescope.api.session import open_session, redrawn, slate_of
from gatescope.api.sources import LayerSpec, Setup, Sources
from gatescope.api.workspace_file import write_workspace
from gatescope.data import ImportOptions, Signal
from gatescope.data.drawn import DrawnInput, Stroke
from gatescope.edits.settings import Settings
from gatescope.errors import DataError

RECALL = Sources.of_sample(sample("recall"))
CUE = DrawnInput(3).with_stroke(1, 5, [1, 1, 1])


def test_strokes_lie_over_a_sequence_that_loses_its_label_and_keeps_its_calibration():
    plain = open_session(RECALL)
    drawn = redrawn(plain, CUE)
    expected = np.load(RECALL.data)[3]
    assert np.array_equal(redrawn(drawn, DrawnInput(3)).experiment.input_of(0), expected)
    expected[5:8, 1] = 1
    assert np.array_equal(drawn.experiment.input_of(0), expected)
    assert (drawn.experiment.sequences, drawn.data.truth) == (1, None)
    int8 = Settings(precision="int8")
    silent = open_session(structs.replace(RECALL, drawn=DrawnInput(silent=True)))
    formats = [s.experiment.variant(int8).layers[0].cells[0].formats for s in (plain, silent)]
    assert formats[0] == formats[1]
    assert redrawn(drawn, None).experiment is plain.experiment


def test_touching_strokes_merge_and_the_later_wins():
    drawn = CUE.with_stroke(1, 9, [4]).with_stroke(0, 6, [7]).with_stroke(1, 7, [2, 3])
    assert drawn.strokes == (Stroke(0, 6, (7,)), Stroke(1, 5, (1, 1, 2, 3, 4)))


def test_a_workspace_runs_its_drawing_unless_other_input_is_given(tmp_path):
    path = tmp_path / "drawn.gatescope"
    write_workspace(Setup(structs.replace(RECALL, drawn=replace(CUE, silent=True))), path)
    x = np.zeros_like(np.load(RECALL.data)[:1])
    x[0, 5:8, 1] = 1
    found, expected = (s.run()["model_output0"] for s in (Session(path), Session(RECALL.model, x)))
    assert np.array_equal(found, expected)
    assert Session(path, RECALL.data).experiment.sequences == 60


def test_a_free_length_is_cut_or_filled_with_zeros():
    plain = open_session(Sources(recipe=LayerSpec(inputs=1), signal=Signal("noise", 4)))
    own = plain.experiment.input_of(0).ravel().tolist()
    drawn = DrawnInput(steps=6).with_stroke(0, 5, [9, 9])
    assert redrawn(plain, drawn).experiment.input_of(0).ravel().tolist() == [*own, 0, 9]
    assert (
        redrawn(plain, replace(drawn, steps=2)).experiment.input_of(0).ravel().tolist() == own[:2]
    )


def test_typed_text_is_one_sequence_and_reads_back():
    options = ImportOptions(tokens="bytes")
    plain = open_session(Sources(recipe=LayerSpec(inputs=256), text="one\nhé <b>", options=options))
    drawn = redrawn(plain, DrawnInput(1))
    assert slate_of(drawn).text == "hé <b>"
    assert redrawn(drawn, DrawnInput(1, text=" a\nb")).data.tokens(0, False) == tuple(" a\nb")


@pytest.mark.parametrize(
    ("drawn", "words"),
    [
        (DrawnInput(60), "has only 60 sequences"),
        (DrawnInput(steps=7), "takes 60 steps, not 7"),
        (DrawnInput(strokes=(Stroke(3, 0, (1,)),)), "features are 0 to 2"),
        (DrawnInput(strokes=(Stroke(0, -1, (1,)),)), "steps start at 0"),
        (DrawnInput(strokes=(Stroke(0, 0, (np.nan,)),)), "must be numbers"),
        (DrawnInput(text="hello"), "is not text"),
    ],
)
def test_a_drawing_that_does_not_fit_is_refused(drawn, words):
    with pytest.raises(DataError, match=words):
        open_session(structs.replace(RECALL, drawn=drawn))
