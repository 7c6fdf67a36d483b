"""SNOMED CT's organisms, as the rules sort them."""

import csv
import gzip

import pytest

from febris.demo import records
from services.ingest.terminology.codes import DERIVED
from services.ingest.terminology.cultures.growth import Growth, growth_of, read_growth
from services.ingest.terminology.cultures.organisms import organism_names
from services.ingest.terminology.table_writing import Meaning
from tests.support.hospital import terminology
from vocabulary import organisms


def growth_of_code(code):
    return next(filter(None, map(growth_of, terminology().lookup(records.SNOMED, code))), None)


def table():
    for line in (DERIVED / "snomed_organisms.tsv").read_text().splitlines():
        if line.startswith("organism:"):
            yield from line.split("\t")[3].split()


@pytest.mark.parametrize(
    ("code", "growth"),
    [
        ("112283007", Growth("e-coli", "Escherichia coli")),
        ("91288006", Growth("other-gram-negative", "Acinetobacter baumannii")),
        ("73457008", Growth("other-gram-negative", "Proteus mirabilis")),
        ("113973008", Growth("gram-positive", "Staphylococcus saprophyticus")),
        ("60875001", Growth("gram-positive", "Staphylococcus epidermidis", is_commensal=True)),
        ("53326005", Growth("fungus", "Candida albicans")),
        ("87172008", Growth("unidentified", "Gram-negative rods")),
        ("264868006", Growth("no-growth")),
        ("75966005", None),
    ],
)
def test_a_code_gives_the_group_and_the_real_name(code, growth):
    assert growth_of_code(code) == growth


@pytest.mark.parametrize(
    ("name", "meaning"),
    [
        ("Carbapenem resistant Escherichia coli", Meaning(("organism:e-coli",), "Escherichia coli")),
        ("Campylobacter coli", Meaning(("organism:other-gram-negative",), "Campylobacter coli")),
        ("Mycoplasma species, not Mycoplasma pneumoniae", Meaning(("organism:unidentified",), "Mycoplasma")),
        ("Toxigenic Corynebacterium", Meaning(("organism:gram-positive",), "Toxigenic Corynebacterium")),
        ("Measles virus genotype A", Meaning(("virus",), "Measles virus")),
        ("Trichinella spiralis", None),
        ("Miniature schnauzer", None),
    ],
)
def test_the_rules_sort_an_organism_by_its_name(name, meaning):
    assert organisms.meaning_of(name, organism_names()) == meaning


def test_the_name_of_each_code_reads_as_that_codes_group():
    grown = {growth_of_code(code) for code in table()}

    assert len(grown) > 300
    assert [growth for growth in grown if read_growth(terminology(), growth.name) != [growth]] == []


def test_the_rules_take_a_release_in_the_publishers_layout(tmp_path):
    rows = [
        ("active", "conceptId", "typeId", "term"),
        ("1", "56415008", "900000000000003001", "Klebsiella pneumoniae (organism)"),
        ("1", "56415008", "900000000000013009", "Friedlander's bacillus"),
        ("0", "40886007", "900000000000003001", "Klebsiella oxytoca (organism)"),
    ]
    (tmp_path / "sct2_Description_Snapshot-en_INT_20260101.txt").write_text("\r\n".join(map("\t".join, rows)))

    assert organisms.read_names(tmp_path) == {"56415008": "Klebsiella pneumoniae (organism)"}


def test_the_committed_tables_are_what_the_rules_give(corpus, tmp_path):
    organisms.derive(organisms.read_names(corpus / "vocabulary" / "snomed_gps.csv.gz"), tmp_path)

    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        name: (DERIVED / name).read_text() for name in ("snomed_organisms.tsv", "species.txt")
    }


@pytest.fixture
def whonet(corpus):
    """WHONET's organisms of the kinds that have a group, each with the groups that agree with its kind."""
    groups = {"+": {"gram-positive"}, "-": {"e-coli", "other-gram-negative"}, "f": {"fungus"}}
    with gzip.open(corpus / "vocabulary" / "whonet_organisms.csv.gz", "rt", encoding="utf-8") as lines:
        rows = list(csv.DictReader(lines))
    return [(row, groups[row["ORGANISM_TYPE"]]) for row in rows if row["ORGANISM_TYPE"] in groups]


def test_whonet_agrees_on_the_group_of_each_code(whonet):
    shared = [(row, grown, groups) for row, groups in whonet if (grown := growth_of_code(row["SCT_CODE"]))]

    assert len(shared) > 300
    assert [row["ORGANISM"] for row, grown, groups in shared if grown.group not in {*groups, "unidentified"}] == []


def test_whonet_agrees_on_the_group_of_each_genus(whonet):
    ours = organism_names().groups
    shared = [(row["GENUS"], groups) for row, groups in whonet if row["GENUS"] in ours]

    assert len({genus for genus, _ in shared}) > 120
    assert {genus for genus, groups in shared if ours[genus] not in {*groups, "unidentified"}} == set()
