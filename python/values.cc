#include "layertap/python/values.h"

#include <algorithm>
#include <array>
#include <memory>

#include "layertap/core/errors.h"
#include "layertap/core/option_names.h"
#include "layertap/core/text.h"
#include "layertap/data/feature_layout.h"
#include "layertap/python/calls.h"
#include "layertap/python/gpu_tensors.h"

namespace layertap::python {
namespace {

// In the order of DType. NumPy has no bf16, which is therefore left empty.
constexpr std::array<nb::dlpack::dtype, 8> kArrayTypes = {
    nb::dtype<float>(),
    {static_cast<uint8_t>(nb::dlpack::dtype_code::Float), 16, 1},
    {},
    nb::dtype<double>(),
    nb::dtype<uint8_t>(),
    nb::dtype<int32_t>(),
    nb::dtype<int64_t>(),
    nb::dtype<bool>()};

nb::object Checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

DType FromArrayType(nb::dlpack::dtype dtype) {
  const auto* const type = std::ranges::find(kArrayTypes, dtype);
  if (type == kArrayTypes.end()) throw nb::type_error("the array's dtype is not supported");
  return static_cast<DType>(type - kArrayTypes.begin());
}

// A size is a number, or text such as "batch*12".
nb::tuple ToShape(const Dims& dims) {
  nb::list shape;
  for (const Dim dim : dims) {
    if (dim.batched) {
      shape.append(ToText(dim.size == 1 ? "batch" : absl::StrCat("batch*", dim.size)));
    } else {
      shape.append(ToSize(dim.size));
    }
  }
  return nb::tuple(shape);
}

}  // namespace

nb::str ToText(std::string_view text) {
  return nb::borrow<nb::str>(
      Checked(PyUnicode_DecodeUTF8(text.data(), text.size(), "surrogateescape")));
}

std::string FromText(nb::handle text) {
  const auto bytes = nb::borrow<nb::bytes>(
      Checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape")));
  return {bytes.c_str(), bytes.size()};
}

std::vector<std::string> FromTexts(const nb::list& texts) {
  std::vector<std::string> all;
  for (const nb::handle text : texts) all.push_back(FromText(text));
  return all;
}

nb::list ToTexts(const std::vector<std::string>& texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(ToText(text));
  return list;
}

nb::str ToMessage(std::string_view line) { return ToText(Printable(WithKeywords(line))); }

nb::dlpack::dtype ToArrayType(DType dtype) { return kArrayTypes[static_cast<int>(dtype)]; }

Tensor Borrower::ToTensor(nb::handle array) {
  if (PyCapsule_CheckExact(array.ptr())) {
    nb::ndarray<nb::ro, nb::c_contig, nb::device::cuda> dense;
    if (!nb::try_cast(array, dense, false))
      throw nb::value_error("an array on a GPU must be dense and in C order: make it contiguous");
    on_gpus_.emplace_back(dense);
    return ValueOrRaise(Tensor::OnDevice(
        FromArrayType(dense.dtype()), Shape(dense.shape_ptr(), dense.shape_ptr() + dense.ndim()),
        absl::StrCat("cuda:", dense.device_id()), dense.data(), nullptr));
  }
  // The view stops the array's memory from being resized, too.
  const nb::object& view = held_.emplace_back(Checked(PyMemoryView_FromObject(array.ptr())));
  const auto dense = nb::cast<nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>>(view, false);
  return ValueOrRaise(Tensor::View(
      FromArrayType(dense.dtype()), Shape(dense.shape_ptr(), dense.shape_ptr() + dense.ndim()),
      {static_cast<const std::byte*>(dense.data()), dense.nbytes()}, nullptr));
}

ImageInput Borrower::ToImage(nb::handle image) {
  if (nb::isinstance<nb::str>(image)) return ImageFile{FromText(image)};
  if (!nb::isinstance<nb::bytes>(image)) return Content(ToTensor(image));
  return Content(ToBytes(image));
}

std::string_view Borrower::ToBytes(nb::handle bytes) {
  const auto own = nb::cast<nb::bytes>(bytes);
  held_.push_back(own);
  return {own.c_str(), own.size()};
}

nb::object ToArray(std::string_view name, const Tensor& tensor) {
  if (tensor.dtype() == DType::kBF16) {
    Raise(Unimplemented(Quote(name), " is bf16, which NumPy cannot hold"), About::kValues);
  }
  if (!tensor.device().empty()) return ToGpuTensor(tensor);
  const nb::capsule owner(new Tensor(tensor),
                          [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return nb::cast(nb::ndarray<nb::numpy>(const_cast<std::byte*>(tensor.address()), shape.size(),
                                         shape.data(), owner, nullptr, ToArrayType(tensor.dtype())),
                  nb::rv_policy::automatic_reference);
}

nb::dict ToArrays(const TensorMap& tensors) {
  nb::dict arrays;
  for (const auto& [name, tensor] : tensors) arrays[ToText(name)] = ToArray(name, tensor);
  return arrays;
}

nb::object ToSize(int64_t size) {
  if (size == kVaries) return ToText("*");
  return nb::int_(size);
}

nb::dict Describe(const std::vector<Port>& ports) {
  nb::dict described;
  for (const Port& port : ports) {
    described[ToText(port.name)] =
        nb::make_tuple(ToText(DTypeName(port.type.dtype)), ToShape(port.type.dims));
  }
  return described;
}

nb::tuple Describe(const NodeSummary& node) {
  return nb::make_tuple(ToText(node.name), nb::tuple(ToTexts(node.aliases)), ToText(node.op),
                        nb::tuple(ToTexts(node.operands)), ToText(DTypeName(node.type.dtype)),
                        ToShape(node.type.dims),
                        node.stride > 0 ? nb::cast(node.stride) : nb::none(), node.parameters,
                        node.flops);
}

}  // namespace layertap::python
