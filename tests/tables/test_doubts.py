"""Tables of no known format: refused where they have two readings, and only there."""

import re

import numpy as np
import pandas as pd
import pytest

import infobench as ib

RNG = np.random.default_rng(0)
COUNTS = pd.DataFrame(RNG.negative_binomial(1, 0.03, (9, 5)), list("pqrstuvwx"), list("abcde"))
SHARES = COUNTS.div(COUNTS.sum(axis=1), axis=0)


def same(table, expected=COUNTS):
    return np.array_equal(table, expected)


@pytest.mark.parametrize("place", [0, 1, 5])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("year", [2019, 2021, 2020] * 3),
        ("Year", [1790, 1861, 1945] * 3),
        ("county_fips", [1001, 1003, 41001, 6037, 56045, 9003, 2020, 4013, 4015]),
        ("ZipCode", [10001, 94110, 60601] * 3),
        ("TubeID", [17, 3, 88, 41, 9, 12, 5, 60, 33]),
        ("replicate", [1, 2, 3] * 3),
        ("plot", [1, 1, 1, 2, 2, 5, 5, 5, 7]),
        ("collected", [2004, 2019, 2011] * 3),
        ("tube", range(1, 10)),
        ("tube", [700412, 700398, 812455, 700001, 790312, 700777, 755000, 701234, 900100]),
        ("tube", [1012, 1003, 1007, 1001, 1015, 1004, 1009, 1002, 1011]),
        ("total_reads", COUNTS.sum(axis=1) * 2 + 5),
    ],
)
def test_a_column_that_may_be_no_feature(read, place, name, values):
    frame = COUNTS.copy()
    frame.insert(place, name, list(values))
    with pytest.raises(ValueError, match=f"'{name}' .* --drop {name} .* --keep {name} "):
        read(frame.to_csv())
    assert same(read(frame.to_csv(), drop=name))
    assert same(read(frame.to_csv(), drop=[place + 1]))
    assert same(read(frame.to_csv(), keep=name), frame)
    with pytest.raises(ValueError, match=f"the row '{name}'"):
        read(frame.T.to_csv(), transpose=True)
    assert same(read(frame.T.to_csv(), transpose=True, drop=name))


def test_numbers_beside_shares_or_beside_taxa(read):
    with pytest.raises(ValueError, match=r"'age' .* beside shares"):
        read(SHARES.assign(age=[31, 45, 31] * 3).to_csv())
    with pytest.raises(ValueError, match=r"'ph' .* not named as the features"):
        read(COUNTS.add_prefix("k__B;p__").assign(Unassigned=3, ph=6.5).to_csv())


@pytest.mark.parametrize("ids", [[407, 112, 263], [101, 102, 103]])
def test_a_first_column_that_may_be_the_labels(read, ids):
    text = COUNTS[:3].clip(upper=50).set_axis(ids).to_csv(index_label="pond")
    with pytest.raises(ValueError, match="pass --labels"):
        read(text)
    assert read(text, labels=True).shape == (3, 5) and read(text, labels=False).shape == (3, 6)


def test_leading_zeros_make_a_code(read):
    with pytest.raises(ValueError, match=r"leading zeros.*--drop area"):
        read(COUNTS.assign(area=["07", "31", "12"] * 3).to_csv())


def test_a_genes_length_is_no_sample(read):
    with pytest.raises(ValueError, match="--drop Length"):
        read(COUNTS.T.assign(Length=[12, 80, 10, 33, 7]).to_csv(), transpose=True)


def test_mending_one_doubt_leaves_the_next(read):
    text = "".join(
        f"{i}\t{i}\t" + "\t".join(map(str, r)) + "\n" for i, r in enumerate(SHARES.values)
    )
    for options in ({}, {"labels": True}, {"label_column": 1}, {"drop": 1}):
        with pytest.raises(ValueError, match="--drop"):
            read(text, **options)
    assert same(read(text, label_column=0, drop=1), SHARES)


def test_text_within_the_numbers_names_all_that_it_cuts_off(read):
    frame = pd.concat([COUNTS[[]].assign(age=33, sex="f"), COUNTS], axis=1)
    with pytest.raises(ValueError, match="--drop age --drop sex"):
        read(frame.to_csv())
    assert same(read(frame.to_csv(), drop=["age", "sex"]))


