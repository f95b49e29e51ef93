"""The aspect-based model: backbone, head, traversal and masked distance."""

import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, fields
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import PreTrainedModel
from transformers.utils import ModelOutput, cached_file

from .backbones import SMALL_CNNS, create_backbone, pretrained_weights, published_statistics
from .bundled import is_bundled
from .card import taught_card
from .checkpoint import complete, stored_form
from .configuration_aspect_ctm import AspectCTMConfig
from .errors import InputError, check_names
from .heads import create_head
from .image_processing_aspect_ctm import AspectCTMImageProcessor
from .predicting import Predictor
from .saving import ASPECTS, CARD, DATA_FILES, STAGING, move_checkpoint, refuse_foreign
from .task_forms import choose_examples
from .taught import TaughtAspect, as_bytes
from .towers import VisionTower, pixel_statistics, quietly
from .uploading import upload
from .views import views

# The arguments of `from_pretrained` that are needed to find the card too.
ORIGIN = ("revision", "token", "subfolder", "cache_dir", "local_files_only")


@dataclass
class AspectCTMOutput(ModelOutput):
    """
    Attributes:
        distances: The squared distance from the query to each candidate, (tasks, candidates).
        logits: Their negatives over the temperature; a softmax makes them scores.
        mask: What the embeddings were multiplied by, (tasks, D, H, W).
        points: The query and then the candidates, masked, (tasks, 1 + candidates, F).
    """

    distances: Tensor = None  # type: ignore[assignment]
    logits: Tensor = None  # type: ignore[assignment]
    mask: Tensor = None  # type: ignore[assignment]
    points: Tensor = None  # type: ignore[assignment]


@dataclass
class PicturesOutput(ModelOutput):
    """
    Attributes:
        pooler_output: As `encode` gives them, (pictures, length).
        logits: Of a taught model's values, (pictures, values). A stray's are all but even.
    """

    pooler_output: Tensor = None  # type: ignore[assignment]
    logits: Tensor | None = None


