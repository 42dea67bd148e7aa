import openpyxl
import pytest
from data.trees import advice_in, make, read, reasons, refusal, write


def table(top, cells, header="file;Depth"):
    rows = [f"{n}.jpg;{cell}" for n, cell in enumerate(cells)]
    make(top, *(f"{n}.jpg" for n in range(len(cells))))
    return write(top, {"t.csv": "\n".join([header, *rows])}) / "t.csv"


@pytest.mark.parametrize(
    ("cells", "values", "unit"),
    [
        (["3,2", "10", "1,234"], [3.2, 10, 1.234], None),
        (["3.2 %", "4%", "1,234"], [3.2, 4, 1234], "%"),
        (["1.234,5 g", "1.250", "2 500g"], [1234.5, 1250, 2500], "g"),
        (["\u22120.5 °C", "+.5", "1e3"], [-0.5, 0.5, 1000], "°C"),
        (["3,2", "4.5", "-1"], [3.2, 4.5, -1], None),
        (["0.125 g/cm3", "1.234"], [0.125, 1.234], "g/cm3"),
        (["850", "1,250", "2,000"], [850, 1250, 2000], None),
        (["850", "1.250", "2.000"], [850, 1250, 2000], None),
        (["$3.50", "-$ 2"], [3.5, -2], "$"),
        (["3 /mm²", "4/mm2"], [3, 4], "/mm2"),
        (["1 day", "ND", "\u2014", "3 days"], [1, 3], "days"),
    ],
)
def test_numbers_as_people_type_them(tmp_path, cells, values, unit):
    for data in (table(tmp_path, cells), tmp_path):
        dataset = read(data, numbers=True)
        assert [float(photo.label) for photo in dataset.photos] == values
        assert (dataset.classes, dataset.quantity, dataset.unit) == ((), "Depth", unit)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["1.234", "12"], "as 1234 or as 1.2340"),
        (["1,234", "3,2", "4.5"], "three decimals"),
        (["3 cm", "4 mm"], "different units"),
        (["1", "2", "3", "4", "<0.5"], '"<0.5" in the column "Depth"'),
        (["1", "2", "3", "4", "3 to 5"], "not one number"),
        (["1.2.3"], "not one number"),
        (["1e999"], "not one number"),
        (["oak", "elm"], "no column of numbers"),
    ],
)
def test_unclear_numbers_are_refused(tmp_path, cells, cause):
    for data in (table(tmp_path, cells), tmp_path):
        assert cause in refusal(data, numbers=True)


def test_a_decimal_comma_in_the_last_column_needs_no_quotes(tmp_path):
    write(make(tmp_path, "0.jpg", "1.jpg"), {"t.csv": "file,Clay %\n0.jpg,3,2\n1.jpg,40"})
    assert [photo.label for photo in read(tmp_path, numbers=True).photos] == ["3.2", "40"]
    assert "--number" in refusal(tmp_path)


def test_the_column_its_unit_and_empty_cells(tmp_path):
    dataset = read(table(tmp_path, ["a;1;3,5", "b;1;", "a;2;n/a"], "file;label;plot;Clay (%)"), numbers=True)
    assert ([photo.label for photo in dataset.photos], dataset.quantity, dataset.unit) == (
        ["3.5"],
        "Clay",
        "%",
    )
    assert reasons(tmp_path, dataset)["1.jpg"] == "no label in row 3 of the table"


def test_a_workbook_gives_what_it_shows(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["file", "clay"])
    workbook.active.append(["1.jpg", 0.01234])
    workbook.active["B2"].number_format = "0.0%"
    workbook.save(make(tmp_path, "1.jpg") / "t.xlsx")
    dataset = read(tmp_path / "t.xlsx", numbers=True)
    assert (dataset.photos[0].label, dataset.unit) == ("1.234", "%")


def test_class_folders_of_numbers(tmp_path):
    dataset = read(make(tmp_path, "-1/1.jpg", "0,5 mm/1.jpg", "2 mm/1.jpg"), numbers=True)
    assert (sorted(photo.label for photo in dataset.photos), dataset.unit) == (["-1", "0.5", "2"], "mm")
    assert '"oak" of' in refusal(make(tmp_path, "oak/1.jpg"), numbers=True)


def test_measurements_are_no_classes(tmp_path):
    assert "--number" in refusal(table(tmp_path, ["3,2", "4,1", "5"]), label_column="Depth")
    assert "--number" in refusal(table(tmp_path, range(100, 120)))
    assert "--number" in refusal(table(tmp_path, ["3,2", "4,1", "5", "NA", "ND"]))
    assert "--number" in refusal(table(tmp_path, [0.5, 1.5, 2.5, 3.5, 4.5] * 2, "file;Clay %"))
    assert "--number" in refusal(table(tmp_path, [f"{n}.5;{n}.7" for n in range(9)], "file;Sand %;Clay %"))
    assert len(read(table(tmp_path, range(100, 120), "file;label")).classes) == 20
    assert len(read(table(tmp_path, [0.25, 0.5, 1] * 2)).classes) == 3
    path = table(tmp_path, [n / 10 for n in range(15)] * 2)
    (options,) = advice_in(refusal(path))
    assert len(read(path, **options).classes) == 15
