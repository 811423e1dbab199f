import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpo.errors import InputError
from hpo.workloads.data import formats
from hpo.workloads.data.channels import Channels

X = np.random.default_rng(0).normal(0, [[1], [2000]], (2, 30)).round(2)
BODY = "".join(f"{a},{b}\n" for a, b in X.T)
CLEAN = "Ia,Ib\n" + BODY
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def read(text, chosen=()):
    content = text if isinstance(text, bytes) else text.encode()
    return Channels(chosen).of_sheet(formats.read(content, ".csv"))


def prefixed(header, cell):
    return f"{header},Ia,Ib\n" + "".join(f"{cell(n)},{a},{b}\n" for n, (a, b) in enumerate(X.T))


SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "decimal commas": EUROPEAN,
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "blanks": CLEAN.replace(",", "   "),
    "blanks and decimal commas": EUROPEAN.replace(";", " "),
    "padded": CLEAN.replace(",", " , "),
    "quoted decimal commas": re.sub(r"[^;\n]+", r'"\g<0>"', EUROPEAN).replace(";", ","),
    "thousands": "Ia,Ib\n" + "".join(f'{a},"{b:,}"\n' for a, b in X.T),
    "title": "Motor 3, 1.5 kW\nRate,1000\n\n" + CLEAN,
    "Excel's hint": "sep=;\n" + EUROPEAN,
    "units": "Ia,Ib\n[A],mA\n" + BODY,
    "NumPy's header": "# " + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,\n", 5) + ",\n\n",
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "typographic minus": CLEAN.replace("-", "−"),
    "time": prefixed("Time (ms)", lambda n: n / 2),
    "pandas' index": prefixed("", int),
    "clock": prefixed("at", lambda n: f"12:00:{n:02}"),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(text):
    recording = read(text)
    assert recording.channels == ("Ia", "Ib")
    np.testing.assert_array_equal(recording.x, X.astype("f"))


@pytest.mark.parametrize(
    "text",
    [BODY, "A title\n" + BODY, "0,1\n" + BODY, "\n".join(",".join(map(str, row)) for row in X)],
    ids=["bare", "title", "pandas' numbers", "a line per channel"],
)
def test_a_file_without_names(text):
    np.testing.assert_array_equal(read(text).x, X.astype("f"))


def test_one_column_with_decimal_commas_is_not_two_channels():
    text = "".join(f"{a}\n".replace(".", ",") for a in X[0])
    np.testing.assert_array_equal(read(text).x, X[:1].astype("f"))
    assert read("".join(f"{500 + n % 3},{300 - n}\n" for n in range(30))).x.shape == (2, 30)


def test_one_column_keeps_its_first_row():
    assert read("0\n0.5\n1.5\n").x.tolist() == [[0, 0.5, 1.5]]


@pytest.mark.parametrize(
    ("top", "message"), [("Ia\n\n", "line 2 is empty"), ("１．５\n", "line 1, .* is not a finite")]
)
def test_a_spoilt_first_value_of_one_column_is_not_passed_over(top, message):
    with pytest.raises(InputError, match=message):
        read(top + "".join(f"{a}\n" for a in X[0]))


def test_a_time_column_gives_the_rate():
    assert read(SAVED["time"]).rate == 2000


def test_channels_are_chosen_by_name_or_number_and_the_rest_may_be_damaged():
    np.testing.assert_array_equal(read(CLEAN, ["ib", 0]).x, X[::-1].astype("f"))
    assert read(CLEAN + "broken,1\n", ["Ib"]).x.shape == (1, 31)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "1,\n" + BODY, "line 32, column 'Ib': a value is missing"),
        (CLEAN + "\n\n1\n" + BODY, "line 34, column 'Ib': a value is missing"),
        ("NaN,1\n" + BODY, "line 1, column 1: a value is missing"),
        ("#DIV/0!\n" + "1.5\n" * 9, "line 1, column 1: a value is missing"),
        ("Ia\n1.5\n2.5\n\n3.5\n", "line 4 is empty"),
        (CLEAN + "1,2,3\n" + BODY, "line 32 has more cells"),
        (CLEAN + "1,2 A\n", "line 32, column 'Ib': '2 A' is not a finite number"),
        (CLEAN + "1e39,0\n", "out of range"),
        (EUROPEAN + "1.5;2\n", "line 32, .* one decimal mark"),
        ("a\tb\n" + "1,234\t5\n12\t7\n" * 3, "line 2, .* thousands separator"),
        (SAVED["time"] + "Total,1,2\n", "line 32, .* 'Total' is not"),
        (("é\n" + CLEAN).encode("cp1252"), "line 1 is not UTF-8"),
        (CLEAN.encode("utf-16-le"), "not UTF-8"),
        ("Ia,Ib\n", "no rows"),
        (" \n\n", "is empty"),
    ],
    ids=lambda value: value if len(value) < 60 else "",
)
def test_what_is_wrong_is_named(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(
    st.lists(
        st.sampled_from([*',;\t "#.-\n\n\r\x1a', "1", "2.5", "0", "t", "nan", "é"]), max_size=25
    )
)
def test_any_text_is_read_or_refused_with_a_message(pieces):
    try:
        recording = read("".join(pieces))
    except InputError:
        return
    assert np.isfinite(recording.x).all()
