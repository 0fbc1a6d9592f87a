"""Failures that one request causes. Their errors are common ones, so each rule must hold to its place."""

import pytest
from support import causes, example


@pytest.mark.parametrize(
    ("failure", "old", "new"),
    [
        ("null-stop-token", "penaltylib/min_new_tokens.py", "penaltylib/presence_penalty.py"),
        ("null-sampling-parameter", "sampling/sampling_params.py", "managers/io_struct.py"),
        ("completion-template-unset", "in generate_completion_prompt\n", "in load_template\n"),
        ("logprobs-zero", "serving_completions.py", "serving_chat.py"),
        ("top-k-overflow", "top_ks = torch.tensor(", "seeds = torch.tensor("),
        ("structural-tag-no-schema", "in dispatch_structural_tag", "in dispatch_json"),
    ],
)
def test_the_same_error_from_another_place_is_not_claimed(failure, old, new):
    text = example(failure)
    assert failure in causes(text) and causes(text.replace(old, new)) == {}
