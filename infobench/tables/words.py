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
names_plainly = _test(rf"id|{_SAMPLE}|{_FEATURE}")
names_features = _test(
    rf"#? ?(.*[ _.-])?{_FEATURE}{_SUFFIX}|target_id"
    rf"|(organism|species|genus|phylum|lineage|pathway|word|term|token){_SUFFIX}"
)
names_row_numbers = _test(r"|index|unnamed: 0")
names_annotation = _test(r"taxonomy|consensus ?lineage|numotus|(.*[ _.-]|#?sample)?id")
names_total = _test(
    r"(grand |row |column )?(total|sum)s?(:|[ _.-].*)?|.*[ _.-](total|sum)s?|(?-i:All)"
)
names_depth = _test(
    r"(.*[ _.-])?(total|sum|depth)s?([ _.-].*)?|(n_?|num_?)?reads|library[ _.-]?size"
    r"|(electorate|electors|registered|eligible|population|turnout|ballots|valid)([ _.-].*)?"
)
names_margin = _test(r"(.*[ _.-])?(diff(erence)?|margin|majority|lead)([ _.-].*)?")
names_fraction = _test(
    r".*%.*|per[ _.-].*|(.*[ _.-])?(pct|perc(ent(age)?)?|share|frac(tion)?|prop(ortion)?|rate"
    r"|turnout|lat(itude)?|lon(g|gitude)?|lng)([ _.-].*)?"
)
names_taxonomy = _test(r"taxonomy|taxon|(consensus ?)?lineage|phylum|genus")
names_measure = _test(
    r"(.*[ _.-])?(length|len)|((gene|seq(uence)?|contig|chrom|otu)[ _.-]?)?(start|end|size)"
    r"|chr|gc([ _.-].*)?|confidence|(ncbi[ _.-]?)?tax(on|onomy)?[ _.-]?id"
)
names_count = _test(r"(.*[ _.-])?(counts?|n|value|abundance|freq(uency)?|reads)|(candidate)?votes")

# A column of numbers that may be no feature. Loose names are also words of a text.
names_year = _test(r"(.*[ _.-])?(year|yr|jahr|ann[eé]e|año)|year[ _.-].*")
names_code_loosely = _test(
    r"month|week|day|date|time|visit|plot|station|block|lane|plate|run|well|code|number"
    rf"|{_SAMPLE}|label|index|group|cluster|class|key|.*[ _.-]num"
    r"|precinct|ward|district|tract|zone|region|county|state"
)
names_factor = _test("rep")  # a replicate's small number, or a party's votes
names_code_plainly = _test(
    rf"(?!.*[ _]of[ _]).*[ _.-](code|nr|number|index|key)|.*(fips|geoid|tax[ _.-]?id|zipcode)"
    rf"(.?code)?|(?-i:.*[a-z](ID|Id|Code|No|Nr))|({_SAMPLE}|plot|station)[ _.-]?(id|no\.?|number)"
    r"|id[ _.-].*|.*[ _.-]id|postcode|zip|idx|unnamed: [0-9]+|nr\.?|no\.|#"
    r"|replicate|batch|time ?point"
)

is_word = re.compile(r"[^\W\d_A-Z]{2,}(['’-][^\W\d_]+)?").fullmatch
is_function_word = re.compile(r"the|of|and|to|that|with|for|this|which|was|from|have").fullmatch

# Numbered samples, sequencing runs, files of reads and cells' barcodes.
is_sample = _test(
    r"sample[ _.-]?([0-9].*|[a-z])|([sed]r[rsx]|gsm|sam[ned][a-z]?)[0-9]{5,}.*"
    r"|.*\.(bam|fastq|fq)(\.gz)?|[acgt]{14,16}[-.][0-9]+"
)
# Sequences, lineages, numbered OTUs, genes' accessions, QIIME's digests and mutation types.
is_feature = _test(
    r"[acgtn]{30,}|[a-z](_[0-9]+)?__.*|(z?otu|asv|esv|denovo)[ _.-]?[0-9]+(\W.*)?"
    r"|ens[a-z]*[gt][0-9]{6,}.*|uniref[0-9]+_.*|[0-9a-f]{32}|[acgt]\[[acgt]>[acgt]\][acgt]"
)
# These stand among names of other kinds, so a name that differs from them is no evidence.
is_accession = _test(
    r"(gene[ _.-]?[0-9]+|k[0-9]{5}|go:[0-9]{7}|ec:[0-9.-]+|pf[0-9]{5}|cog[0-9]{4}"
    r"|(fbgn|wbgene)[0-9]+|at[1-5]g[0-9]{5}|.*pwy0?-[0-9]+)(\W.*)?"
)
is_remainder = _test(r"(un(assign|classifi|identifi|mapp)ed|unknown|others?|remainder|_+)(\W.*)?")
is_missing = _test(r"|#?n/?a|nan|null|none|n\.?d\.?|[-+]?inf(inity)?|[-–.?#]+|#.*[!?]")
is_sheet_error = _test(r"#(n/a|getting_data|[a-z/0]+[!?])")
has_leading_zero = _test(r"0[0-9]+")
