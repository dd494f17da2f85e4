"""Compiles a program to a Python module of executors."""

import linecache
from types import ModuleType

from harnessdsl.language.program import Program
from harnessdsl.runtime.executor import Executor


def to_python(program: Program) -> str:
    """The source of the module. The program must have passed `check`."""
    from harnessdsl.compiler.module import build_module

    return build_module(program)


def to_executor(program: Program) -> type[Executor]:
    """The executor that `to_python` writes, ready to run."""
    source, filename = to_python(program), f"<harness {program.fingerprint}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    module = ModuleType("compiled_harness")
    exec(compile(source, filename, "exec"), vars(module))
    executor: type[Executor] = module.EXECUTOR
    return executor
