"""The service of the code-interpreter-v1 template: HTTP in front of Jupyter kernels.

The server is `__main__`, `web`, `contexts`, `kernel_process` and `events`. The other modules run in
the kernels, each of which is a process of its own.
"""

# Formats that the Python kernel adds to what it displays.
CHART_TYPE = "application/vnd.space.chart+json"
TABLE_TYPE = "application/vnd.space.table+json"
VALUE_TYPE = "application/vnd.space.value+json"
