"""The tokens that a made-up tokenizer must have, since the engines and the processors look them up by name."""

from __future__ import annotations

import re

# What the reasoning and tool parsers of vLLM and SGLang look up, the commonest first.
_MARKERS = """
<think> </think> <tool_call> </tool_call> <|im_start|> <|im_end|> <|endoftext|>
<tool_calls> </tool_calls> <tool_sep> <tool_response> </tool_response> <response> </response>
<arg_key> </arg_key> <arg_value> </arg_value> <function_calls> </function_calls> <|assistant|> <|user|> <|observation|>
[THINK] [/THINK] [TOOL_CALLS] [ARGS] <|python_tag|> <|python_start|> <|python_end|> <|eom_id|> <|eot_id|>
<\uff5ctool▁calls▁begin\uff5c> <\uff5ctool▁calls▁end\uff5c> <\uff5ctool▁call▁begin\uff5c> <\uff5ctool▁call▁end\uff5c>
<\uff5ctool▁sep\uff5c> <\uff5ctool_calls_begin\uff5c> <\uff5ctool_calls_end\uff5c> <\uff5ctool_call_begin\uff5c>
<\uff5ctool_call_end\uff5c> <\uff5ctool_sep\uff5c> <\uff5cUser\uff5c> <\uff5cAssistant\uff5c> \uff5cDSML\uff5c
<|tool_calls_section_begin|> <|tool_calls_section_end|> <|tool_call_begin|> <|tool_call_argument_begin|>
<|tool_call_start|> <|tool_call_end|> <|open|> <|close|> <|sep|> <|end_of_msg|>
<|channel> <channel|> <|tool_call> <tool_call|> <|tool_response> <|turn> <turn|> <|"|>
<start_function_call> <end_function_call> <escape>
<|start|> <|end|> <|channel|> <|message|> <|constrain|> <|call|> <|return|> <|eom|> <|eot|>
<minimax:tool_call> </minimax:tool_call> <mm:think> </mm:think> ]~b]
<seed:think> </seed:think> <seed:tool_call> </seed:tool_call> <longcat_tool_call> </longcat_tool_call>
<ernie:think> </ernie:think> <ernie:tool_call> </ernie:tool_call> <|ernie:im_end|>
<ifm|think> </ifm|think> <ifm|think_fast> </ifm|think_fast> <ifm|think_faster> </ifm|think_faster>
<ifm|tool_call> </ifm|tool_call> <ifm|tool_calls> </ifm|tool_calls> <iquest_tool_call> </iquest_tool_call>
<zyphra_tool_call> </zyphra_tool_call> <dots_function_call> </dots_function_call>
<|START_THINKING|> <|END_THINKING|> <|START_ACTION|> <|END_ACTION|> <|START_RESPONSE|> <|END_RESPONSE|>
<|START_TEXT|> <|END_TEXT|> <|CHATBOT_TOKEN|> <|action_start|> <|action_end|> <|plugin|>
<|inner_prefix|> <|inner_suffix|> <|tools_prefix|> <|tools_suffix|> <|function_call|> <|message_sep|>
<|message_model|> <|content_text|> <|content_thinking|> <|content_invoke_tool_json|> <|content_invoke_tool_text|>
<|content_tool_error|> <|content_model_end_sampling|> <|end_message|>
"""
MARKERS = tuple(_MARKERS.split())

# By a pattern for the model's type: each token's text, and its names. A name `image` stands for the tokenizer's
# attribute `image_token`, and for the config's `image_token_id` or `image_token_index`.
_MEDIA_TOKENS: dict[str, dict[str, tuple[str, ...]]] = {
    "qwen2_5_omni|qwen2_audio": {
        "<|IMAGE|>": ("image",),
        "<|VIDEO|>": ("video",),
        "<|AUDIO|>": ("audio",),
        "<|vision_bos|>": ("vision_start", "vision_bos"),
        "<|vision_eos|>": ("vision_end", "vision_eos"),
        "<|audio_bos|>": ("audio_start", "audio_bos"),
        "<|audio_eos|>": ("audio_end", "audio_eos"),
    },
    "qwen": {
        "<|image_pad|>": ("image",),
        "<|video_pad|>": ("video",),
        "<|audio_pad|>": ("audio",),
        "<|vision_start|>": ("vision_start", "vision_bos"),
        "<|vision_end|>": ("vision_end", "vision_eos"),
        "<|audio_start|>": ("audio_start", "audio_bos"),
        "<|audio_end|>": ("audio_end", "audio_eos"),
    },
    "gemma3": {
        "<image_soft_token>": ("image",),
        "<audio_soft_token>": ("audio",),
        "<start_of_image>": ("boi",),
        "<end_of_image>": ("eoi",),
        "<start_of_audio>": ("boa",),
        "<end_of_audio>": ("eoa",),
        **{"\n" * count: () for count in range(1, 5)},
    },
    "(?<!pali)gemma": {
        "<|image|>": ("image",),
        "<|video|>": ("video",),
        "<|audio|>": ("audio",),
        "<|image>": ("boi",),
        "<image|>": ("eoi",),
        "<|audio>": ("boa",),
        "<audio|>": ("eoa",),
    },
    "glm": {
        "<|image|>": ("image",),
        "<|video|>": ("video",),
        "<|pad|>": ("audio",),
        "<|begin_of_image|>": ("image_start",),
        "<|end_of_image|>": ("image_end",),
        "<|begin_of_video|>": ("video_start",),
        "<|end_of_video|>": ("video_end",),
    },
    "pixtral|mistral|voxtral": {
        "[IMG]": ("image",),
        "[AUDIO]": ("audio",),
        "[IMG_BREAK]": ("image_break",),
        "[IMG_END]": ("image_end",),
    },
    "intern": {
        "<IMG_CONTEXT>": ("image", "context_image"),
        "<video>": ("video",),
        "<img>": ("start_image",),
        "</img>": ("end_image",),
    },
    "llama4": {
        "<|patch|>": ("image",),
        "<|image_start|>": ("boi",),
        "<|image_end|>": ("eoi",),
        "<|image|>": (),
        "<|tile_x_separator|>": (),
        "<|tile_y_separator|>": (),
    },
    "mllama": {"<|image|>": ("image",)},
    "whisper": {
        "<|startoftranscript|>": ("decoder_start",),
        "<|en|>": (),
        "<|translate|>": (),
        "<|transcribe|>": (),
        "<|startofprev|>": (),
        "<|notimestamps|>": (),
    },
    "": {  # LLaVA, and the many that follow it
        "<image>": ("image",),
        "<video>": ("video",),
        "<audio>": ("audio",),
        "<image_start>": ("image_start", "vision_start", "boi"),
        "<image_end>": ("image_end", "vision_end", "eoi"),
        "<video_start>": ("video_start",),
        "<video_end>": ("video_end",),
        "<audio_start>": ("audio_start", "audio_bos", "boa"),
        "<audio_end>": ("audio_end", "audio_eos", "eoa"),
    },
}


def media_tokens(model_types: str) -> dict[str, tuple[str, ...]]:
    """Return the text and the names of the tokens that stand for images, video and audio in a family of models."""
    return next(tokens for family, tokens in _MEDIA_TOKENS.items() if re.search(family, model_types))