@pytest.mark.parametrize("place", [0, 2, 5])
@pytest.mark.parametrize("frame", [COUNTS, SHARES * 7.3 + 0.1], ids=["counts", "floats"])
def test_a_column_of_exact_sums_is_left_out_whatever_its_name(read, place, frame):
    summed = frame.copy()
    summed.insert(place, "all", frame.sum(axis=1))
    table = read(summed.to_csv())
    assert same(table, frame) and table.attrs["notes"] == ["left out the column of totals 'all'"]
    assert same(read(summed.to_csv(), keep="all"), summed)
    assert same(read(summed.T.to_csv(), transpose=True), frame)
    summed.loc["x", "all"] += 1
    assert same(read(summed.to_csv()), summed)


@pytest.mark.parametrize("corner", ["x", None])
@pytest.mark.parametrize(
    "ids", [[700412, 700398, 700455, 700101, 700877], [407, 212, 263, 905, 330], [0, 1, 2, 3, 4]]
)
def test_a_first_row_that_may_be_ids(read, corner, ids):
    text = COUNTS.set_axis(ids, axis=1).to_csv(index=bool(corner), index_label=corner)
    with pytest.raises(ValueError, match="--header or --no-header"):
        read(text)
    assert same(read(text, header=True)) and len(read(text, header=False)) == 10


def test_a_heading_unlike_the_labels_below_it(read):
    with pytest.raises(ValueError, match="--header"):
        read("strain,7,31,12\nf1,12,0,70\nf2,3,40,9\n")
    assert list(read("strain,7,31\nf1,12,0\nf2,3,40\n", label_column="strain")) == ["7", "31"]


def test_a_short_header_over_numbers(read):
    text = "oak\tash\n407\t12\t3\n112\t0\t40\n"
    assert read(text).to_dict("list") == {"oak": [12, 0], "ash": [3, 40]}
    with pytest.raises(ValueError, match="may be a title"):
        read(text.replace("\t", " "))
    assert read(text.replace("\t", " "), header=True).equals(read(text))
    assert read(text.replace("\t", " "), header=False).shape == (2, 3)


def test_labels_that_are_repeated_numbers(read):
    text = "name,cat,dog,eel\n0,4,1,9\n2,0,3,3\n0,5,5,1\n"
    with pytest.raises(ValueError, match=r"numbers that repeat.*--label-column name.*--keep name"):
        read(text)
    assert read(text, keep="name").shape == (3, 4)
    assert list(read(text, label_column="name").index) == ["0", "2", "0"]


@pytest.mark.parametrize(
    "frame",
    [
        SHARES.T,
        SHARES.T.mul(100).round(2),
        SHARES.T * 1e6,
        pd.DataFrame(RNG.multinomial(500, [0.2] * 5, 9).T),
        COUNTS.add_prefix("ACGT" * 10).rename(columns=lambda x: x[:-1] + "A" * ord(x[-1])).T,
        COUNTS.set_axis([f"OTU_{j}" for j in range(5)], axis=1).T,
        COUNTS.add_prefix("d__Bacteria;p__").T,
        COUNTS.T.rename_axis("gene_id"),
        COUNTS.T.assign(taxonomy="Bacteria"),
    ],
)
def test_a_table_whose_columns_are_the_distributions(read, frame):
    with pytest.raises(ValueError, match="--transpose"):
        read(frame.to_csv())
    numbers = frame.select_dtypes("number")
    assert same(read(frame.to_csv(), transpose=True), numbers.T)
    assert same(read(frame.to_csv(), transpose=False), numbers)


def test_an_array_whose_columns_are_the_distributions(tmp_path):
    np.save(tmp_path / "a.npy", SHARES.T)
    with pytest.raises(ValueError, match="each column sums to 1"):
        ib.read_table(tmp_path / "a.npy")
    assert same(ib.read_table(tmp_path / "a.npy", transpose=True, drop=0), SHARES[1:])


