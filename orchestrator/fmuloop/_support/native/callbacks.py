"""Calling a Python function from compiled code, and getting back what it raises."""

import ctypes
from collections.abc import Callable

from fmuloop._support.files import digest
from fmuloop._support.native.loader import assemble, load_entry
from fmuloop._support.native.structs import Ints

# t, dt, the function to call, and the three parts of the exception that it raised.
HEADER_WORDS = 6
_FUNCTION_WORD, _EXCEPTION_WORDS = 2, slice(3, 6)

# A ctypes callback would be slower, and would swallow a Ctrl-C that arrives before its first line.
_TRAMPOLINE = """
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare ptr @PyObject_CallNoArgs(ptr)
declare void @Py_DecRef(ptr)
declare void @PyErr_Fetch(ptr, ptr, ptr)

define i32 @entry(ptr %memory, double %t, double %dt) {
  store double %t, ptr %memory
  %dt_word = getelementptr i64, ptr %memory, i64 1
  store double %dt, ptr %dt_word
  %function_word = getelementptr i64, ptr %memory, i64 2
  %function = load ptr, ptr %function_word
  %lock = call i32 @PyGILState_Ensure()
  %result = call ptr @PyObject_CallNoArgs(ptr %function)
  %raised = icmp eq ptr %result, null
  br i1 %raised, label %keep, label %done
keep:
  %type = getelementptr i64, ptr %memory, i64 3
  %value = getelementptr i64, ptr %memory, i64 4
  %traceback = getelementptr i64, ptr %memory, i64 5
  call void @PyErr_Fetch(ptr %type, ptr %value, ptr %traceback)
  br label %done
done:
  call void @Py_DecRef(ptr %result)
  call void @PyGILState_Release(i32 %lock)
  %status = zext i1 %raised to i32
  ret i32 %status
}
"""


class Callback:
    """`int32 entry(void* words, double t, double dt)`, at `address`, calls `function`. 0 means success."""

    def __init__(self, function: Callable[[], object], words: Ints) -> None:
        self._function, self._words = function, words
        words[_FUNCTION_WORD] = id(function)
        self.address = load_entry(digest(_TRAMPOLINE), lambda: assemble(_TRAMPOLINE))

    def exception(self) -> BaseException | None:
        """What the last failed call raised."""
        parts = self._words[_EXCEPTION_WORDS].tolist()
        self._words[_EXCEPTION_WORDS] = 0
        if not parts[0]:
            return None
        return raised_by(lambda: ctypes.pythonapi.PyErr_Restore(*map(ctypes.c_void_p, parts)))


def raised_by(function: Callable[[], object]) -> BaseException | None:
    try:
        function()
    except BaseException as error:
        return error
    return None
