"""Recognises LSTM, GRU and RNN cells that a file spells out as loops and primitive operators.

    graph -> tracer -> circuit -> updates -> steps -> recurrences -> proof -> layers

A format describes its operators (`graph`), and tracing them gives a `circuit` from which layout has
vanished. Each gate is named by its role in the update of the state (`updates`), and steps with the
same weights are joined, in `loops` or `unrolled`. Nothing is returned that `proof` has not checked.
"""
