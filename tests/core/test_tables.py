import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cortimap.core.errors import InputError
from cortimap.core.tables import read_records, to_number


@pytest.mark.parametrize(
    "text",
    [
        "row,size\n1,2.5\n",
        "\ufeffRow;Size\r\n1;2,5\r\n",
        "Clicks, taken today\n\nrow\tsize\t\n\t\t\n1\t2.5\t\n",
        'sep=;\n"size";"row"\n"2,5";"1"\n;\n',
        "# a comment\n row , size \n 1 , 2.5 \nrow,size\n",
    ],
)
def test_tables_read_the_same_however_they_were_saved(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    (record,) = read_records(tmp_path / "t.csv", ["row", "size"])
    assert (to_number(record.fields["row"]), to_number(record.fields["size"])) == (1, 2.5)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("row,size\n1,2".encode("utf-16"), "UTF-8"),
        (b"row,size\n1,2,5", "3 values"),
        (b"row,size,row\n", "twice"),
        (b"", "no header"),
    ],
)
def test_ambiguous_tables_name_the_cause(tmp_path, content, cause):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_records(tmp_path / "t.csv", ["row", "size"])


@given(st.text('row,;\t"\n\r1.# '))
def test_any_text_gives_whole_records_or_an_input_error(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "fuzz.csv"
    path.write_text("row\n" + text)
    with contextlib.suppress(InputError):
        records = read_records(path, ["row"])
        assert all("row" in record.fields for record in records)


def test_a_row_that_starts_with_a_hash_is_not_always_a_comment(tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "#Export,v2\npatient,labels\n#12,a\n# checked it, twice\n# 4,c\n# well,a,b\n#N/A,b\n"
    )
    assert [record.fields["patient"] for record in read_records(path, ["patient"])] == ["#12", "# 4", "#N/A"]
    path.write_text("patient,labels\nP1,a\n# P2,b\n")
    with pytest.raises(InputError, match="line 3 starts with '# P2'"):
        read_records(path, ["patient"])
