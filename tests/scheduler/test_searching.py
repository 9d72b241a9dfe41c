from hypothesis import given
from hypothesis import strategies as st

from trainshed_scheduler.api.jobs.trigrams import trigrams_of


@given(st.text(), st.text(), st.text())
def test_a_text_has_the_trigrams_of_its_parts(before, part, after):
    assert set(trigrams_of(part)) <= set(trigrams_of("other", before + part + after))


def test_case_makes_no_difference():
    assert trigrams_of("ResNet ΦΩΣ İl") == trigrams_of("resnet φωσ il")
    assert trigrams_of("ab") == []
