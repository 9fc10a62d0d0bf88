"""Samplers as a user would write them. The executors cannot import this module."""

import numpy as np

import spark_imbal as si


def rival_share(classes, neighbour_classes):
    return (neighbour_classes != classes[:, None]).mean(axis=1)


class CrowdedSMOTE(si.Synthesiser):
    def __init__(self, power=1.0, **settings):
        super().__init__(**settings)
        self.power = power

    def weigh(self, classes, neighbour_classes, distances):
        return np.exp(-self.power * distances.mean(axis=1))


class Outvoted(si.Cleaner):
    def reject(self, classes, neighbour_classes, distances):
        return rival_share(classes, neighbour_classes) > 0.5
