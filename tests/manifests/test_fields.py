"""How a value is printed with its unit."""

import pytest

from kistore.manifests.fields import format_value


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (133_696, "ns", "133.7 µs"),
        (1_039_458, "ns", "1.04 ms"),
        (10_250, "ns", "10.3 µs"),
        (999, "ns", "999.0 ns"),
        (1.0048e-05, "s", "10.0 µs"),
        (8840.42, "tokens_s", "8,840.42 tokens/s"),
    ],
)
def test_values_print_as_on_a_page(value, unit, text):
    assert format_value(value, unit) == text
