from scmend._clustering import Labels
from scmend._clustering.labels import intersect_labelings, make_names_unique


def create_labels(*runs):
    return Labels.from_values([name for name, length in runs for _ in range(length)], "labels")


def get_group_sizes(groups):
    return dict(zip(groups.names, groups.sizes.tolist(), strict=True))


def test_intersection_requires_minimum_size_and_fraction():
    fine = create_labels(("a", 200), ("b", 110), ("c", 50), (None, 8))
    coarse = create_labels(
        ("x", 181), ("y", 19), ("x", 11), ("y", 99), ("x", 10), (None, 40), ("y", 5), (None, 3)
    )
    expected = {"a | x": 181, "a": 19, "b | x": 11, "b | y": 99, "c": 50, "y": 5}
    for labelings in ((fine, coarse), (coarse, fine)):
        groups = intersect_labelings(*labelings, 0.1)
        assert get_group_sizes(groups) == expected
        assert groups.codes[-3:].tolist() == [-1] * 3


def test_colliding_names_do_not_merge_groups():
    first = create_labels(("0", 50), ("0 | 1", 5), ("gray", 50))
    second = create_labels(("1", 55), ("0", 50))
    groups = intersect_labelings(first, second, 0.1)
    assert get_group_sizes(groups) == {"0 | 1": 50, "0 | 1 (2)": 5, "gray | 0": 50}


def test_make_names_unique_skips_existing_names():
    assert make_names_unique(["a", "a", "a (2)", "a"]) == ["a", "a (3)", "a (2)", "a (4)"]