LONG = COUNTS.stack().rename_axis(["sample", "taxon"]).rename("count").reset_index()
NUMBERED = LONG.assign(sample=LONG.index // 5 + 11, taxon=LONG.index % 5 * 3)


@pytest.mark.parametrize(
    "text",
    [
        LONG.to_csv(index=False),
        LONG.to_csv(),
        LONG.to_csv(index=False, header=False),
        LONG.assign(taxon=NUMBERED["taxon"]).to_csv(index=False),
        NUMBERED.to_csv(index=False),
        NUMBERED.to_csv(index=False, header=False, sep=" "),
    ],
    ids=range(6),
)
def test_long_form(read, text):
    with pytest.raises(ValueError, match="--long"):
        read(text)
    assert same(read(text, long=True))


def test_long_form_in_other_shapes(read, tmp_path):
    present = LONG[LONG["count"] > 20]
    table = read(present.to_csv(index=False), long=True)
    assert table.loc[COUNTS.index, COUNTS.columns].equals(COUNTS.where(COUNTS > 20, 0.0) * 1.0)
    twice = read(pd.concat([LONG, LONG]).to_csv(index=False), long=True)
    assert same(twice, 2 * COUNTS) and "added up 45 repeated lines" in twice.attrs["notes"]
    turned = LONG[["taxon", "sample", "count"]].assign(site="a").to_csv(index=False)
    with pytest.raises(ValueError, match=r"has 4: .* --drop"):
        read(turned, long=True)
    with pytest.raises(ValueError, match="--label-column sample"):
        read(turned, long=True, drop="site")
    assert same(read(turned, long=True, drop="site", label_column="sample"))
    LONG.to_parquet(tmp_path / "a.parquet")
    np.save(tmp_path / "a.npy", NUMBERED)
    for name in ("a.parquet", "a.npy"):
        assert same(ib.read_table(tmp_path / name, long=True))


def test_a_row_that_is_commented_out(read):
    text = COUNTS.to_csv() + "# y,1,2,3,4,5\n"
    assert same(read(text)) and read(text).attrs["notes"] == ["left out the comment '# y'"]
    with pytest.raises(ValueError, match="--drop '#y'"):
        read(text.replace("# ", "#"))
    assert same(read(text.replace("# ", "#"), drop="#y")) and len(read(text, keep="# y")) == 10


def test_a_name_and_a_position_that_differ(read):
    text = COUNTS.set_axis(range(5), axis=1).to_csv()
    for given in ("1", 1):
        with pytest.raises(ValueError, match="position:1 or position:2"):
            read(text, drop=given)
    assert list(read(text, drop="position:1")) == list("1234")
    assert list(read(text, drop="name:1")) == list("0234")
    assert list(read("0,1,2\n5,6,7\n9,1,1\n", header=True, drop=1)) == ["0", "2"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drop": "z"}, "no column or row 'z'"),
        ({"keep": 6}, "no column or row '6'"),
        ({"label_column": "z"}, "no column 'z', but"),
        ({"drop": -1}, "position from 0"),
        ({"drop": "a", "keep": 1}, "both dropped and kept"),
        ({"drop": "a", "label_column": 1}, "both dropped and"),
        ({"drop": list("abcde")}, "no column of numbers"),
        ({"label_column": "a", "labels": False}, "contradict"),
    ],
)
def test_bad_references_are_refused(read, options, message):
    with pytest.raises(ValueError, match=message):
        read(COUNTS.to_csv(), **options)


def test_another_label_column_displaces_the_row_numbers(read):
    text = COUNTS.assign(code=range(50, 59)).reset_index(drop=True).to_csv()
    table = read(text, label_column="code")
    assert same(table) and table.index[0] == "50"


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("read", ["cell by cell"], indirect=True)
def test_word_counts_need_no_option(read, seed):
    rng = np.random.default_rng(seed)
    vocabulary = rng.permutation(["year", "total", "the", "time", "number", "war", "sum", "peace"])
    counts = pd.DataFrame(rng.poisson(rng.gamma(1, 8, (12, 8))), columns=vocabulary)
    assert same(read(counts.add_prefix("speech ", axis=0).to_csv()), counts)
    assert same(
        read(counts.rename(columns={vocabulary[0]: "year", "year": "of"}).to_csv(index=False)),
        counts,
    )


VOTES = pd.DataFrame(
    RNG.multinomial(RNG.integers(900, 90_000, 30), RNG.dirichlet([9, 7, 1], 30)),
    [f"county {i}" for i in range(30)],
    ["dem", "rep", "other"],
)
CAST = VOTES.sum(axis=1)


def advice(read, text):
    """The columns that a refusal would have dropped."""
    with pytest.raises(ValueError, match="--drop") as refusal:
        read(text)
    return re.findall(r"--drop (\w+)", str(refusal.value))


def test_rep_is_a_party_unless_it_numbers_replicates(read):
    assert same(read(VOTES.to_csv()), VOTES) and same(read(VOTES.to_csv(index=False)), VOTES)
    assert advice(read, COUNTS.assign(rep=[1, 2, 3, 1, 2, 1, 2, 3, 4]).to_csv()) == ["rep"]


