"""Rules that run Python from an existing environment, so that Bazel downloads nothing."""

def _python_environment(context):
    default = str(context.workspace_root) + "/.venv/bin/python"
    interpreter = context.getenv("PLASTICITY_PYTHON", default)
    if not context.path(interpreter).exists:
        fail("There is no %s. Run `make setup`, or set PLASTICITY_PYTHON." % interpreter)
    context.file("BUILD")
    context.file("interpreter.bzl", "INTERPRETER = %r\n" % interpreter)

python_environment = repository_rule(_python_environment, local = True)

_LAUNCHER = """#!/usr/bin/env bash
export PYTHONPATH="$PWD${{PYTHONPATH:+:$PYTHONPATH}}"
# With this set, the compiler takes over the signal handlers, to save a record of any crash.
unset TEST_UNDECLARED_OUTPUTS_DIR
# Under `bazel run`, relative paths are the caller's.
cd "${{BUILD_WORKING_DIRECTORY:-.}}"
exec {command} "$@"
"""

def _launcher(context):
    words = ["'%s'" % word.replace("'", "'\\''") for word in context.attr.command]
    script = context.actions.declare_file(context.label.name + ".sh")
    context.actions.write(script, _LAUNCHER.format(command = " ".join(words)), is_executable = True)
    return [DefaultInfo(executable = script, runfiles = context.runfiles(context.files.data))]

_ATTRIBUTES = {"command": attr.string_list(), "data": attr.label_list(allow_files = True)}

python_command = rule(_launcher, attrs = _ATTRIBUTES, executable = True)
python_test = rule(_launcher, attrs = _ATTRIBUTES, test = True)
