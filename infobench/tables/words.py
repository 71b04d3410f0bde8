"""What the names in a table suggest. Each test takes a whole cell."""

import re
from collections.abc import Callable
from typing import Any


def _test(pattern: str) -> Callable[[str], Any]:
    return re.compile(pattern, re.I).fullmatch


_SUFFIX = r"s?[ _.-]?(id|name|no|number|symbol)?"
_SAMPLE = r"(sample|subject|patient|site|row|doc|document|item)"
_FEATURE = r"(feature|z?otu|asv|esv|tax(on|a|onomy)|gene|transcript|clade)"

names_samples = _test(rf"#? ?({_SAMPLE}|cell|barcode){_SUFFIX}")
names_labels = _test(
    rf"#? ?(({_SAMPLE}|{_FEATURE}){_SUFFIX}|(.*[ _.-])?(id|name|label)s?|index|unnamed: 0)"
)
names_features = _test(
    rf"#? ?(.*[ _.-])?{_FEATURE}{_SUFFIX}|(species|genus|phylum|lineage|pathway|word|term|token)"
    rf"{_SUFFIX}|target_id"
)
names_row_numbers = _test(r"|index|unnamed: 0")
names_annotation = _test(r"taxonomy|consensus ?lineage|numotus|(.*[ _.-]|#?sample)?id")
names_total = _test(r"(grand |row |column )?(total|sum)s?(:|[ _.-].*)?|.*[ _.-](total|sum)s?")
names_depth = _test(
    r"(.*[ _.-])?(total|sum|depth)s?([ _.-].*)?|(n_?|num_?)?reads|library[ _.-]?size"
)
names_taxonomy = _test(r"taxonomy|taxon|(consensus ?)?lineage|phylum|genus")
names_measure = _test(r"(.*[ _.-])?(length|len|start|end|chr|gc|confidence|size)")
names_count = _test(r"(.*[ _.-])?(counts?|n|value|abundance|freq(uency)?|reads)")

# A column of numbers that may be no feature. Names of the last kind are no words of a text.
names_year = _test(r"(.*[ _.-])?(year|yr|jahr|ann[eé]e|año)|year[ _.-].*")
names_code_loosely = _test(
    r"month|week|day|date|time|visit|plot|station|block|lane|plate|run|well|code|number"
    rf"|{_SAMPLE}|label|index|group|cluster|class|key|.*[ _.-]num"
)
names_code_plainly = _test(
    rf"(?!.*[ _]of[ _]).*[ _.-](code|nr|number|index|key)|.*(fips|geoid|tax[ _.-]?id|zipcode)"
    rf"(.?code)?|(?-i:.*[a-z](ID|Id|Code|No|Nr))|({_SAMPLE}|plot|station)[ _.-]?(id|no\.?|number)"
    r"|id[ _.-].*|.*[ _.-]id|postcode|zip|idx|unnamed: [0-9]+|nr\.?|no\.|#"
    r"|rep(licate)?|batch|time ?point"
)

# Sequences, lineages, numbered OTUs, genes' accessions, QIIME's digests and mutation types.
is_feature = _test(
    r"[acgtn]{30,}|[a-z](_[0-9]+)?__.*|(z?otu|asv|esv|denovo)[ _.-]?[0-9]+(\W.*)?"
    r"|ens[a-z]*[gt][0-9]{6,}.*|uniref[0-9]+_.*|[0-9a-f]{32}|[acgt]\[[acgt]>[acgt]\][acgt]"
)
is_remainder = _test(r"(un(assign|classifi|identifi|mapp)ed|unknown|others?|remainder|_+)(\W.*)?")
is_missing = _test(r"|#?n/?a|nan|null|none|n\.?d\.?|[-+]?inf(inity)?|[-–.?#]+|#.*[!?]")
is_sheet_error = _test(r"#(n/a|getting_data|[a-z/0]+[!?])")
has_leading_zero = _test(r"0[0-9]+")