@pytest.mark.parametrize(
    "extra",
    [
        {
            "total_votes": CAST + 7,
            "diff": VOTES["rep"] - VOTES["dem"],
            "per_dem": VOTES["dem"] / CAST,
            "per_rep": VOTES["rep"] / CAST,
            "per_point_diff": (VOTES["rep"] - VOTES["dem"]) / CAST,
        },
        {"electorate": CAST * 3 // 2, "valid_votes": CAST},
        {"majority": abs(VOTES["rep"] - VOTES["dem"])},
        (100 * VOTES.div(CAST, axis=0)).round(1).add_suffix("_pct"),
        {"lat": RNG.uniform(30, 40, 30), "lon": RNG.uniform(3, 9, 30)},
        {"ward": [*range(1, 8), 1, *range(1, 23)]},
        {"precinct": RNG.choice(range(1, 200), 30, replace=False)},
    ],
    ids=lambda extra: next(iter(extra)),
)
def test_one_refusal_names_all_that_stands_beside_the_votes(read, extra):
    frame = VOTES.assign(**extra)
    assert advice(read, frame.to_csv()) == list(extra)
    assert same(read(frame.to_csv(), drop=list(extra)), VOTES)
    assert same(read(frame.to_csv(), keep=list(extra)), frame)


def test_votes_in_long_form_beside_their_total(read):
    long = VOTES.stack().rename_axis(["county", "party"]).rename("votes").reset_index()
    text = long.assign(total=CAST.repeat(3).to_numpy()).to_csv(index=False)
    with pytest.raises(ValueError, match="--long"):
        read(text)
    assert same(read(text, long=True, drop="total"), VOTES)


def test_one_year_beside_rows_of_one_depth(read):
    rarefied = pd.DataFrame(RNG.multinomial(100, [0.2] * 5, 9), COUNTS.index, COUNTS.columns)
    assert advice(read, rarefied.assign(year=2020).to_csv()) == ["year"]


def test_pandas_margins_are_left_out(read):
    frame = COUNTS.assign(All=COUNTS.sum(axis=1))
    frame.loc["All"] = frame.sum()
    assert same(read(frame.to_csv()))


WORDS = pd.DataFrame(
    [[12, 30, 4, 9, 51, 7], [40, 8, 0, 22, 13, 5], [7, 61, 9, 3, 30, 2], [25, 17, 3, 0, 44, 9]],
    columns=["first", "war", "peace", "people", "law", "nation"],
)


@pytest.mark.parametrize("word", ["name", "label", "index"])
@pytest.mark.parametrize(
    "frame", [WORDS, WORDS.iloc[:, :3], WORDS.div(WORDS.sum(axis=1), axis=0)], ids=range(3)
)
def test_a_first_word_that_is_also_a_heading(read, word, frame):
    text = frame.rename(columns={"first": word}).to_csv(index=False)
    with pytest.raises(ValueError, match=f"--label-column {word} .* --keep {word} "):
        read(text)
    assert same(read(text, keep=word), frame)
    assert same(read(text, label_column=word), frame.iloc[:, 1:])
    for ids in ([2, 0, 3, 1], [5, 8, 13, 40], [9004, 7113, 8020, 9950]):
        text = frame.assign(first=ids).rename(columns={"first": word}).to_csv(index=False)
        assert same(read(text), frame.iloc[:, 1:])


@pytest.mark.parametrize("word", ["time", "code", "day", "number", "batch"])
def test_a_first_word_that_is_also_a_codes_name(read, word):
    frame = WORDS.rename(columns={"first": word})
    assert same(read(frame.to_csv(index=False)), WORDS)
    for ids in ([5, 8, 13, 40], [904, 713, 820, 995]):
        assert advice(read, frame.assign(**{word: ids}).to_csv(index=False)) == [word]


@pytest.mark.parametrize(
    ("samples", "features"), [("sample{}", "x{}"), ("SRR40112{}", "x{}"), ("x{}", "K0013{}")]
)
def test_names_show_that_samples_are_in_columns(read, samples, features):
    frame = pd.DataFrame(COUNTS.values).rename(index=samples.format, columns=features.format)
    with pytest.raises(ValueError, match="--transpose"):
        read(frame.T.to_csv())
    assert same(read(frame.to_csv())) and same(read(frame.T.to_csv(), transpose=True))


def test_measurements_labelled_by_species_need_no_option(read):
    sizes = pd.DataFrame(RNG.uniform(1, 8, (40, 3)), ["oak", "ash"] * 20, list("abc"))
    assert same(read(sizes.to_csv(index_label="species")), sizes)


def test_a_sample_may_be_named_for_the_end_of_a_trial(read):
    assert same(read(COUNTS.rename({"x": "diet_end"}).T.to_csv(), transpose=True))


def test_pathways_are_not_all_named_alike(read):
    pathways = COUNTS.set_axis(["TCA", "PWY-101", "PWY-5100", "PWY0-42", "VALSYN-PWY"], axis=1)
    assert same(read(pathways.to_csv())) and same(read(pathways.T.to_csv(), transpose=True))
