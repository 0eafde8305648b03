"""The whole model as one integer .tflite file, or as a C array of one."""
