import csv
import io
import random
import tracemalloc
from pathlib import Path

import pytest

from echo_multiview import InputError
from echo_multiview.files.messages import without_folders
from echo_multiview.studies.request import StudyRequest, ViewFiles
from echo_multiview.studies.table import read_studies

TEMPLATE = StudyRequest((ViewFiles(Path()),))


@pytest.fixture
def read(tmp_path):
    def read(text, saved_as="utf-8", read_as="utf-8-sig"):
        (tmp_path / "t.csv").write_bytes(text.encode(saved_as))
        return read_studies(tmp_path / "t.csv", TEMPLATE, read_as)

    return read


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("study,fixed,moving\nZoé,a b.mha,c.mha\n", "utf-8"),
        ("Study;FIXED;Moving\r\nZoé;a b.mha;c.mha\r\n;;\r\n", "utf-8-sig"),
        ("study\tfixed\tmoving\nZoé\ta b.mha\tc.mha", "utf-16"),
        (
            "Cohort 1, fixed and moving views;;\n\nstudy ; fixed ; moving ; "
            'notes\n\n"Zoé"; "a b.mha" ;c.mha; fine, really\n',
            "cp1252",
        ),
        ("sep=|\nmoving 1|moving_2|ID|fixed|\nc.mha||Zoé|a b.mha|\n", "utf-8"),
    ],
)
def test_tables_as_spreadsheets_save_them(read, tmp_path, text, encoding):
    if encoding.startswith("utf-8"):
        (entry,) = read(text, encoding).entries
    else:
        with pytest.raises(InputError, match="name its encoding"):
            read(text, encoding)
        (entry,) = read(text, encoding, encoding).entries
    assert entry.name == "Zoé"
    assert [view.clip for view in entry.request.views] == [tmp_path / "a b.mha", tmp_path / "c.mha"]


def test_a_rows_own_masks_spacing_timing_and_start(read, tmp_path):
    (entry,) = read(
        "fixed;moving 2;moving 10;Moving mask 10;moving 10 mask frame;spacing (mm);start;timing_moving_10\n"
        "a;b;d\\c;m;4.0;0,9 x 1,1 x 0,8;s.tfm;12,5 3 8\n"
    ).entries
    details = (None, 4, (0.9, 1.1, 0.8), (12.5, 3, 8), tmp_path / "s.tfm")
    assert entry.request.views[2] == ViewFiles(tmp_path / "d/c", tmp_path / "m", *details)
    assert [view.timing for view in entry.request.views[:2]] == [None, None]
    assert entry.request.views[0].start == "search"


@pytest.mark.parametrize(
    ("columns", "cells", "names"),
    [
        ("id,name", ["P1,Jane Doe", ",John Doe"], ["P1", "study2"]),
        ("name,study,id", ["Jane Doe,,P1", "John Doe,s,P2"], ["P1", "s"]),
        ("Name,Patient Name", ["Jane Doe,Doe"], ["study1"]),
        ("Study ID", ["7"], ["7"]),
    ],
)
def test_a_persons_name_never_names_a_study(read, columns, cells, names):
    cohort = read(f"{columns},fixed,moving\n" + "".join(f"{row},a,b\n" for row in cells))
    assert [entry.name for entry in cohort.entries] == [entry.folder_name for entry in cohort.entries] == names
    assert "Doe" not in repr(cohort)


def test_an_unnumbered_column_serves_the_views_that_it_can_only_mean(read, tmp_path):
    cohort = read("fixed,moving 1,moving mask,mask frame,moving spacing,truth,notes\na,b,m,4,0.9,t.tfm,fine")
    fixed, moving = cohort.entries[0].request.views
    assert (moving.mask, moving.mask_frame, moving.spacing, fixed.spacing) == (tmp_path / "m", 4, (0.9,), None)
    assert cohort.entries[0].truth == tmp_path / "t.tfm"
    assert (cohort.unused_columns, cohort.scoring_columns) == (["notes"], ["truth"])

    (entry,) = read('fixed,moving 1,moving 2,moving timing,moving 2 timing,start 2\na,b,c,"12,3",9,current').entries
    assert [view.timing for view in entry.request.views] == [None, (12, 3), (9,)]
    assert [view.start for view in entry.request.views] == ["search", "search", "current"]


