from gatescope_app.widgets.numbers import with_true_signs


def test_signs_and_exponents_are_typeset_but_hyphens_and_options_stay():
    plain = "from -1.5 to 2e+05 (-3e-07), top-1, 2-7, --max-drop"
    assert with_true_signs(plain) == "from −1.5 to 2e5 (−3e−7), top-1, 2-7, --max-drop"
