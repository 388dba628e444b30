import csv
import random
from decimal import ROUND_HALF_UP, Decimal
from html.parser import HTMLParser

from tests.records import APRIL, MARCH, pbs

PRICES = """
[policy]
departments = departments.csv
[price:old]
currency = EUR
core_hour = 0.015
until = 2026-03-15
[price:new]
core_hour = 0.0175
gpu_hour = 1.5
from = 2026-03-16
"""


def billed(site, table, log, *options, prices=PRICES, status=0):
    (site.folder / "departments.csv").write_text(table, encoding="utf-8")
    site.configure(prices)
    site.run("parse", site.write("log", log))
    arguments = "statements", "--month", "2026-03", "--out", site.folder / "out", *options
    if status:
        return site.run(*arguments, status=status).stderr
    return {row["department"]: row for row in site.json(*arguments)}


def lines(row):
    with open(row["file"].removesuffix("html") + "csv", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


class Page(HTMLParser):
    def __init__(self, row):
        super().__init__()
        self.tags, self.texts = set(), []
        with open(row["file"], encoding="utf-8") as file:
            self.feed(file.read())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data.strip())


def test_each_line_is_rounded_once_and_they_add_up(site):
    rng, log, exact = random.Random(17), pbs(0, APRIL, group="g0"), {}
    for job in range(1, 200):
        group, wall, cores, late = *map(rng.randrange, (13, 90_000, 8)), rng.random() < 0.5
        log += pbs(job, MARCH + late * 900_000, wall + 1, 0, group=f"g{group}", cores=cores + 1)
        key = f"g{group}", "0.0175" if late else "0.015"
        exact[key] = exact.get(key, 0) + (wall + 1) * (cores + 1) * Decimal(key[1])
    table = "group,faculty,department\n" + "".join(f"g{n},F{n % 3},D{n}\n" for n in range(12))
    found, amounts = billed(site, table + "idle,F0,Idle\n", log), {}
    assert (len(found), found["F0 / Idle"]["total"], list(found)[-1]) == (14, 0, None)
    for row in found.values():
        *own, total = lines(row)
        assert sum(Decimal(each["amount"]) for each in own) == Decimal(total["amount"])
        assert float(total["amount"]) == row["total"]
        assert f"{total['amount']} EUR" in Page(row).texts
        amounts |= {(each["group"], each["price"]): Decimal(each["amount"]) for each in own}
    cent = Decimal("0.01")
    assert amounts == {k: (v / 3600).quantize(cent, ROUND_HALF_UP) for k, v in exact.items()}
    faculties = billed(site, table, log, "--depth", "1")
    assert list(faculties) == ["F0", "F1", "F2", None]
    assert {each["department"] for each in lines(faculties["F1"])} > {"F1 / D1", "F1 / D4"}


def test_half_a_hundredth_goes_up_and_gpus_have_lines(lite):
    gpu = pbs(2, MARCH + 900_000, 3600).replace("queue=", "Resource_List.ngpus=2 queue=")
    found = billed(lite, "group,department\naurora,A\n", pbs(1, wall=3600 * 67) + gpu, "--by", "")
    assert [(each["item"], each["amount"]) for each in lines(found["A"])] == [
        ("Core hours", "1.01"),
        ("Core hours", "0.02"),
        ("GPU hours", "3.00"),
        ("Total", "4.03"),
    ]


def test_names_stay_text_in_pages_cells_and_file_names(lite):
    names = ["<script>x", "=1+1", "..", "R&D", "R+D", "No department", "Études 物理", "é" * 200]
    table = "group,department\n" + "".join(f"g{n},{name}\n" for n, name in enumerate(names))
    log = "".join(pbs(n, group=f"g{n}", user="<b>") for n in range(len(names) + 1))
    found = billed(lite, table, log, "--by", "user")
    assert len(list((lite.folder / "out").iterdir())) == 2 * len(found) == 2 * len(names) + 2
    for name in names:
        page = Page(found[name])
        assert {name, "<b>"} <= set(page.texts)
        assert not {"script", "b"} & page.tags
    assert lines(found["=1+1"])[0]["department"] == "'=1+1"


def test_usage_with_no_price_is_listed_and_not_charged(lite):
    table, log = "group,department\naurora,A\n", pbs(1, wall=3600) + pbs(2, queue="free")
    assert "has a price" in billed(lite, table, log, prices="", status=2)
    found = billed(lite, table, log, prices="[price:a]\nqueue = grid\ncore_hour = 2\n")
    assert [each["amount"] for each in lines(found[None])] == ["2.00", "", "2.00"]
    assert "there is usage in 2026-03" in lite.run("statements", "--month", "2020", status=2).stderr
