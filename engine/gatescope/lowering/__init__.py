"""Lowers a whole float model to integer operators.

    source graph -> translation -> sketch -> measurement -> integer graph

`translation` restates the source, whatever its format, as a `Sketch`: a closed list of float
operations on tensors of fixed shapes. `measurement` runs that on the calibration data, and
`integer_graph` writes each operation as .tflite operators.
"""
