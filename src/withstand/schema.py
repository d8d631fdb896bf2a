"""Pickles of a fitted `NetworkClassifier` from 0.1.0 look for its schema here."""

from withstand.data.schema import Schema as Schema
