// Python's values as Layertap's, and back. Arrays are shared, never copied. All need the GIL.
#ifndef LAYERTAP_PYTHON_VALUES_H_
#define LAYERTAP_PYTHON_VALUES_H_

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <string>
#include <string_view>
#include <vector>

#include "layertap/core/tensor_map.h"
#include "layertap/graph/summary.h"
#include "layertap/stream/in_memory.h"

namespace layertap::python {

namespace nb = nanobind;

// Bytes that are not UTF-8 survive both ways, as they do in Python's file names.
nb::str ToText(std::string_view text);
std::string FromText(nb::handle text);
std::vector<std::string> FromTexts(const nb::list& texts);
nb::list ToTexts(const std::vector<std::string>& texts);
// A line from the library, with Python's names for options, and safe to print.
nb::str ToMessage(std::string_view line);

// Keeps alive the objects that its results point into. It must outlive those results.
class Borrower {
 public:
  // From a dense array in the host's memory, or from the DLPack capsule of one on a GPU.
  Tensor ToTensor(nb::handle array);
  // A str is a path, bytes are an encoded image, and an array is a picture.
  ImageInput ToImage(nb::handle image);
  std::string_view ToBytes(nb::handle bytes);

 private:
  std::vector<nb::object> held_;
  std::vector<nb::ndarray<nb::ro>> on_gpus_;
};

// DLPack's name for a type. It is empty for bf16, which NumPy lacks.
nb::dlpack::dtype ToArrayType(DType dtype);

// Writable NumPy arrays that own the tensors, which nothing else may hold. A tensor on a GPU gives
// a GpuTensor.
nb::dict ToArrays(const TensorMap& tensors);
nb::object ToArray(std::string_view name, const Tensor& tensor);

// The length of an axis, or "*" for kVaries.
nb::object ToSize(int64_t size);
// {name: (dtype, shape)}
nb::dict Describe(const std::vector<Port>& ports);
// The fields of layertap.Node, in order.
nb::tuple Describe(const NodeSummary& node);

}  // namespace layertap::python

#endif  // LAYERTAP_PYTHON_VALUES_H_
