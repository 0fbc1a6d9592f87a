from diagtools.widgets.failures_panel import Panel


def test_the_filter_limits_what_is_shown_toggled_and_run(monkeypatch):
    panel, commands = Panel(), []
    monkeypatch.setattr(panel._task, "run", lambda arguments, then, runs: commands.append(arguments))
    panel.search.value = "Attention SINKS"
    assert [name for name, box in panel.chosen.items() if box.layout.display != "none"] == [
        "attention-sinks-unsupported"
    ]
    panel.run.click()
    assert commands == [["reproduce", "attention-sinks-unsupported"]]
    panel._toggle()
    assert (panel.chosen["attention-sinks-unsupported"].value, panel.chosen["trtllm-page-size"].value) == (False, True)
