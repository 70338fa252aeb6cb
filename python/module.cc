// layertap._native: what the Python package needs of the library. The package checks and converts
// all arguments first. _native.pyi repeats these signatures, and a test compares the two.
#include "layertap/python/module.h"

#include "layertap/core/version.h"
#include "layertap/python/values.h"

namespace layertap::python {

NB_MODULE(_native, module) {
  // A daemon thread rightly keeps its objects until the process ends.
  nb::set_leak_warnings(false);
  module.attr("version") = ToText(kVersion);
  BindTask(module);
  BindModels(module);
  BindGpuTensors(module);
  BindRunner(module);
  BindJobs(module);
  BindPictures(module);
}

}  // namespace layertap::python
