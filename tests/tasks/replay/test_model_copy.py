"""What a model's copy keeps, and what is made up for it."""

import json

import pytest

from diagtools.tasks.replay.model.made_up_model import write_plain_model
from diagtools.tasks.replay.model.made_up_tokenizer import PLAIN_TEMPLATE
from diagtools.tasks.replay.model.model_copy import copy_model
from diagtools.util.errors import InputError

THEIRS = "/their {{ template }}"
QWEN_VL = {
    "model_type": "qwen3_5",
    "image_token_id": 248056,
    "text_config": {"vocab_size": 248320, "eos_token_id": [248046, 3], "bos_token_id": 1},
    "vision_config": {"patch_size": 16, "spatial_merge_size": 2},
}


class Copied:
    """A model of these files, and its copy."""

    def __init__(self, tmp_path, files, sandboxed=True):
        for name, content in files.items():
            file = tmp_path / "source" / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(content if isinstance(content, str) else json.dumps(content))
        self.copy = copy_model(tmp_path / "source", tmp_path, "m", sandboxed=sandboxed)
        self.texts = {str(file.relative_to(tmp_path / "m")): file.read_text() for file in tmp_path.glob("m/**/*.*")}

    def __getitem__(self, name):
        return json.loads(self.texts[name])

    @property
    def vocabulary(self):
        return self["tokenizer.json"]["model"]["vocab"]


@pytest.mark.parametrize("tokenizer", [{}, {"tokenizer.json": {}}], ids=["made-up", "own"])
@pytest.mark.parametrize(
    "files",
    [
        {"chat_template.jinja": THEIRS},
        {"chat_template.json": {"chat_template": THEIRS}},
        {"tokenizer_config.json": {"chat_template": [{"name": "default", "template": THEIRS}]}},
        {"processor_config.json": {"chat_template": THEIRS}},
    ],
)
def test_a_chat_template_is_kept_only_in_the_sandbox(tmp_path, files, tokenizer):
    kept = Copied(tmp_path / "a", {**files, **tokenizer}, sandboxed=True)
    assert THEIRS in kept.texts[next(iter(files))] and not kept.copy.template_refused
    assert kept.texts.get("chat_template.jinja") != PLAIN_TEMPLATE
    refused = Copied(tmp_path / "b", {**files, **tokenizer}, sandboxed=False)
    assert THEIRS not in "".join(refused.texts.values()) and refused.copy.template_refused
    assert refused.texts["chat_template.jinja"] == PLAIN_TEMPLATE


def test_a_base_model_is_given_no_template(tmp_path):
    model = Copied(tmp_path, {"tokenizer.json": {}}, sandboxed=False)
    assert list(model.texts) == ["tokenizer.json"] and not model.copy.template_refused


def test_an_embedding_model_keeps_its_pooling_and_no_strangers_module(tmp_path):
    pooling = {"idx": 1, "path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}
    files = {"1_Pooling/config.json": {"pooling_mode_cls_token": True}, "sentence_bert_config.json": {"a": 1}}
    modules = [pooling, {**pooling, "type": "custom.Step"}, {**pooling, "path": "../x"}]
    model = Copied(tmp_path, {**files, "modules.json": modules})
    assert {name: model[name] for name in files} == files and model["modules.json"] == [pooling]


@pytest.mark.parametrize(
    ("files", "made_up"),
    [
        ({"vocab.txt": "a"}, False),
        ({"vocab.json": {"/a": 0}, "merges.txt": "a b"}, False),
        ({"vocab.json": {"/a": 0}}, True),
        ({"vocab.txt": "a", "tokenizer_config.json": {"auto_map": {}}}, True),
        ({"tokenizer.json": "version https://git-lfs.github.com/spec/v1", "added_tokens.json": {"x": 9}}, True),
    ],
)
def test_a_tokenizer_is_made_up_only_where_none_can_be_used(tmp_path, files, made_up):
    model = Copied(tmp_path, files)
    assert model.copy.tokenizer_is_made_up == made_up
    assert set(model.texts) == (
        {"tokenizer.json", "tokenizer_config.json", "chat_template.jinja"} if made_up else set(files)
    )


def test_a_tokenizer_with_a_class_of_its_own_is_read_by_the_plain_one(tmp_path):
    settings = {"auto_map": {"AutoTokenizer": ["a.Own", None]}, "tokenizer_class": "Own"}
    model = Copied(tmp_path, {"tokenizer.json": {}, "tokenizer_config.json": settings})
    assert model["tokenizer_config.json"] == {"tokenizer_class": "PreTrainedTokenizerFast"}


def test_made_up_tokens_are_where_the_config_says(tmp_path):
    model = Copied(tmp_path, {"config.json": QWEN_VL})
    settings, ids = model["tokenizer_config.json"], model.vocabulary
    assert (ids[settings["bos_token"]], ids[settings["eos_token"]], ids["<|image_pad|>"]) == (1, 248046, 248056)
    assert settings["extra_special_tokens"]["image_token"] == "<|image_pad|>"
    assert model["config.json"]["video_token_id"] == ids["<|video_pad|>"]
    assert 3 not in ids.values() and len(set(ids.values())) == len(ids) < 1000
    assert {"Ā", "Ġ", "Ń", "ÿ", "~"} <= set(ids)
    assert settings["added_tokens_decoder"][str(ids["</think>"])]["special"] is False


@pytest.mark.parametrize("size", [100, 50000])
def test_made_up_ids_fit_the_vocabulary_and_zero_is_visible(tmp_path, size):
    config = {"vocab_size": 99999, "text_config": {"vocab_size": size}, "pad_token_id": 0, "eos_token_id": size}
    model = Copied(tmp_path, {"config.json": config})
    assert max(model.vocabulary.values()) < size and model.vocabulary["a"] == 0
    assert model["tokenizer_config.json"]["pad_token"] != "a"


def test_a_processor_is_made_up_to_fit_the_encoder(tmp_path):
    for _ in range(2):  # a model may be its own draft
        model = Copied(tmp_path / "a", {"config.json": QWEN_VL})
        assert model.copy.processor_is_made_up and model.copy.has_processor and model.copy.tokenizer_is_made_up
    assert model["preprocessor_config.json"] == {"patch_size": 16, "merge_size": 2}
    own = Copied(tmp_path / "b", {"config.json": QWEN_VL, "preprocessor_config.json": {"a": 1}})
    assert own["preprocessor_config.json"] == {"a": 1} and not own.copy.processor_is_made_up
    assert not Copied(tmp_path / "c", {"config.json": {"vision_config": None}}).copy.has_processor


@pytest.mark.parametrize("config", [{"num_hidden_layers": 10**9}, {"text_config": {"n_routed_experts": 1e9}}])
def test_an_absurd_size_is_refused(tmp_path, config):
    with pytest.raises(InputError, match=r"is 1,000,000,000.* and at most"):
        Copied(tmp_path, {"config.json": config})


def test_the_plain_model_splits_over_eight_ranks(tmp_path):
    write_plain_model(tmp_path / "source")
    config = Copied(tmp_path, {})["config.json"]
    assert config["num_key_value_heads"] % 8 == config["intermediate_size"] % 8 == 0
    assert config["hidden_size"] == config["num_attention_heads"] * 128
