"""A ``SentenceTransformer``, which tokenises for itself and hands its layers one dict."""

import sys
from typing import Any, Self

from torch import Tensor, nn

# The entries of that dict that hold features, latest first. The others are the tokenizer's.
OUTPUTS = ("sentence_embedding", "token_embeddings")
# What its layers keep for tokenising, for a model card or as a cache. No forward pass uses it.
_NOT_FORWARD = {
    "_chat_template_suffix_cache",
    "_method_signature_cache",
    "_model_card_text",
    "_model_card_vars",
    "_prompt_length_mapping",
    "_similarity",
    "_similarity_fn_name",
    "_similarity_pairwise",
    "input_formatter",
    "model_card_data",
    "processor",
}


def is_sentence_transformer(module: Any) -> bool:
    library = sys.modules.get("sentence_transformers")
    return library is not None and isinstance(module, library.SentenceTransformer)


def forward_attributes(layer: nn.Module) -> dict[str, Any]:
    """Give the attributes of any layer, less those known not to affect its forward pass."""
    is_theirs = type(layer).__module__.startswith("sentence_transformers.")
    ignored = _NOT_FORWARD if is_theirs else ()
    return {name: value for name, value in vars(layer).items() if name not in ignored}


class SentenceEncoder(nn.Module):
    """The model as a module of keyword arguments, with the same layers under the same names."""

    model: Any

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        if not hasattr(model, "preprocess"):
            raise TypeError(
                "This SentenceTransformer has no preprocess method. Upgrade "
                "sentence-transformers."
            )
        # Assignment would make the model a child, and add a level to each name.
        vars(self).update(model=model, _modules=model._modules, training=model.training)

    def tokenize(self, texts: list[Any]) -> dict[str, Any]:
        """Prepare texts as ``encode`` does, with the model's default prompt."""
        prompt = self.model.prompts.get(self.model.default_prompt_name)
        return dict(self.model.preprocess(texts, prompt=prompt))

    def forward(self, **features: Any) -> Tensor:
        # "input" is the name under which the model itself takes them.
        output = self.model(dict(features.get("input", features)))
        return output["sentence_embedding"][..., : self.model.truncate_dim]

    def train(self, mode: bool = True) -> Self:
        self.training = self.model.train(mode).training
        return self
