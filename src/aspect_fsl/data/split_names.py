"""The three splits, and what people call them."""

import re
from functools import lru_cache

from aspect_fsl.data.tasks import NONE
from aspect_fsl.model.spelling import fold

SPLITS = ("train", "validation", "test")
TRAIN, VALIDATION, TEST = range(3)
SPLIT_COLUMN = "split"
SPLIT_WORDS = {
    **dict.fromkeys(["train", "training", "trainval"], TRAIN),
    **dict.fromkeys(["validation", "validate", "valid", "val", "dev"], VALIDATION),
    **dict.fromkeys(["test", "testing", "tests", "eval", "evaluation", "holdout", "heldout"], TEST),
}
# Words that tell one folder of pictures from no other.
FILLER = "(data ?set|data|set|split|images?|imgs?|pictures|pics|photos|files)"
SPLIT_NAME = re.compile(rf"(.*?)\b({'|'.join(SPLIT_WORDS)})( ?val)?( ?{FILLER})*\b(.*)")


def words_of(name: str) -> str:
    """Only its letters count, so `seg_train`, `SegTrain` and `seg-train2017` are all `seg train`."""
    return " ".join(re.findall(r"[^\W\d_]+", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))))


def split_and_rest(name: str) -> tuple[int, str]:
    """The split that a name mentions, or `NONE`, and what else it says."""
    if not (found := SPLIT_NAME.fullmatch(re.sub(r"\b(h[oe]ld) out\b", r"\1out", words_of(name)))):
        return NONE, name
    rest = re.sub(rf"\b{FILLER}\b", "", f"{found[1]} {found[SPLIT_NAME.groups]}")
    return SPLIT_WORDS[found[2]], " ".join(rest.split())


def beside_split(name: str) -> str:
    """What else a name with a split says, as it is written: `Grade 2` of `Grade 2_train_images`."""
    parts = re.split(r"([\W_]+|(?<=[a-z])(?=[A-Z])|(?<=\d)(?=\D)|(?<=\D)(?=\d))", name)
    kept = [e for e in parts if split_named(e) == NONE and not re.fullmatch(FILLER, fold(e))]
    return re.sub(r"([ _.-])[ _.-]+", r"\1", "".join(kept)).strip(" _.-")


@lru_cache(maxsize=1024)
def split_named(name: str) -> int:
    """`NONE` unless the name says nothing else: a test tube is no split."""
    split, rest = split_and_rest(name)
    return NONE if rest else split
