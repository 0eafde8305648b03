"""Widgets that know nothing of the open model: the theme, tables, charts and the plot stack."""
