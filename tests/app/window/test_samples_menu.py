from gatescope.api.samples import samples
from tests.support.window import diagnose_only_when_asked


def test_samples_are_grouped_and_those_for_teaching_open_in_float(window):
    actions = window.files.sample_actions
    menus = {key: action.associatedObjects()[0].title() for key, action in actions.items()}
    assert {key: title.replace("&", "") for key, title in menus.items()} == {
        entry.key: entry.group for entry in samples()
    }
    diagnose_only_when_asked(window)
    opening = {"layer_norm_without": "float32", "recall_gru": "float32", "gru": "simulated"}
    for key, precision in opening.items():
        actions[key].trigger()
        window.controller.wait_until_idle()
        assert window.controller.preview.layer.precision == precision
