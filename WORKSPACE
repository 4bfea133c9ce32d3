load("//tools:python.bzl", "python_environment")

python_environment(name = "python")
