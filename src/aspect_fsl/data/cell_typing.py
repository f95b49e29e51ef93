"""From cells to an Arrow table of what they may mean.

Values that differ only in their digits, zeros apart, have the same *shape*: $1,234.50 has $1,111.10.
The parser reads a shape once, and its values are then converted together.
"""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aspect_fsl.data.arrow import as_bytes, as_numpy, from_numbers, from_texts, translated
from aspect_fsl.data.cells import BETWEEN, marked_values
from aspect_fsl.data.dates import IN_UTC, OWN_CLOCK, as_date
from aspect_fsl.data.numbers import FLOAT_DIGITS, SHAPE, as_number
from aspect_fsl.data.quantities import LIST, MISSING, MISSING_WORDS, NUMBER, TEXT, Form, Quantity
from aspect_fsl.model.spelling import fold

NO_KEY = complex(math.nan)
AS_TEXT, AS_MISSING = [Quantity(NO_KEY, Form(TEXT))], [Quantity(NO_KEY, Form(MISSING))]
# Longer text is no number or date.
LONGEST = 64
# Fewer values of a shape are quicker to read one by one.
FEWEST_TOGETHER = 16
# `fold` does nothing to such text but lower its ASCII letters.
PLAIN = re.compile("^[!-~à-ÿ€£¥₹]+( [!-~à-ÿ€£¥₹]+)*$")
DIGIT, POWER = re.compile(r"\d"), re.compile(r"\d *e[-+]?\d|\.e", re.IGNORECASE)
ISO = re.compile(r"(1[01]{3}-..-..(?:[ T]..:..(?::..(?:\.[01]{1,6})?)?)?)(Z|[-+]..:..)?")
MICROSECONDS_A_DAY, DAY_OF_1970 = 86_400_000_000, 719_163


def quantities_of(value: str) -> list[Quantity]:
    if len(value) <= LONGEST and DIGIT.search(value):
        return as_number(value) or as_date(value) or AS_TEXT
    return AS_MISSING if len(value) <= LONGEST and value.casefold() in MISSING_WORDS else AS_TEXT


def typed(
    cells: list[str], first: int, multiple: bool, number_of: Callable[[Form], int]
) -> pa.RecordBatch:
    """A row for each meaning of each value, and one for the whole text of each list.

    It has the place of its `cell`, counted from `first`, the folded `text`, the number of its `form`,
    and the two floats of its key as `major` and `minor`.
    """
    values = whole = from_texts(cells)
    places = np.arange(first, first + len(cells), dtype=np.int32)
    is_list = pc.match_substring(whole, BETWEEN)
    if not (multiple or is_list.true_count):
        return _rows(values, places, number_of)
    if multiple:
        values = from_texts([BETWEEN.join(marked_values(each, True)) for each in cells])
    parted = pc.split_pattern(values, BETWEEN)
    own = _rows(parted.values, places[as_numpy(pc.list_parent_indices(parted))], number_of)
    texts = pc.replace_substring(whole.filter(is_list), "\n", " ")
    keys, forms = np.full(len(texts), NO_KEY), np.full(len(texts), number_of(Form(LIST)), np.int32)
    lists = _batch(places[as_numpy(is_list)], _folded(texts, _is_plain(texts)), keys, forms)
    return pa.concat_batches([own, lists])


def _batch(
    cells: np.ndarray, texts: pa.Array, keys: np.ndarray, forms: np.ndarray
) -> pa.RecordBatch:
    # Adding zero turns -0.0 into 0.0, which Arrow would look up as another number.
    numbers = map(from_numbers, (cells, forms, keys.real + 0.0, keys.imag))
    return pa.RecordBatch.from_arrays([texts, *numbers], ["text", "cell", "form", "major", "minor"])


def _is_plain(texts: pa.Array) -> pa.Array:
    return pc.match_substring_regex(pc.ascii_trim_whitespace(texts), PLAIN.pattern)


def _folded(texts: pa.Array, is_plain: pa.Array) -> pa.Array:
    lower, is_other = pc.ascii_lower(pc.ascii_trim_whitespace(texts)), pc.invert(is_plain)
    others = from_texts(list(map(fold, texts.filter(is_other).to_pylist())))
    return pc.replace_with_mask(lower, is_other, others) if len(others) else lower


