#include "layertap/python/calls.h"

#include <cxxabi.h>
#include <unistd.h>

#include <algorithm>
#include <string>

#include "layertap/core/option_names.h"
#include "layertap/python/values.h"

namespace layertap::python {
namespace {

PyObject* ExceptionType(absl::StatusCode code, About about) {
  using Code = absl::StatusCode;
  switch (code) {
    case Code::kInvalidArgument:
    case Code::kOutOfRange:
    case Code::kDataLoss:
      return PyExc_ValueError;
    case Code::kNotFound:
      return about == About::kValues ? PyExc_ValueError : PyExc_FileNotFoundError;
    case Code::kPermissionDenied:
      return PyExc_PermissionError;
    case Code::kUnimplemented:
      return PyExc_NotImplementedError;
    case Code::kResourceExhausted:
      return about == About::kWriting ? PyExc_OSError : PyExc_MemoryError;
    case Code::kAborted:
    case Code::kInternal:
      return PyExc_RuntimeError;
    default:
      return about == About::kValues ? PyExc_RuntimeError : PyExc_OSError;
  }
}

}  // namespace

void Raise(const absl::Status& status, About about) {
  PyErr_SetObject(ExceptionType(status.code(), status == OutOfMemory() ? About::kValues : about),
                  ToText(WithKeywords(status.message())).ptr());
  throw nb::python_error();
}

ReleasedGil::~ReleasedGil() {
  try {
    PyEval_RestoreThread(state_);
  } catch (abi::__forced_unwind&) {
    // The interpreter is exiting, and ends this thread by unwinding it, which would abort the
    // process. Python 3.14 parks such threads instead, as here.
    while (true) pause();
  }
}

}  // namespace layertap::python
