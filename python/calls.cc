#include "layertap/python/calls.h"

#include <cxxabi.h>
#include <unistd.h>

#include <algorithm>
#include <string>

#include "absl/strings/str_replace.h"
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

// The library's messages name the command line's flags: "--image-size" becomes "image_size=".
// What stands in quotes is the user's own text, and stays.
std::string WithKeywords(std::string_view message) {
  std::string text;
  while (!message.empty()) {
    const bool starts_word = text.empty() || text.back() == ' ' || text.back() == '(';
    size_t length = 1;
    if (starts_word && message.starts_with("--")) {
      length = message.find_first_not_of("-abcdefghijklmnopqrstuvwxyz");
      const std::string_view flag = message.substr(0, length).substr(2);
      text +=
          absl::StrReplaceAll(
              flag, {{"input-shape", "input_shapes"}, {"model-arg", "model_args"}, {"-", "_"}}) +
          "=";
    } else if (starts_word && message.substr(0, message.find_first_of(" ,;.\n")) == "-t") {
      length = 2;
      text += "taps=";
    } else {
      if (starts_word && message[0] == '\'') length = message.find('\'', 1);
      text += message.substr(0, length);
    }
    message.remove_prefix(std::min(length, message.size()));
  }
  return text;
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
