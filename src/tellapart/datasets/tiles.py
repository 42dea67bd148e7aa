"""Recognises a set that `tellapart tiles` cut."""

from tellapart.datasets.dataset import Dataset


def with_tiles(dataset: Dataset) -> Dataset:
    return dataset
