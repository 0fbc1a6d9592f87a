import json

from machines import switched
from support import released


def test_the_library_is_hidden_where_there_is_one_and_the_result_says_so(cli, plug_in):
    released("vllm", "0.27.0")
    plug_in(switched())
    result = json.loads(cli("reproduce", "nvml-unusable", "--json")[1])
    assert result["verdict"] == "reproduced-and-avoided"
    assert any("this one has it" in stand_in for stand_in in result["runs"][0]["stand_ins"])
