"""C source opens as the .tflite model that it holds."""

import numpy as np
import pytest

import gatescope
from gatescope.api.samples import samples
from gatescope.errors import ModelError
from gatescope.formats.tflite import c_source
from gatescope_app.window.classify_files import sort_files

SAMPLE = next(s for s in samples() if s.model.name == "motions_lstm_int8.tflite")
CONTENT = SAMPLE.model.read_bytes()


def listed(spell="0x{:02x}".format, content=CONTENT, end=",\n  "):
    rows = (content[k : k + 12] for k in range(0, len(content), 12))
    return end.join(", ".join(map(spell, row)) for row in rows)


REMARK, WINDOWS = ", // row\n", ",\r\n"
STYLES = {
    "xxd.h": f"unsigned char m_tflite[] = {{\n  {listed()}\n}};\nunsigned int m_len = 1;\n",
    "micro.cc": (
        '/* Don\'t edit {1, 2} */\n#include "a//b.h"\n#define ALIGN \\\n __attribute__((x))\n'
        'namespace a { const char *url = "http://x/*"; const float mean[] = {1.5f, 2};\n'
        f"// unsigned char old[] = {{{listed(end=', ')}}};\n"
        f"alignas(8) const unsigned char g_model[] ALIGN = {{{listed(end=REMARK)},\n}}; }}"
    ),
    "decimal.c": f"const uint8_t m[{len(CONTENT)}] PROGMEM={{{listed(str)}}};",
    "signed.CPP": f"int8_t m[N] = {{{listed(lambda b: str((b ^ 128) - 128), end=WINDOWS)}}};",
    "array.hpp": f"\ufeffstd::array<uint8_t, 9> m{{{{{listed('(uint8_t)0X{:X}U'.format)}}}}};",
    "octal.h": f"char m[] = {{{listed('0{:o}'.format)}}};",
}


@pytest.mark.parametrize("name", STYLES)
def test_each_style_gives_the_files_bytes(name, tmp_path, monkeypatch):
    monkeypatch.setattr(c_source, "_PIECE_BYTES", 1000)
    (tmp_path / name).write_bytes(STYLES[name].encode())
    model = gatescope.load(tmp_path / name)
    assert (model.content, model.name, model.format) == (CONTENT, name, "tflite")
    assert not model.assumptions


def test_it_serves_as_model_and_reference_and_runs_in_the_real_runtime(tmp_path):
    model, source = tmp_path / "model.h", tmp_path / "float.cc"
    model.write_text(STYLES["xxd.h"])
    source.write_text(f"char m[] = {{{listed(content=SAMPLE.reference.read_bytes())}}};")
    x = gatescope.Session(SAMPLE.model, SAMPLE.input).data.groups[0]
    x = next(iter(x.values()))[:2]
    ours = gatescope.Session(model, x, reference=source)
    plain = gatescope.Session(SAMPLE.model, x, reference=SAMPLE.reference)
    assert ours.reference.content == SAMPLE.reference.read_bytes()
    np.testing.assert_array_equal(ours.run()["model_output0"], plain.run()["model_output0"])
    assert ours.compare(real=True).to_dict()["first"] is None
    files = sort_files([source, SAMPLE.input, model])
    assert (files.model, files.reference, files.data) == (model, source, SAMPLE.input)


def test_what_quantize_writes_opens_again(tmp_path):
    session = gatescope.Session(SAMPLE.reference, SAMPLE.input)
    size = session.quantize(tmp_path / "small.cc").to_dict()["bytes"]
    model = gatescope.load(tmp_path / "small.cc")
    assert (len(model.content), model.layers[0].precision) == (size, "portable")
    with pytest.raises(ModelError, match=r"only declares one, open small\.cc"):
        gatescope.load(tmp_path / "small.h")


def test_of_several_models_the_choice_is_an_assumption(tmp_path):
    other, path = SAMPLE.reference.read_bytes(), tmp_path / "two.h"
    path.write_text(
        f"#if A\nchar m[] = {{{listed()}}};\n#else\nchar m[] = {{{listed(content=other)}}};\n#endif"
    )
    assert gatescope.load(path).assumptions[0].choices == ("m", "m#2")
    assert gatescope.load(path, {"array": "m#2"}).content == other


DAMAGED = {
    "cut short": STYLES["xxd.h"][:5000],
    "holds '0x1FF', not a byte": f"char m[] = {{{listed()}, 0x1FF}};",
    "holds 'MORE', not a byte": f"char m[] = {{{listed()}, MORE}};",
    "declared with 999,999 bytes": f"char m[999999] = {{{listed()}}};",
    "no array of bytes": "int main() { return 0; }" + "/* {" * 100_000,
    "UTF-16": "c\0h\0a\0r\0",
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_what_is_wrong_is_named(cause, tmp_path):
    (tmp_path / "model.h").write_text(DAMAGED[cause])
    with pytest.raises(ModelError, match=cause):
        gatescope.load(tmp_path / "model.h")