def test_other_columns_are_named_and_passed_over(read):
    others = ["notes", "notes", "start date", "frame rate", "moving EF", "status", "label", "fixed by", "mask drawn by"]
    assert read(f"fixed,moving,{','.join(others)}\na,b" + ",x" * len(others)).unused_columns == others


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1,2", "no header row"),
        ("fixed,moving\n", "no rows"),
        ("fixed,moving,Moving\na,b,c", "two columns"),
        ("fixed,moving 1,moving mask,moving 1 mask\na,b,c,d", "two columns"),
        ("fixed,moving 1,moving 2,moving mask\na,b,c,d", "number it, as in 'moving 1 mask'"),
        ("fixed,moving,moving 3 mask\na,b,c", "no column 'moving 3'"),
        ("fixed,moving,mask\na,b,c", "names no view"),
        ("fixed,moving,fixed start\na,b,c", "only to moving views"),
        ("fixed,moving,fixed 2\na,b,c", "one fixed view"),
        ("fixed,moving,movng 2\na,b,c", "looks like 'moving'"),
        ("fixed,moving,fixed maks\na,b,c", "looks like 'fixed mask'"),
        ("fixed,moving,moving segmentation\na,b,c", "looks like 'moving mask'"),
        ("fixed,moving,Voxel size (mm)\na,b,1", "looks like 'spacing'"),
        ('fixed,moving,notes\na,b,"poor window\nc,d,\n', "Line 2 .* opens a quote"),
        ('fixed,moving,notes\na,b,\nc,d,"poor\ne,f,"good"\n', "Line 3 .* opens a quote"),
        ('fixed,moving,notes\na,b,"poor\nc,d,probe 5"\n', "Line 2 .* opens a quote"),
        ('fixed,moving,notes,moving mask\na,b,"poor,m', "Line 2 .* opens a quote"),
        ('"Cohort\nfixed,moving\na,b', "line 1 opens a quote"),
    ],
)
def test_ambiguous_tables(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("timing", "12,5", "one number or two"),
        ("timing", "1 2 3 4", "is not BEAT"),
        ("mask frame", "ED", "not a whole number"),
        ("spacing", "NaN", "not millimetres"),
        ("spacing", "fine", "not millimetres"),
        ("moving 2;moving 2 mask", ";m", "but no clip"),
    ],
)
def test_a_bad_cell_fails_only_its_row(read, column, cell, cause):
    bad, good = read(f"fixed;moving;{column}\na;b;{cell}\na;b").entries
    assert bad.fault.startswith("Line 2 of 't.csv'")
    assert cause in bad.fault
    assert good.request


@pytest.mark.parametrize(
    ("message", "stored"),
    [
        ("'/data/Jane O'Neill/a b.mha' does not exist.", "'a b.mha' does not exist."),
        ("'/a/x.fcsv' has 3 points and '/b c/y.fcsv' 4.", "'x.fcsv' has 3 points and 'y.fcsv' 4."),
        (r"Line 2 of 'C:\Users\Jane Doe\t.csv': bad.", "Line 2 of 't.csv': bad."),
        (r"'\\server\echo\a.mha' is damaged", "'a.mha' is damaged"),
        ("Unexpected error in /home/jane/a.mha, and/or 1/2", "Unexpected error in a.mha, and/or 1/2"),
    ],
)
def test_stored_messages_lose_their_folders(message, stored):
    assert without_folders(message) == stored


def random_table(chance):
    """As the csv module writes it, with the names and clips that it holds."""
    columns = ["study", "fixed", "moving", "notes", "name", "moving mask", "spacing", "moving timing"]
    chance.shuffle(columns)
    notes = ["", "fine", 'a 5" probe', "poor, hazy, dark\nand late", "a;b|c\td", "=1+1", "Zoé"]
    rows = [
        {"study": f"p{n}", "fixed": f"f {n}.mha", "moving": f"m,{n}.mha", "spacing": "0.9", "moving timing": "12 3"}
        | {"notes": chance.choice(notes), "name": "Doe, Jane", "moving mask": chance.choice(["", "lv.nrrd"])}
        for n in range(chance.randint(1, 6))
    ]
    text = io.StringIO()
    style = {"delimiter": chance.choice(",;\t|"), "quoting": chance.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])}
    writer = csv.DictWriter(text, columns, lineterminator=chance.choice(["\n", "\r\n"]), **style)
    text.write(chance.choice(["", "Cohort 1\n\n"]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue(), [(row["study"], row["fixed"], row["moving"]) for row in rows]


def read_or_refuse(read, text):
    try:
        return read(text).entries
    except InputError as error:
        message = str(error)
    assert "\n" not in message
    assert message.endswith(".")
    return None


def test_fuzzed_tables_are_read_rightly_or_refused_in_a_sentence(read):
    chance = random.Random(0)
    pieces = ['"', ",", ";", "\t", "\n", "\r", "\0", " ", "moving", "fixed 2", "9" * 5000, "\u0663", "\u00b2", "nan"]
    refused = 0
    for _ in range(300):
        text, truth = random_table(chance)
        entries = read(text).entries
        assert [(entry.name, *(view.clip.name for view in entry.request.views)) for entry in entries] == truth

        place = chance.randrange(len(text))
        with_a_stray_quote = read_or_refuse(read, text[:place] + '"' + text[place:])
        assert with_a_stray_quote is None or len(with_a_stray_quote) >= len(truth)

        for _ in range(chance.randint(1, 4)):
            place = chance.randrange(len(text))
            text = text[:place] + chance.choice(pieces) + text[place + chance.randrange(4) :]
        entries = read_or_refuse(read, text)
        refused += entries is None
        assert all(entry.request or (entry.fault and "\n" not in entry.fault) for entry in entries or ())
    assert 30 < refused < 270


@pytest.mark.parametrize(
    "text",
    [
        'fixed,moving\na,"' + "b,c\n" * 50_000,
        "fixed,moving" + "".join(f",moving {n}" for n in range(5000)) + "\na,b",
        "fixed,moving," + "x" * 200_000 + "\na,b",
        "\n" * 200_000,
        "fixed,moving\n" + "a,b\n" * 50_000,
    ],
    ids=["open quote", "many views", "long heading", "empty", "many rows"],
)
def test_outsize_tables_are_refused_in_little_memory(read, text):
    tracemalloc.start()
    outcome = read_or_refuse(read, text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert outcome is None
    assert peak < 20 * 2**20
