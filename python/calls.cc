#include "layertap/python/calls.h"

#include <cxxabi.h>
#include <unistd.h>

#include <algorithm>
#include <string>

#include "absl/strings/str_join.h"
#include "layertap/core/errors.h"
#include "layertap/core/option_names.h"
#include "layertap/core/text.h"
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
      return about == About::kWriting || about == About::kJob ? PyExc_OSError : PyExc_MemoryError;
    case Code::kFailedPrecondition:
      return about == About::kValues || about == About::kJob ? PyExc_RuntimeError : PyExc_OSError;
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

int FindChoice(std::string_view keyword, nb::handle value,
               std::span<const std::string_view> names) {
  const std::string name = FromText(value);
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<int>(found - names.begin());
  Raise(
      InvalidArgument(keyword, " takes one of ", absl::StrJoin(names, ", "), ", not ", Quote(name)),
      About::kValues);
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
