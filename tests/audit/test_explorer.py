"""The explorer notebook's widgets."""

from tests.support.standalone import execute_standalone


def test_output_updates_with_each_widget_and_escapes_html(tiny):
    variables = execute_standalone("explorer", model=str(tiny("t5")))
    input_widgets, output_widget = variables["input_widgets"], variables["output_widget"]
    assert {name: widget.value for name, widget in input_widgets.items()} == variables["defaults"]
    distinct_outputs = {output_widget.value}
    for name, value in {"decay": 0, "prompt": "Hello?", "reply_prefix": "<script>"}.items():
        input_widgets[name].value = value
        distinct_outputs.add(output_widget.value)
    assert len(distinct_outputs) == 4
    assert "&lt;script&gt;" in output_widget.value and "<script>" not in output_widget.value
    assert input_widgets["control_token"].disabled