def _rows(values: pa.Array, cells: np.ndarray, number_of: Callable[[Form], int]) -> pa.RecordBatch:
    """In the order of the values, which keeps a pass over them in the processor's cache."""
    shapes = translated(values, SHAPE).dictionary_encode()
    found = list(_meanings(values, shapes, number_of))
    counts = np.zeros(len(values), np.int32)
    for places, nth, _, _ in found:
        counts[places] = nth + 1
    ends = counts.cumsum()
    keys, forms = np.empty(counts.sum(), complex), np.empty(counts.sum(), np.int32)
    for places, nth, key, form in found:
        rows = ends[places] - 1 - nth
        keys[rows], forms[rows] = key, form
    texts = _folded(values, _is_plain(shapes.dictionary).take(shapes.indices))
    each = np.arange(len(values)).repeat(counts)
    return _batch(cells[each], texts.take(from_numbers(each)), keys, forms)


def _meanings(
    values: pa.Array, shapes: pa.DictionaryArray, number_of: Callable[[Form], int]
) -> Iterator[tuple]:
    """The places of some values, which of their meanings this is, their keys and their forms' numbers."""
    counts = np.bincount(as_numpy(shapes.indices))
    order, ends = as_numpy(pc.sort_indices(shapes.indices)).view(np.int64), counts.cumsum()
    is_left = as_numpy(pc.binary_length(values)) > 0
    for at in np.flatnonzero(counts >= FEWEST_TOGETHER).tolist():
        if shape := shapes.dictionary[at].as_py():
            places = order[ends[at] - counts[at] : ends[at]]
            for nth, (keys, form) in enumerate(_together(shape, values.take(from_numbers(places)))):
                is_left[places] = False
                yield places, nth, keys, number_of(form)
    left = np.flatnonzero(is_left)
    each = list(map(quantities_of, values.take(from_numbers(left)).to_pylist()))
    lengths = np.fromiter(map(len, each), int, len(each))
    for nth in range(lengths.max(initial=0)):
        own = [meanings[nth] for meanings in each if len(meanings) > nth]
        yield (
            left[lengths > nth],
            nth,
            [key for key, _ in own],
            [number_of(form) for _, form in own],
        )


def _together(shape: str, values: pa.Array) -> list[tuple[np.ndarray | complex, Form]]:
    """The keys of the values for each meaning of their shape, or nothing if each needs the parser."""
    meanings = quantities_of(shape)
    if meanings[0].form.kind in (TEXT, MISSING):
        return list(meanings)
    if meanings[0].form.kind == NUMBER:
        return _numbers(shape, values, meanings)
    # A day that there is not fails them all.
    with suppress(pa.ArrowInvalid):
        if iso := ISO.fullmatch(shape):
            return [(_moments(values, len(iso[2] or ""), form), form) for _, form in meanings]
    return []


def _numbers(
    shape: str, values: pa.Array, meanings: list[Quantity]
) -> list[tuple[np.ndarray | complex, Form]]:
    """Each is its digits over a power of ten. Both are exact as floats, so the quotient is the nearest."""
    digits = [at for at, byte in enumerate(shape.encode()) if byte in b"01"]
    is_simple = PLAIN.match(shape.strip()) and not POWER.search(shape) and "1" in shape
    if not is_simple or len(digits) > FLOAT_DIGITS:
        return []
    written, whole = as_bytes(values), np.zeros(len(values), np.int64)
    for at in digits:
        whole = 10 * whole + (written[:, at] - ord("0"))
    own = int(re.sub("[^01]", "", shape))
    powers = (10 ** round(math.log10(own / abs(key.real))) for key, _ in meanings)
    return [
        (whole / math.copysign(power, key.real), form)
        for power, (key, form) in zip(powers, meanings, strict=True)
    ]


def _moments(values: pa.Array, zone_length: int, form: Form) -> np.ndarray:
    if form.unit == OWN_CLOCK:
        values = pc.utf8_slice_codeunits(values, 0, -zone_length)
    moments = values.cast(pa.timestamp("us", "UTC" if form.unit == IN_UTC else None))
    days, rest = np.divmod(as_numpy(moments.view(pa.int64())), MICROSECONDS_A_DAY)
    return days + DAY_OF_1970 + 1j * rest
