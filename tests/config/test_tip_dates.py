import random
from datetime import date, timedelta

import numpy as np
import pytest

from softclock.config.load import load
from softclock.config.tip_dates import read_tip_dates
from softclock.errors import InputError
from softclock.formats.findings import Findings


def read(names):
    findings = Findings()
    ages, scale = read_tip_dates(names.split(), 1, "run.ctl:4", findings)
    return scale.latest_date - ages, scale.days, " ".join(findings.warnings)


@pytest.mark.parametrize(
    ("names", "dates"),
    [
        ("A_1994 P03h1995 x1960b e_1999.5 B-1990 C.1991", [1994, 1995, 1960, 1999.5, 1990, 1991]),
        ("2238h1989 179_Avian_H1N6_USA_1976 A/Ohio/1999/2007_MA", [1989, 1976, 2007]),
        ("A-10 B-20 C-0", [10, 20, 0]),
        ("A_.5 B_sp.^3.5 C_0", [0.5, 3.5, 0]),
        ("id1987_35000 id7_0 id9_12000", [35000, 0, 12000]),
        ("A|2003-02-11|2003.11 B|2007-05-02|2007.33", [2003.11, 2007.33]),
    ],
)
def test_plain_numbers_are_read_in_silence(names, dates):
    found, days, warnings = read(names)
    assert found == pytest.approx(dates) and not days and not warnings


@pytest.mark.parametrize("name", ["A_-3000", "A|-3000", "A--3000", "A_\u22123000", "A_\u20133000.0", "A_-3000b"])
def test_a_sign_makes_the_date_negative(name):
    dates, _, warnings = read(f"{name} B_2000 C_500 D_1990")
    assert dates.tolist() == [-3000, 2000, 500, 1990] and "negative" in warnings


@pytest.mark.parametrize(
    "form",
    ["{}|%Y-%m-%d|1-1409", "{}_%Y/%m/%d_KX601168.1", "%Y.%m.%d_{}", "{}_%Y_%m_%d", "{}_%Y%m%d", "{}|%Y-%m-%d|1409-5"],
)
def test_a_calendar_date_is_found_among_other_numbers(form):
    generator = random.Random(1)
    days = generator.sample(range(-9000, 20000), 30)
    names = [(date(1970, 1, 1) + timedelta(day)).strftime(form).format(f"s{generator.randrange(999)}") for day in days]
    dates, in_days, warnings = read(" ".join(names))
    assert dates.tolist() == days and in_days and "1 days" in warnings


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ("A_2003_seg4 B_2007_seg6 C_2001_seg4", "a year is followed by another number"),
        ("A/2003_H3N2 B_2007 C_2001", "in A/2003_H3N2; a year is followed"),
        ("A_2003-Feb-11 B_2007-May-02", "a year is followed"),
        ("A_KX601168 B_KU937936.1", "accession number"),
        ("A_98 B_2007 C_2001", "in A_98; the others end in years"),
        ("A_51234 B_2007 C_2001", "in A_51234; the others end in years"),
        ("A_3000BC B_2007 C_2001", "with a sign"),
        ("A_12ka B_30ka C_0ka", "with a sign"),
        ("A_5000_BP B_100_BP", "with a sign"),
        ("A_40ya B_0ya", "with a sign"),
        ("A_12.5ky B_3ky", "with a sign"),
        ("A_12Myr B_0Myr", "with a sign"),
        ("A_20-03-17 B_21-01-02", "could be the year"),
        ("A_202003 B_202101", "2020-03"),
        ("A-30 B_20 C_0", "could be a minus sign"),
        ("A_-1994 B_-2003", "could be a minus sign"),
        ("A_1990-1995 B_2003", "range of years"),
        ("A_2.5e3 B_100", "exponent"),
        ("A|2003-02-11|2004-01-01 B|2007-05-02", "one date"),
        ("A|2003-02-11|7 B|8", "in B|8"),
    ],
)
def test_numbers_that_are_no_dates_are_refused(names, words):
    with pytest.raises(InputError) as caught:
        read(names)
    assert words in str(caught.value)


@pytest.mark.parametrize("case", ["hiv2", "flu"])
def test_published_names_end_in_their_years(shared, case):
    analysis = load(shared / "cases" / case / "approx.ctl")
    years = np.array([int(name[-4:]) for name in analysis.model.tree.names])
    np.testing.assert_allclose(analysis.model.constraints.tip_ages, (years.max() - years) / 100)
    assert "TipDate" not in "".join(analysis.warnings)
