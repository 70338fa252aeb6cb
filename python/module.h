// The parts of layertap._native. Each function adds one file's names to the module.
#ifndef LAYERTAP_PYTHON_MODULE_H_
#define LAYERTAP_PYTHON_MODULE_H_

#include <nanobind/nanobind.h>

#include <utility>
#include <vector>

#include "layertap/job/extractor.h"

namespace layertap::python {

namespace nb = nanobind;

// An Extractor that Python can use as a Model too.
struct Narrowed : Model {
  explicit Narrowed(Extractor extractor)
      : Model(std::move(extractor.model)), origins(std::move(extractor.origins)) {}

  Extractor extractor() const { return {*this, origins}; }

  std::vector<TapOrigin> origins;
};

void BindGpuTensors(nb::module_& module);
void BindJobs(nb::module_& module);
void BindModels(nb::module_& module);
void BindPictures(nb::module_& module);
void BindRunner(nb::module_& module);
void BindTask(nb::module_& module);

}  // namespace layertap::python

#endif  // LAYERTAP_PYTHON_MODULE_H_
