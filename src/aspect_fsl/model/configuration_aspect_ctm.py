"""The configuration of an aspect-based model."""

from copy import deepcopy
from pathlib import Path
from typing import Any

from huggingface_hub.dataclasses import strict
from transformers import PreTrainedConfig

from .errors import InputError, check_format_version
from .evidence import EVIDENCE
from .saving import refuse_foreign
from .towers import describe, has_text, is_tower
from .traversals import Traversal, plug_in_module, traversal_for, traversal_named
from .views import MAX_VIEWS

# Version 2 adds towers, 3 squeezing, 4 the reader of blocks, and 5 taught aspects and backbones that
# are only named. A model is written in the first version that holds it.
FORMAT_VERSION = 5
CHOICES = {
    "stages": ("all", "last"),
    "pooling": ("detailed", "moments", "mean", "none"),
}


@strict
class AspectCTMConfig(PreTrainedConfig):
    """
    Args:
        backbone: A timm model's name, a SigLIP, CLIP or DINOv2 checkpoint, `cnn4` for the thesis's
            4-layer CNN, or `cnn6`.
        tower: The name, revision and vision config of a checkpoint of transformers. It is the
            backbone, or else is joined with it to give each picture's meaning.
        backbone_size: The side that a joined backbone sees pictures at.
        squeezed: Whether a joined tower sees the picture squeezed to fill its square, as it was trained.
            The backbone still sees its proportions.
        vocabulary: For each aspect known in words, the fields of an `Entry`.
        reader_traversal: What weighs the blocks: `evidence`, or a name given to `register_traversal`.
            With none, plain similarity and examples go by the mask alone.
        reader_module: Where such a traversal was defined.
        blend: With one, the weights of the masked distance and of the blocks'. Training fits them.
        reads_meaning: Whether the head also takes a joined tower's meaning. Training turns it on.
        traversal: What turns examples into a mask: `spread`, `deepset`, the thesis's `ctm`, or
            a name given to `register_traversal`.
        traversal_module: Where such a traversal was defined, to tell the reader what to import.
        pooling: What of each feature map goes into an MLP: its `mean`; its `moments`, mean and
            deviation; or, `detailed`, those with the means of its quadrants and a colour histogram.
            `none` hands the last map to the traversal as it is. The traversal sets the default.
        stages: Which of the backbone's stages are pooled, `all` or `last`.
        hidden_size: The width of that MLP; 0 makes it one linear layer.
        embedding_dim: The size of its output.
        spare_dim: How many of those dimensions, the last, `spread` keeps for what is no trained aspect.
        dropout: The share of pooled features dropped in training.
        output_dim: The number of channels that `ctm` and `deepset` mask.
        num_members: The N of `ctm`: how many examples it takes.
        image_size: The side of the square that pictures are fitted into.
        image_mean: The mean of each channel, from 0 to 1, subtracted from the pixels.
        image_std: The deviation of each channel, by which they are divided.
        background: The colour behind transparency and round a picture that is not square.
        views: Outside training, average the features of so many slightly moved copies of a picture.
        normalize_distance: Whether, outside training, masked embeddings are scaled to length 1.
        alignment_weight: How much of the weight-free term is added to the masked distance.
            Embeddings then carry the features that it reads.
        aspect_spreads: For each aspect known by name, how far apart its examples typically lie.
        temperature: Logits are negative distances divided by this.
        published: The id and revision of each backbone whose weights are fetched, and not stored. Unless
            it is None, saving leaves out all that it can.
        taught: The names of the aspects that the model was taught.
        shipped_vocabulary: Whether the package adds the default model's aspects to the stored ones.
        provenance: What the model was trained on and how. Training writes it.
        num_seen_images: How many hashes of training images and questions are kept, to leave out of tests.
    """

    model_type = "aspect-ctm"

    backbone: str = "resnet18.a1_in1k"
    tower: dict[str, Any] | None = None
    backbone_size: int | None = None
    squeezed: bool = False
    vocabulary: dict[str, dict[str, Any]] | None = None
    reader_traversal: str | None = None
    reader_module: str | None = None
    blend: list[float] | tuple[float, ...] = (0.0, 1.0)
    reads_meaning: bool = False
    traversal: str = "spread"
    traversal_module: str | None = None
    pooling: str | None = None
    stages: str | None = None
    hidden_size: int = 256
    embedding_dim: int = 64
    spare_dim: int = 0
    dropout: float | int = 0.2
    output_dim: int = 16
    num_members: int = 6
    image_size: int = 224
    image_mean: list[float] | tuple[float, ...] = (0.485, 0.456, 0.406)
    image_std: list[float] | tuple[float, ...] = (0.229, 0.224, 0.225)
    background: list[int] | tuple[int, ...] = (255, 255, 255)
    views: int = 1
    normalize_distance: bool = False
    alignment_weight: float | int = 0.0
    aspect_spreads: dict[str, float] | None = None
    temperature: float | int = 1.0
    published: dict[str, dict[str, str]] | None = None
    taught: list[str] | None = None
    shipped_vocabulary: bool = False
    provenance: dict[str, Any] | None = None
    num_seen_images: int = 0
    format_version: int = 1

    def __post_init__(self, **kwargs: Any) -> None:
        if is_tower(self.backbone) and not self.tower:
            self.tower = describe(self.backbone)
        self.update_version()
        if self.reader_traversal not in (None, EVIDENCE):
            self.reader_module = plug_in_module(
                traversal_named(self.reader_traversal, self.reader_module)
            )
        if self.squeezed and not self.joined:
            raise InputError("Only a joined tower can be squeezed; give a tower too.")
        self.traversal_module = plug_in_module(self.traversal_class)
        self.pooling = self.pooling or self.traversal_class.default_pooling
        self.stages = self.stages or ("last" if self.pooling == "none" else "all")
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"Unknown {name} {value!r}; choose from {', '.join(choices)}.")
        if self.pooling == "none" and self.stages != "last":
            raise InputError(
                "Maps of different sizes cannot be joined unpooled; use stages 'last'."
            )
        if self.pooling == "none" and self.alignment_weight:
            raise InputError("The weight-free term reads pooled features; choose another pooling.")
        if not 0 <= self.spare_dim < (self.embedding_dim if self.can_spare else 1):
            raise InputError("spare_dim needs spread, pooled features and a larger embedding_dim.")
        if not 16 <= self.image_size <= 1024:
            raise InputError(f"The image size must be from 16 to 1024, not {self.image_size}.")
        if not 1 <= self.views <= MAX_VIEWS:
            raise InputError(
                f"The number of views must be from 1 to {MAX_VIEWS}, not {self.views}."
            )
        super().__post_init__(**kwargs)

    def update_version(self) -> None:
        needs = [
            True,
            self.tower,
            self.squeezed,
            self.reader_traversal,
            self.published or self.taught,
        ]
        self.format_version = max(number for number, each in enumerate(needs, 1) if each)

    @property
    def traversal_class(self) -> type[Traversal]:
        return traversal_for(self)

    @property
    def joined(self) -> bool:
        return self.tower is not None and self.tower["name"] != self.backbone

    @property
    def knows_words(self) -> bool:
        return self.tower is not None and has_text(self.tower) and self.pooling != "none"

    @property
    def has_meaning(self) -> bool:
        return self.knows_words or self.squeezed

    @property
    def has_regions(self) -> bool:
        """Only SigLIP pools its patches by attention, which can be kept to a box."""
        return self.squeezed and self.views == 1 and (self.tower or {})["type"] == "siglip"

    @property
    def can_spare(self) -> bool:
        return self.traversal == "spread" and self.pooling != "none"

    @property
    def fixed_members(self) -> int | None:
        """How many examples the model takes, unless it takes any number."""
        return self.num_members if self.traversal_class.fixed_members else None

    def without_paths(self) -> "AspectCTMConfig":
        """For others to see. Of a tower from a folder, only the folder's name is left."""
        config = deepcopy(self)
        if config.tower and not config.tower["revision"]:
            name = f"./{Path(config.tower['name']).name}"
            config.backbone = config.backbone if config.joined else name
            config.tower["name"] = name
        return config

    def save_pretrained(self, save_directory: Any, *args: Any, **kwargs: Any) -> None:
        refuse_foreign(save_directory, ["config.json"])
        super().save_pretrained(save_directory, *args, **kwargs)

    @classmethod
    def get_config_dict(cls, pretrained_model_name_or_path: Any, **kwargs: Any) -> Any:
        stored, rest = super().get_config_dict(pretrained_model_name_or_path, **kwargs)
        _check_version(stored, pretrained_model_name_or_path)
        return stored, rest

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        # The Auto classes read the file themselves and come in here.
        _check_version(config_dict, kwargs.get("name_or_path", ""))
        return super().from_dict(config_dict, **kwargs)


def _check_version(stored: dict[str, Any], name: object) -> None:
    found = stored.get("format_version", FORMAT_VERSION)
    check_format_version(found, FORMAT_VERSION, f"The checkpoint {name}".strip())