class AspectCTMModel(PreTrainedModel, Predictor):
    """Measures how alike pictures are in some respect: one that examples show, or one that it was taught."""

    config_class = AspectCTMConfig
    config: AspectCTMConfig
    main_input_name = "query_pixel_values"
    seen_images: Tensor
    # Whether it was loaded as one of the package's own models.
    bundled = False
    # Whether it was taught since it was loaded, and so needs a card of its own.
    _is_new = False

    def __init__(self, config: AspectCTMConfig) -> None:
        """Random weights throughout; `from_backbone` starts from pretrained ones."""
        super().__init__(config)
        self._origin: dict[str, Any] = {}
        size = config.backbone_size or config.image_size
        self.backbone = create_backbone(config.backbone, size, config.tower)
        self.tower = VisionTower(config.tower) if config.tower and config.joined else None
        meaning = (self.tower or self.backbone).channels[-1] * config.has_meaning
        self.head = create_head(config, self.backbone.channels, meaning)
        self._add_parts(self.head.layout)
        self.register_buffer("seen_images", torch.zeros(config.num_seen_images, dtype=torch.int64))
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        # Every layer keeps its own initialisation. Only buffers that no checkpoint holds are
        # filled, since loading builds the model on the meta device.
        if hasattr(module, "init_non_persistent_buffers"):
            module.init_non_persistent_buffers()  # type: ignore[operator]

    @classmethod
    def from_backbone(
        cls, backbone: str = "resnet18.a1_in1k", *, pretrained: bool = True, **settings: Any
    ) -> "AspectCTMModel":
        """An untrained model over a pretrained backbone; `settings` go to the config."""
        check_names(settings, [field.name for field in fields(AspectCTMConfig)], "setting")
        if not pretrained:
            return cls(AspectCTMConfig(backbone=backbone, **settings)).eval()
        if backbone in SMALL_CNNS:
            raise InputError(f"{backbone} has no pretrained weights; pass pretrained=False.")
        for name, each in zip(
            ("image_mean", "image_std"), published_statistics(backbone), strict=True
        ):
            settings.setdefault(name, tuple(map(float, each)))
        model = cls(AspectCTMConfig(backbone=backbone, **settings))
        model.backbone.load_state_dict(pretrained_weights(backbone, model.config.image_size))
        return model.eval()

    @classmethod
    def from_weights(cls, config: AspectCTMConfig, weights: dict[str, Tensor]) -> "AspectCTMModel":
        """Without the seconds that a tower's random initialisation takes."""
        model = cls.from_pretrained(None, config=config, state_dict=weights, dtype=torch.float32)
        model.name_or_path = ""
        return model

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        """As in transformers, but a checkpoint that lacks weights is refused. Also `default` and `light`."""
        with_info, name = kwargs.pop("output_loading_info", False), pretrained_model_name_or_path
        if is_bundled(name):
            return import_module("aspect_fsl.model.loading").bundled_model(
                name, with_info, **kwargs
            )
        with quietly():
            loaded: Any = super().from_pretrained(name, *args, output_loading_info=True, **kwargs)
        model, info = loaded
        if getattr(model.config, "gated", False):
            # By name, since a checkpoint's own copy of this code never meets an older format.
            migration = import_module("aspect_fsl.migrations.checkpoints")
            stored, weights = migration.without_gate(model.config.to_dict(), model.state_dict())
            new = cls.from_weights(AspectCTMConfig.from_dict(stored), weights)
            model, info["missing_keys"] = (
                new.to(model.device, model.dtype),
                set(info["missing_keys"]) - {"word_centre"},
            )
            model.name_or_path = model.config.name_or_path = os.fspath(name)
        model._origin = {key: kwargs[key] for key in ORIGIN if key in kwargs}
        if name is not None:
            info["missing_keys"] = set(info["missing_keys"]) - complete(model, name, model._origin)
        if missing := sorted(info["missing_keys"]):
            raise InputError(
                f"{name} lacks {len(missing)} weights, such as {missing[0]}; it is no whole "
                "aspect-fsl checkpoint."
            )
        return (model, info) if with_info else model

    def save_pretrained(  # type: ignore[override]
        self, save_directory: str | os.PathLike[str], *, with_backbones: bool = False, **kwargs: Any
    ) -> None:
        """Save the model with its image processor. No file is replaced until all are written.

        Args:
            with_backbones: Also the published weights that a taught or trained model only names, for
                a machine that cannot fetch them.
        """
        if not kwargs.get("is_main_process", True):
            return
        folder = Path(save_directory)
        if kwargs.pop("push_to_hub", False):
            names = ("commit_message", "private", "token", "revision", "create_pr")
            options = {name: kwargs.pop(name) for name in names if name in kwargs}
            repo_id = kwargs.pop("repo_id", folder.name)
            self.save_pretrained(folder, with_backbones=with_backbones, **kwargs)
            self.push_to_hub(repo_id, **options)
            return
        refuse_foreign(folder, [*DATA_FILES, *(ASPECTS, CARD) * bool(self.taught)])
        if (folder / "model.safetensors").exists():
            # The weights may be mapped from that file, which Windows would then not replace.
            for weights in self.state_dict(keep_vars=True).values():
                weights.data = weights.data.clone()
        folder.mkdir(parents=True, exist_ok=True)
        every = kwargs.pop("state_dict", None) or self.state_dict()
        config, own = stored_form(self, every, with_backbones)
        with tempfile.TemporaryDirectory(dir=folder, prefix=STAGING) as staging:
            with quietly():
                super().save_pretrained(staging, state_dict=own, **kwargs)
            self._save_config(config, staging)
            self.image_processor().save_pretrained(staging)
            if self.taught:
                Path(staging, ASPECTS).write_bytes(as_bytes(self.taught))
                card = taught_card(config, self.taught).encode() if self._is_new else self._card()
                if card:
                    Path(staging, CARD).write_bytes(card)
            move_checkpoint(Path(staging), folder)

    def _save_config(self, config: AspectCTMConfig, folder: str) -> None:
        """In place of the one that transformers has written, with what that has added."""
        config.architectures, config.dtype = self.config.architectures, self.config.dtype
        code = dict(self.config.auto_map)
        config.auto_map = code | {"AutoModelForImageClassification": code["AutoModel"]}
        config.to_json_file(Path(folder, "config.json"))

    def _card(self) -> bytes | None:
        """The one that it was loaded with."""
        with suppress(OSError):
            if self.name_or_path and (file := cached_file(self.name_or_path, CARD, **self._origin)):
                return Path(file).read_bytes()
        return None

    def hub_files(self, folder: str) -> dict[str, Path | bytes]:
        """What a push sends, saved into an empty folder, with the card this model was loaded with."""
        self.save_pretrained(folder)
        files: dict[str, Path | bytes] = {file.name: file for file in Path(folder).iterdir()}
        if self.config.tower and not self.config.tower["revision"]:
            saved = AspectCTMConfig.from_json_file(Path(folder, "config.json"))
            files["config.json"] = saved.without_paths().to_json_string().encode()
        written = Path(folder, CARD)
        card = written.read_bytes() if written.exists() else self._card()
        return files | ({CARD: card} if card else {})

    def push_to_hub(self, repo_id: str, **options: Any) -> str:
        """Upload the model with its image processor, its code and its card.

        Args:
            options: `private`, `revision`, `token`, `commit_message`, `commit_description`, `create_pr`.
        """
        with tempfile.TemporaryDirectory() as folder:
            return upload(self.hub_files(folder), repo_id, **options)

    def with_taught(self, aspects: Mapping[str, TaughtAspect]) -> "AspectCTMModel":
        """A copy that knows these aspects and no others. It shares the memory of the backbones' weights."""
        towers = [each for each in (self.backbone, self.tower) if each]
        shared = {
            id(each): nn.Parameter(each.data, each.requires_grad)
            for tower in towers
            for each in tower.parameters()
        }
        model = deepcopy(self, shared)
        model.set_taught(aspects)
        model._is_new = True
        model.config.published = (self.config.published or {}) if aspects else None
        model.config.shipped_vocabulary = False
        model.config.update_version()
        return model

    def untaught(self) -> "AspectCTMModel":
        """One that is whole when it is saved."""
        return self.with_taught({}) if self.taught or self.config.published is not None else self

    def image_processor(self) -> AspectCTMImageProcessor:
        return AspectCTMImageProcessor.for_config(self.config)

    def extract(self, pixel_values: Tensor, meaning: Tensor | None = None) -> Tensor:
        """The backbone's features: all that training needs of an image while that is frozen.

        Args:
            meaning: What a joined tower makes of `tower_pixels`, if that was run elsewhere.
        """
        shown = views(pixel_values, 1 if self.training else self.config.views)
        return torch.stack([self._features(each, meaning) for each in shown]).mean(dim=0)

    def tower_pixels(self, pixel_values: Tensor) -> Tensor:
        """The last three channels, normalised as a joined tower was trained."""
        config = self.config
        statistics = [config.image_mean, config.image_std, *pixel_statistics(config.tower or {})]
        mean, std, its_mean, its_std = pixel_values.new_tensor(statistics)[..., None, None]
        return (pixel_values[:, -3:] * std + mean - its_mean) / its_std

    def _features(self, pixel_values: Tensor, meaning: Tensor | None) -> Tensor:
        config, seen = self.config, pixel_values
        if seen.shape[1] > 3:
            seen = seen[:, :3].contiguous(memory_format=torch.channels_last)
        if config.backbone_size:
            seen = F.interpolate(seen, config.backbone_size, mode="bicubic", antialias=True)
        maps = self.backbone(seen)
        features = self.head.pool(maps, seen)
        if not self.head.meaning:
            return features
        if not self.tower:
            meaning = maps[-1].flatten(1)
        elif meaning is None:
            meaning = self.tower.pooled(self.tower_pixels(pixel_values))
        return torch.cat([features, F.normalize(meaning.float())], dim=1)

    def embed(self, pixel_values: Tensor) -> Tensor:
        """Embeddings, (images, D), or (images, C, H, W) without pooling. No task affects them."""
        return self.head(self.extract(pixel_values))

    def compare(
        self,
        embeddings: Tensor,
        query: Tensor,
        candidates: Tensor,
        examples: Tensor,
        mask: Tensor | None = None,
    ) -> AspectCTMOutput:
        """Score tasks given as rows of `embeddings`, in which -1 is padding.

        Args:
            query: (tasks,).
            candidates: (tasks, N), or (tasks, N, K) for classes of K shots.
            examples: (tasks, E) or (tasks, E, K). A task with none gets plain similarity.
            mask: For tasks without examples, a mask that alone decides the distance.
        """
        aspect = self.read(embeddings, examples) if mask is None else self.masked(mask)
        parts = self.parts(embeddings)
        asked, given = parts.take(query[:, None]), parts.take(candidates)
        absent = torch.atleast_3d(candidates)[..., 0] < 0
        distances = aspect.distances(asked, given).masked_fill(absent, torch.inf)
        return AspectCTMOutput(
            distances=distances,
            logits=-distances / self.config.temperature,
            mask=aspect.mask.values.expand_as(asked.learned[:, 0]),
            points=torch.cat([aspect.mask.points(asked), aspect.mask.points(given)], dim=1),
        )

    def forward(
        self,
        query_pixel_values: Tensor | None = None,
        candidate_pixel_values: Tensor | None = None,
        example_pixel_values: Tensor | None = None,
        pixel_values: Tensor | None = None,
    ) -> AspectCTMOutput | PicturesOutput:
        """Compare a query with candidates, or else read pictures on their own.

        Args:
            query_pixel_values: (tasks, 3, size, size).
            candidate_pixel_values: (tasks, N, 3, size, size), or with K shots after N.
            example_pixel_values: (tasks, E, 3, size, size), or with K shots after E. If omitted,
                four or more candidates serve as the examples too. E = 0 is plain similarity.
            pixel_values: (pictures, 3, size, size), as transformers' pipelines give them.
        """
        if pixel_values is not None:
            found = self.outputs(self.embed(pixel_values))
            logits = found["probabilities"].log() if "probabilities" in found else None
            return PicturesOutput(found["vector"], logits)
        if query_pixel_values is None or candidate_pixel_values is None:
            raise InputError("Give pixel_values, or query_pixel_values and candidate_pixel_values.")
        groups = [query_pixel_values, candidate_pixel_values]
        groups += [] if example_pixel_values is None else [example_pixel_values]
        if groups[0].ndim != 4 or any(
            group.ndim not in (5, 6) or len(group) != len(groups[0]) for group in groups[1:]
        ):
            raise InputError(
                "Expected a query of shape (tasks, 3, H, W) and candidates and examples of shape "
                f"(tasks, N, 3, H, W), not {', '.join(str(tuple(group.shape)) for group in groups)}."
            )
        pixels = [group.flatten(0, -4) for group in groups]
        numbers = torch.arange(sum(map(len, pixels)), device=pixels[0].device).split(
            list(map(len, pixels))
        )
        ids = [each.view(group.shape[:-3]) for each, group in zip(numbers, groups, strict=True)]
        # Transposed, so that the length of each is its number of members.
        given = ids[2].transpose(0, 1) if len(ids) == 3 else None
        examples = choose_examples(ids[1].transpose(0, 1), given).transpose(0, 1)
        return self.compare(self.embed(torch.cat(pixels)), ids[0], ids[1], examples)
