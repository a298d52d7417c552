from stats import mean, median


def test_mean():
    assert mean([1, 2, 6]) == 3


def test_median_of_an_even_count():
    assert median([1, 2, 4, 9]) == 3


def test_median_of_unsorted_values():
    assert median([9, 1, 4]) == 4
